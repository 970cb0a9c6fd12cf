"""The intermediate representation (IR): pure operations on words, inside structured loops, branches and calls."""
