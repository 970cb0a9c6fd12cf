"""Proves that assembled code equals its spec, for all data at given lengths. docs/proofs.md describes the method."""
