"""The intermediate form: pure operations on words, inside structured loops, branches and calls."""
