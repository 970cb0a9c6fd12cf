"""Orders a block on demand: an instruction that adds to the live values waits until its result is needed.

Suppose that one step XORs a word into every word of a large state, and the next combines a few words at a time. Step by
step, each word goes to the stack and back between the two. On demand, it is loaded once and passes through both.
"""

from __future__ import annotations

from collections.abc import Sequence

from kernloom.machine.code import Instruction
from kernloom.machine.scheduling.dependence import predecessors_of
from kernloom.machine.scheduling.register_file import RegisterFile

_SMALL_CONE = 5  # a goal that needs more instructions would begin new work, so it waits for its turn


def on_demand(code: Sequence[Instruction], file: RegisterFile, window: int, reload_weight: float) -> list[Instruction]:
    """Runs one goal after another, each with all that it still needs. A goal is an instruction that frees registers.

    Of the next `window` goals, it takes the one that frees the most registers for the fewest reloads.
    """
    predecessors = predecessors_of(code)
    needed = set[int]().union(*predecessors)
    goals = [position for position in range(len(code)) if position not in needed or file.growth(position) < 0]
    is_goal, done, order = set(goals), set[int](), list[Instruction]()

    def cone_of(goal: int) -> list[int]:
        """Returns a goal with the instructions that must run first, or nothing if another goal is among them."""
        cone = [goal]
        for position in cone:
            earlier = predecessors[position] - done
            if not is_goal.isdisjoint(earlier):
                return []
            cone += earlier.difference(cone)
        return sorted(cone)

    def rank(cone: list[int]) -> float:
        missing, freed = file.operands_of(cone)
        return reload_weight * missing - freed

    while goals:
        cones = (cone for cone in map(cone_of, goals[1:window]) if 0 < len(cone) <= _SMALL_CONE)
        cone = min([cone_of(goals[0]), *cones], key=rank)
        goals.remove(cone[-1])
        done.update(cone)
        for position in cone:
            file.run(position)
            order.append(code[position])
    return order
