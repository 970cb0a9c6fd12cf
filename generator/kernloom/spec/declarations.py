"""What a spec says about itself while its file runs."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from typing import Any, Literal, TypeVar, cast

from kernloom.errors import KernloomError, SourceError, user_line
from kernloom.settings import Setting
from kernloom.spec.arguments import Argument, Buffer, Input, Length, Number, Output
from kernloom.spec.model import Benchmark, Case, Export, Spec
from kernloom.spec.records import case_of

C = TypeVar("C", int, str)
Function = Callable[..., Any]

loading: ContextVar[Spec] = ContextVar("loading")


def _spec() -> Spec:
    if (spec := loading.get(None)) is None:
        raise SourceError("a declaration belongs at the top level of a spec, which `kernloom` must load")
    return spec


def _check_name(name: str) -> None:
    if not (name.isascii() and name.isidentifier()):
        raise SourceError(f"{name!r} must be a name of ASCII letters, digits and underscores")


def _setting(kind: Literal["knob", "parameter"], name: str, choices: Iterable[C], default: C, help: str) -> C:
    _check_name(name)
    spec, setting = _spec(), Setting(name, tuple(choices), default, help, kind)
    if default not in setting.choices:
        raise SourceError(f"the default of {name}, {default!r}, is not among its choices")
    if spec.settings.setdefault(name, setting) != setting:
        raise SourceError(f"{name} is already declared differently")
    return cast(
        C, setting.parse(spec.chosen.get(name, default)) if kind == "parameter" or spec.takes_knobs else default
    )


def knob(name: str, choices: Iterable[C], *, default: C, help: str) -> C:
    """Declare a setting that changes only the cost, and return its value."""
    return _setting("knob", name, choices, default, help)


def parameter(name: str, choices: Iterable[C], *, default: C, help: str) -> C:
    """Declare a setting that changes results or signatures, and return its value."""
    return _setting("parameter", name, choices, default, help)


def sizes(**bytes_by_name: int) -> None:
    """`sizes(key=16)` puts `P_KEY_BYTES` in the header."""
    for name in bytes_by_name:
        _check_name(name)
    _spec().sizes.update(bytes_by_name)


def export(
    *, returns_status: bool = False, inverse_of: Function | None = None, **arguments: Argument
) -> Callable[[Function], Function]:
    """Make a function part of the C interface. Each keyword declares the argument of that name.

    An export that is the `inverse_of` another is tested on that one's results, and takes over its declarations.
    """

    def declare(function: Function) -> Function:
        names = list(inspect.signature(function).parameters)
        for name in (function.__name__, *names):
            _check_name(name)
        forward = _export_of(inverse_of) if inverse_of else None
        kinds = (forward.arguments if forward else {}) | arguments
        if set(names) != set(kinds):
            raise SourceError(f"{function.__name__} takes ({', '.join(names)}), so declare exactly those")
        declared = Export(function, {name: kinds[name] for name in names}, returns_status, forward)
        _check_arguments(declared)
        _spec().exports[declared.name] = declared
        return function

    return declare


def _check_arguments(declared: Export) -> None:
    arguments = declared.arguments
    if declared.inverse_of and set(arguments) != set(declared.inverse_of.arguments):
        raise SourceError(f"the inverse of {declared.inverse_of.name} needs arguments of the same names")
    if declared.tag and not declared.inverse_of:
        raise SourceError("an export that checks a Tag needs inverse_of=, the export that makes one")
    if declared.name == "selftest":
        raise SourceError("the generated self-test already has the name selftest")
    for name, kind in arguments.items():
        if not isinstance(kind, Argument):
            raise SourceError(f"{name} must be declared as a buffer such as Input(16), a Length or a Number")
        length = kind.length if isinstance(kind, Buffer) else 0
        if isinstance(length, str) and not isinstance(arguments.get(length), Length):
            raise SourceError(f"the length of {name}, {length!r}, is not a Length argument")
        if isinstance(kind, Output) and kind.may_equal and not isinstance(arguments.get(kind.may_equal), Input):
            raise SourceError(f"{name} may equal {kind.may_equal!r}, which is not an Input argument")
        if (isinstance(kind, Number) or name == declared.tag) and not declared.returns_status:
            raise SourceError(f"{name} can be wrong, so the export needs returns_status=True")


def _export_of(function: Function) -> Export:
    for declared in _spec().exports.values():
        if declared.function is function:
            return declared
    raise SourceError(f"{getattr(function, '__name__', function)} is not an export")


def _require_arguments(declared: Export, names: Iterable[str]) -> None:
    for name in names:
        if name not in declared.arguments:
            raise SourceError(f"{declared.name} has no argument {name}")


def vector_fields(function: Function, **fields: str | Sequence[str]) -> None:
    """Say which argument each field of a vector file holds. `CT=("out", "tag")` holds two, end to end."""
    declared = _export_of(function)
    for field, names in fields.items():
        declared.vector_fields[field] = (names,) if isinstance(names, str) else tuple(names)
        _require_arguments(declared, declared.vector_fields[field])


Known = int | str | Sequence[int]


def known_answer(function: Function, *, gives: dict[str, Known], **inputs: Known) -> None:
    """An answer from the standard. A buffer is a hex string, or a list of its elements."""
    declared = _export_of(function)
    _require_arguments(declared, [*inputs, *gives])

    def encode(name: str, value: Known) -> bytes:
        if isinstance(value, str):
            return bytes.fromhex(value)
        element = declared.buffers[name].element
        return b"".join((v & element.ir.mask).to_bytes(element.size, "little") for v in cast(list[int], value))

    given = {name: value if isinstance(value, int) else encode(name, value) for name, value in inputs.items()}
    outputs = {name: encode(name, value) for name, value in gives.items()}
    try:
        case: Case = case_of(declared, given, outputs, f"the known answer at line {user_line()[1]}")
    except KernloomError as error:
        raise SourceError(str(error)) from None
    _spec().known_answers.append(case)


def benchmark(function: Function, **numbers: int) -> None:
    """A call that `bench` times. The first one declared is the default workload."""
    declared = _export_of(function)
    if set(numbers) != set(declared.numbers):
        raise SourceError(f"a benchmark of {declared.name} gives exactly: {', '.join(declared.numbers)}")
    _spec().benchmarks.append(Benchmark(declared, {name: numbers[name] for name in declared.numbers}))


def ebacs_aead(encrypt: Function, decrypt: Function) -> None:
    """Offer SUPERCOP's `crypto_aead` interface on top of two exports."""
    pair = _export_of(encrypt), _export_of(decrypt)
    expected = ["out", "tag", "in_", "length", "ad", "ad_length", "nonce", "key"]
    if any(list(declared.arguments) != expected for declared in pair):
        raise SourceError(f"for crypto_aead, both exports must take ({', '.join(expected)})")
    _spec().ebacs_aead = pair
