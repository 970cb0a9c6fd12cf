"""Builds kernels with a real toolchain and runs the bytes. No pass of the compiler is trusted here."""
