"""Bitslicing: layouts for rows of bits, and circuits for S-boxes."""
