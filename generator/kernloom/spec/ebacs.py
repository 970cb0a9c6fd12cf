"""Declares the eBACS interfaces of SUPERCOP and the NIST competition, and models their expected behaviour."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import reduce
from typing import cast

from kernloom.base.errors import SourceError
from kernloom.spec.arguments import Argument, Buffer, Input, Length, Number, Output, Tag
from kernloom.spec.control import when
from kernloom.spec.declarations import SpecFunction, export_of, spec_being_loaded
from kernloom.spec.memory import Pointer, nowhere, scratch
from kernloom.spec.model import Benchmark, Ebacs, Export, Spec
from kernloom.spec.words import Var, Word, i32, reveal, select, u8

_AEAD = ["out", "tag", "in_", "length", "ad", "ad_length", "nonce", "key"]


def _offer(ebacs: Ebacs) -> None:
    if spec_being_loaded().ebacs:
        raise SourceError("a spec has one eBACS interface at most")
    if any(export.words for export in ebacs.calls):
        raise SourceError("an eBACS interface has only buffers, so its exports cannot take or return a word")
    spec_being_loaded().ebacs = ebacs


def ebacs_aead(encrypt: SpecFunction, decrypt: SpecFunction) -> None:
    """Offers SUPERCOP's `crypto_aead` interface under `--api ebacs`, on top of two exports."""
    pair = export_of(encrypt), export_of(decrypt)
    if any(list(declared.arguments) != _AEAD for declared in pair):
        raise SourceError(f"for crypto_aead, both exports must take ({', '.join(_AEAD)})")
    _offer(Ebacs("aead", pair, {}, {"crypto_aead_encrypt": pair[0], "crypto_aead_decrypt": pair[1]}))


def _remaining_arguments(export: Export, fixed: Mapping[str, int]) -> dict[str, Argument]:
    """Returns an export's arguments without the fixed numbers, and without any input that they make empty."""
    for name, value in fixed.items():
        kind = export.arguments.get(name)
        if not isinstance(kind, Length | Number):
            raise SourceError(f"{export.name} has no Length or Number named {name}")
        if type(value) is not int or value not in kind.valid or (isinstance(kind, Length) and value >> 16):
            raise SourceError(f"{name} cannot be fixed at {value!r}")
    kinds = {name: kind for name, kind in export.arguments.items() if name not in fixed}
    for name, kind in kinds.items():
        if isinstance(kind, Buffer) and kind.length in fixed:
            kinds[name] = replace(kind, length=fixed[str(kind.length)])
    return {name: kind for name, kind in kinds.items() if not (isinstance(kind, Input) and kind.length == 0)}


def _is_bytes(kind: Argument, use: type[Buffer], length: str | None = None) -> bool:
    """Whether `kind` is a byte buffer of the class `use`, sized by the argument `length` or else by a constant."""
    if not (isinstance(kind, use) and kind.element is u8 and kind.unit == 1):
        return False
    return kind.length == length if length else isinstance(kind.length, int) and kind.length > 0


def _caller(export: Export, names: list[str], fixed: Mapping[str, int]) -> Callable[..., Word]:
    def call(*arguments: Word | Pointer) -> Word:
        given = dict(zip(names, arguments, strict=True))
        given |= {name: cast(Number, export.arguments[name]).type(value) for name, value in fixed.items()}
        status = export.function(*(given[name] if name in given else nowhere().readonly() for name in export.arguments))
        return cast(Word, status) if export.returns_status else i32(0)

    return call


def _narrowed(symbol: str, export: Export, fixed: Mapping[str, int], has_key: bool) -> Export:
    kinds = _remaining_arguments(export, fixed)
    names, (result, *others) = list(kinds), [*kinds.values()] or [Length()]
    if not (
        len(others) == 2 + has_key
        and _is_bytes(result, Output)
        and _is_bytes(others[0], Input, names[2])
        and all(_is_bytes(key, Input) and not isinstance(key, Tag) for key in others[2:])
    ):
        raise SourceError(
            f"for {symbol}, {export.name} must take an Output of constant size, an Input and its length"
            f"{', and a Key' if has_key else ''}, in that order; fix any other number, as in out_length=32"
        )
    kinds[names[0]] = Output(cast(Output, result).length)
    return Export(symbol, _caller(export, names, fixed), kinds, True, None, vector_sections=export.vector_sections)


def _comparing(forward: Export, size: int) -> Callable[..., Word]:
    def verify(tag: Pointer, *others: Word | Pointer) -> Word:
        computed, status = scratch(size), Var(i32(-1), "status")
        for _ in when(reveal(forward.function(computed.copy(), *others) == 0)):
            differences = reduce(lambda a, b: a | b, (tag[i] ^ computed[i] for i in range(size)))
            status.set(select(reveal(differences == 0), i32(0), -1))
        return status

    return verify


def ebacs_hash(function: SpecFunction, /, **fixed: int) -> None:
    """Offers `crypto_hash` on top of an export. Keywords such as `out_length=32` fix its other numbers."""
    declared = export_of(function)
    _offer(Ebacs("hash", (declared,), fixed, {"crypto_hash": _narrowed("crypto_hash", declared, fixed, False)}))


def ebacs_auth(function: SpecFunction, verify: SpecFunction | None = None, /, **fixed: int) -> None:
    """Offers `crypto_auth` and `crypto_auth_verify`. Without `verify`, the wrapper compares the tags itself."""
    declared = [export_of(each) for each in (function, verify) if each]
    auth = _narrowed("crypto_auth", declared[0], fixed, True)
    tag, size = auth.outputs[0], auth.buffers[auth.outputs[0]].size({})
    if verify and (declared[1].tag != tag or list(declared[1].arguments) != list(declared[0].arguments)):
        raise SourceError(f"for crypto_auth_verify, {declared[1].name} must take the same arguments, with a Tag")
    checking = _caller(declared[1], list(auth.arguments), fixed) if verify else _comparing(auth, size)
    inverse = Export("crypto_auth_verify", checking, auth.arguments | {tag: Tag(size)}, True, auth)
    _offer(Ebacs("auth", tuple(declared), fixed, {auth.name: auth, inverse.name: inverse}))


def with_ebacs(spec: Spec, is_alone: bool = False) -> Spec:
    """Returns the spec with an export for each eBACS function that it lacks, or if `is_alone` with only those.

    They inherit the known answers that match the fixed numbers and, if they are alone, the benchmarks.
    """
    assert spec.ebacs
    added = {f.name: f for f in spec.ebacs.functions.values() if f not in spec.exports.values()}
    if not added:
        return spec
    base = replace(spec, exports={}, known_answers=[], benchmarks=[], workload=[]) if is_alone else spec
    answers, benchmarks = list(base.known_answers), list(base.benchmarks)
    for own, function in zip(spec.ebacs.calls, spec.ebacs.functions.values(), strict=False):
        for known in spec.known_answers:
            if known.export is own and known.pieces is None and spec.ebacs.fixed.items() <= known.numbers.items():
                inputs = {name: known.inputs[name] for name in function.inputs}
                answers.append(replace(known, export=function, inputs=inputs, status=known.status or 0))
        if is_alone:
            name, timed = function.numbers[0], [b for b in spec.benchmarks if b.export is own and not b.buffers]
            benchmarks += [Benchmark(function, {name: n}) for n in dict.fromkeys(b.numbers[name] for b in timed)]
    return replace(base, exports=base.exports | added, known_answers=answers, benchmarks=benchmarks)
