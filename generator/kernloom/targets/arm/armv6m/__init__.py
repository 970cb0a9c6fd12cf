"""ARMv6-M, for the Cortex-M0+: the 16-bit rows of the Thumb table."""
