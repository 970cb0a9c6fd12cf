"""The Cortex-M cores, which share the Thumb instruction set."""
