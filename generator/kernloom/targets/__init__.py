"""The back ends. Only these know an instruction set."""
