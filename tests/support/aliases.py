import re


def without_aliases(assembly):
    """Returns assembly with a register's own name wherever an instruction has an alias, on the same lines."""
    registers, lines = {}, []
    for line in assembly.split("\n"):
        if declared := re.findall(r"(\w+) \.req (\w+)", line):
            registers.update(declared)
        elif ".unreq" in line:
            registers.clear()
        elif instruction := re.match(r"(    [a-z][\w.]* )(.*)", line):
            line = instruction[1] + re.sub(r"\w+", lambda word: registers.get(word[0], word[0]), instruction[2])
        lines.append(line)
    return "\n".join(lines)
