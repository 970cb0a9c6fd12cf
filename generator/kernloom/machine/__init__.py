"""Instructions on registers, and the passes over them that do not depend on an instruction set."""
