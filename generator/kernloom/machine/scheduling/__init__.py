"""Orders the instructions of each block."""
