"""Proves a kernel for every length and address, by running it beside its spec and cutting both at their loops."""
