"""Calls an export's Python function, under any engine."""

from __future__ import annotations

from collections.abc import Sequence

from kernloom.base.errors import SourceError, run_export
from kernloom.spec.arguments import Argument, Buffer, ByValue, InContext, Updates
from kernloom.spec.engine import Engine, Value, current, running
from kernloom.spec.guard import CallGuard
from kernloom.spec.memory import READONLY, WRITABLE, Pointer
from kernloom.spec.model import Export
from kernloom.spec.words import Word, WordType, i32, kind_of, u32


def _promoted(type: WordType) -> WordType:
    """Returns the type in which a word travels. C's calling conventions extend a narrow one to fill its register."""
    return type if type.size >= 4 else i32 if type.signed else u32


def type_of(kind: Argument) -> WordType:
    if isinstance(kind, Buffer | InContext):
        return WRITABLE if kind.is_written else READONLY
    return _promoted(kind.type)


def _arguments(export: Export, values: Sequence[Value]) -> dict[str, Word | Pointer]:
    arguments: dict[str, Word | Pointer] = {}
    for (name, kind), value in zip(export.arguments.items(), values, strict=True):
        word = Word(type_of(kind), value)
        if isinstance(kind, Buffer | InContext):
            arguments[name] = Pointer(word, kind.element, name.rstrip("_"))
        else:
            arguments[name] = kind.type(word) if isinstance(kind, ByValue) and kind.type is not word.type else word
    return arguments


def _run_own_code(export: Export, values: Sequence[Value]) -> Word | None:
    scope = current().scope
    result = export.function(*_arguments(export, values).values())
    current().require_innermost(scope)
    if export.returns:
        if not (isinstance(result, Word) and result.type is export.returns and result.scope.is_open):
            given = "nothing" if result is None else kind_of(result)
            raise SourceError(f"{export.name} must return a {export.returns} at its end, not {given}", export.where)
        return result if export.returns.size >= 4 else _promoted(export.returns)(result)
    is_status = isinstance(result, Word) and result.type is i32 and result.scope.is_open
    if export.must_be_checked and not is_status:
        raise SourceError(f"{export.name} must return an i32 at its end: i32(0), or i32(-1) for failure", export.where)
    # An update may refuse its piece without a status in C, and leave it to the finish to say so.
    may_refuse = export.must_be_checked or any(isinstance(kind, Updates) for kind in export.arguments.values())
    if result is not None and not (is_status and may_refuse):
        advice = "declare that with returns=u32 or the like, or for a status with returns_status=True"
        raise SourceError(f"{export.name} returns a value; {advice}", export.where)
    return result if isinstance(result, Word) else None


def _run_guarded(export: Export, values: Sequence[Value]) -> Word | None:
    if not (export.streams or export.limits):
        return _run_own_code(export, values)
    status = CallGuard(export, _arguments(export, values)).run(lambda: _run_own_code(export, values))
    return status if export.returns_status else None


def invoke(engine: Engine, export: Export, values: Sequence[Value]) -> Word | None:
    """Runs an export on an engine, inside its guard if it needs one. Returns its status or its word, if it has one."""
    with running(engine):
        return run_export(export.where, lambda: _run_guarded(export, values))
