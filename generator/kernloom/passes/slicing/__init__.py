"""Finds short instruction sequences for moving bits and for linear maps."""
