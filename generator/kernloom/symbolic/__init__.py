"""Runs specs and assembled bytes on unknown values. The prover and the search for leaks both stand on this."""
