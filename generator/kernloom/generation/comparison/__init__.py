"""Finds presets by comparing candidates in the cycle model. No step reads a clock or needs a toolchain."""
