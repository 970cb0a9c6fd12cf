"""Portable C99, which is a back end of its own and a twin of all assembly."""
