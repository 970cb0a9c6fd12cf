"""Tries a spec's knobs, and shows what each buys."""
