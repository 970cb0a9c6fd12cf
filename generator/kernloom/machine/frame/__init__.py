"""Lays out stack frames, and clears what a function would leave behind."""
