"""Known-answer files: each format becomes records, and a spec's declarations turn those into calls."""
