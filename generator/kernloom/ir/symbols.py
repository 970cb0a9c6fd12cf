"""Chooses the linker symbols of a program's functions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from kernloom.base.text import SHARED, private_symbol
from kernloom.ir.nodes import Function, reachable


def prefixes_of(functions: Sequence[Function], prefix: str, shared: str = SHARED) -> dict[Function, str]:
    """Gives each function the prefix of the one spec that reaches it, or a shared prefix if several do."""
    owners: dict[Function, set[str]] = defaultdict(set)
    for export in (function for function in functions if function.exported):
        for function in reachable([export]):
            owners[function].add(export.owner or prefix)
    return {f: min(owners[f]) if len(owners[f]) == 1 else f"{prefix}_{shared}" for f in functions}


def symbols_of(prefixes: Mapping[Function, str], taken: Collection[str] = ()) -> dict[Function, str]:
    """Names each function. Exports keep their names, and a private routine gets a number if its name is taken."""
    symbols = {function: f"{prefix}_{function.name}" for function, prefix in prefixes.items() if function.exported}
    for function in (function for function in prefixes if not function.exported):
        symbols[function] = private_symbol(prefixes[function], function.name, [*symbols.values(), *taken])
    return symbols
