"""A static taint analysis of assembled code, along every path, whether or not a test call takes it."""
