"""Declares a spec's exports and size macros, and holds the spec that is being loaded."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any, TypeVar

from kernloom.base.errors import SourceError, spec_frame, user_line
from kernloom.spec.arguments import (
    Argument,
    Buffer,
    ByValue,
    Creates,
    Input,
    Length,
    Output,
    Reads,
    c_word,
    can_be_invalid,
)
from kernloom.spec.model import Export, Spec
from kernloom.spec.words import WordType

SpecFunction = Callable[..., Any]
F = TypeVar("F", bound=SpecFunction)

loading: ContextVar[Spec] = ContextVar("loading")


def spec_being_loaded() -> Spec:
    if (spec := loading.get(None)) is None:
        if spec_frame().f_locals.get("__name__") == "__main__":
            raise SystemExit(f"A spec is not run as a script. Try: kernloom generate {user_line()[0]} -o DIR")
        raise SourceError("a declaration belongs at the top level of a spec, which `kernloom` must load")
    return spec


def check_name(name: str) -> None:
    if not (name.isascii() and name.isidentifier()):
        raise SourceError(f"{name!r} must be a name of ASCII letters, digits and underscores")


def sizes(**bytes_by_name: int) -> None:
    """Defines size macros in the header: `sizes(key=16)` gives `PREFIX_KEY_BYTES`."""
    for name, size in bytes_by_name.items():
        check_name(name)
        if type(size) is not int or size < 0:
            raise SourceError(f"the size of {name} is a number of bytes, not {size!r}")
    spec_being_loaded().sizes.update(bytes_by_name)


def export(
    name: str = "",
    /,
    *,
    returns_status: bool = False,
    inverse_of: SpecFunction | None = None,
    secondary: bool = False,
    **arguments: Argument | WordType,
) -> Callable[[F], F]:
    """Adds a function to the C interface, under its own name or `name`. Each further keyword declares an argument.

    With `returns=u32` or the like, it returns a word. With `returns_status`, it returns an `i32`: 0, or -1 for failure.
    With `inverse_of`, it inherits that export's declarations and is tested on its results. A `secondary` export is
    compiled after the others, so that it cannot make them slower or larger, and is left out of their flash figure.
    """

    def declare(function: F) -> F:
        symbol, names = name or function.__name__, list(parameters := inspect.signature(function).parameters)
        if any(p.kind not in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) for p in parameters.values()):
            raise SourceError("an export takes plain arguments, with no `*`")
        for identifier in (symbol, *names):
            check_name(identifier)
        forward = export_of(inverse_of) if inverse_of else None
        given, returns = dict(arguments), forward.returns if forward else None
        if "returns" in given.keys() - names:
            returns = c_word(given.pop("returns"))
        kinds = (forward.arguments if forward else {}) | {
            name: ByValue(kind) if isinstance(kind, WordType) else kind for name, kind in given.items()
        }
        if set(names) != set(kinds):
            raise SourceError(f"{symbol} takes ({', '.join(names)}), so declare exactly those")
        declared = Export(symbol, function, {n: kinds[n] for n in names}, returns_status, forward, secondary, returns)
        if secondary and all(other.is_secondary for other in spec_being_loaded().exports.values()):
            raise SourceError("the first export cannot be secondary")
        declared.makers = [_maker_of(kind) for kind in declared.arguments.values() if isinstance(kind, Reads)]
        for maker in declared.makers if declared.stands_alone and not secondary else ():
            maker.is_secondary = False
        _check_arguments(declared)
        if symbol in (*spec_being_loaded().exports, "selftest"):
            raise SourceError(f"there is already a function named {symbol}")
        spec_being_loaded().exports[symbol] = declared
        return function

    if not isinstance(name, str):
        raise SourceError("write @export(...), with a declaration for each argument")
    return declare


def _maker_of(kind: Reads) -> Export:
    for declared in spec_being_loaded().exports.values():
        if Creates(kind.context) in declared.contexts.values():
            return declared
    raise SourceError(f"no earlier export has an argument that Creates the {kind.context.name}")


def _check_arguments(declared: Export) -> None:
    arguments = declared.arguments
    if declared.returns and (declared.returns_status or declared.tag or any(map(can_be_invalid, arguments.values()))):
        raise SourceError(
            "an export returns a word or a status, and one with a Tag, a Number or least= needs the status; "
            "write the word to an Output, or declare a number that cannot be wrong as ByValue(u32, secret=False)"
        )
    for name, kind in arguments.items():
        if not isinstance(kind, Argument):
            raise SourceError(
                f"{name} must be declared as Input(16), Length(), u32, Number(range), Creates(context) or the like"
            )
        if any(name in maker.data for maker in declared.makers):
            raise SourceError(f"the export that creates the context has an argument {name} too; rename one")
        length = kind.length if isinstance(kind, Buffer) else 0
        if isinstance(length, str) and getattr(arguments.get(length), "type", None) is not Length.type:
            raise SourceError(f"the length of {name}, {length!r}, is not a Length argument")
        if isinstance(kind, Output) and kind.may_equal and not isinstance(arguments.get(kind.may_equal), Input):
            raise SourceError(f"{name} may equal {kind.may_equal!r}, which is not an Input argument")
        if (can_be_invalid(kind) or name == declared.tag) and not declared.returns_status:
            raise SourceError(f"{name} can be wrong, so the export needs returns_status=True")
    for used in declared.contexts.values():
        check_name(used.context.name)
        if spec_being_loaded().contexts.get(used.context.name, used.context) != used.context:
            raise SourceError(f"there is already a Context named {used.context.name}, of another size")
        if used.context.size % 4 or used.context.size < 4:
            raise SourceError(f"the size of the {used.context.name} must be a multiple of 4 bytes")
    if declared.inverse_of and set(declared.data) != set(declared.inverse_of.data):
        raise SourceError(f"the inverse of {declared.inverse_of.name} needs arguments of the same names")
    if declared.tag and declared.stands_alone and not declared.inverse_of:
        raise SourceError("an export that checks a Tag needs inverse_of=, the export that makes one")


def export_of(function: SpecFunction) -> Export:
    for declared in spec_being_loaded().exports.values():
        if declared.function is function:
            return declared
    raise SourceError(f"{getattr(function, '__name__', repr(function))} is not a function with an @export")


def require_arguments(declared: Export, names: Iterable[str]) -> None:
    for name in names:
        if name not in declared.data:
            raise SourceError(f"{declared.name} has no argument {name}")
