"""Symbolic execution of specs and of assembled code, shared by the prover and the search for leaks."""
