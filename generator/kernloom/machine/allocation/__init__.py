"""Assigns registers and spill slots."""
