"""How a private routine passes its values in C, where a function has only one result."""

from __future__ import annotations

from dataclasses import dataclass, field

from kernloom.ir.nodes import U32, Function, Type


@dataclass
class Convention:
    """Several results travel in one array with the arguments of their type, as a cipher's state would.

    The lists hold positions.
    """

    name: str
    returns: bool = False
    array_type: Type = U32
    array_params: list[int] = field(default_factory=list)
    array_results: list[int] = field(default_factory=list)
    pointer_results: list[int] = field(default_factory=list)

    @property
    def array_size(self) -> int:
        return max(len(self.array_params), len(self.array_results))


def convention_of(function: Function, name: str) -> Convention:
    types = [result.type for result in function.body.yields]
    if len(types) <= 1:
        return Convention(name, returns=bool(types))
    word = max((type for type in types if type.kind == "word"), key=types.count, default=U32)
    in_array = [position for position, type in enumerate(types) if type == word]
    params = [position for position, param in enumerate(function.params) if param.type == word and in_array]
    return Convention(name, False, word, params, in_array, [p for p in range(len(types)) if p not in in_array])
