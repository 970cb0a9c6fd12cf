"""One typed function for each command. The `kernloom` package offers them under its own name."""
