"""Shows that assembled bytes equal a spec, for all data at given lengths. docs/proofs.md has the method."""
