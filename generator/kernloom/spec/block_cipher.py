"""Finds the block cipher in a spec, by what its exports declare."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from random import Random

from kernloom.spec.arguments import Input, Key, Length, Output
from kernloom.spec.model import Case, Export, Spec, Values
from kernloom.spec.reference import run_reference


@dataclass(frozen=True)
class Direction:
    """An export that takes a key and gives a block for each block, and the names of its arguments."""

    export: Export
    key: str
    in_: str
    out: str
    numbers: dict[str, int]  # its lengths, for one block

    def size(self, name: str) -> int:
        return self.export.buffers[name].size(self.numbers)

    def inputs(self, key: bytes, data: bytes) -> Values:
        return {self.key: key, self.in_: data, **dict.fromkeys(self.numbers, len(data) // self.size(self.in_))}

    def __call__(self, key: bytes, data: bytes) -> bytes:
        """Runs the reference on whole blocks."""
        return run_reference(self.export, self.inputs(key, data)).outputs[self.out]


def _direction(export: Export) -> Direction | None:
    buffers = export.buffers
    keys = [name for name, kind in buffers.items() if isinstance(kind, Key) or (name, type(kind)) == ("key", Input)]
    ins = [name for name, kind in buffers.items() if type(kind) is Input and name not in keys]
    outs = [name for name, kind in buffers.items() if type(kind) is Output]
    if not (export.stands_alone and len(buffers) == 3 and len(keys) == len(ins) == len(outs) == 1):
        return None
    length = buffers[ins[0]].length
    counts = [length] if isinstance(length, str) and isinstance(export.data[length], Length) else []
    if export.numbers != counts or buffers[outs[0]].length != length or buffers[keys[0]].length in counts:
        return None
    found = Direction(export, keys[0], ins[0], outs[0], dict.fromkeys(counts, 1))
    return found if found.size(found.in_) == found.size(found.out) > 1 else None


def added(number: bytes, amount: int) -> bytes:
    """Adds to a big-endian number, which wraps around."""
    return ((int.from_bytes(number) + amount) % (1 << 8 * len(number))).to_bytes(len(number))


@dataclass(frozen=True)
class Cipher:
    spec: Spec
    encrypt: Direction
    decrypt: Direction | None

    @property
    def key_size(self) -> int:
        return self.encrypt.size(self.encrypt.key)

    @property
    def block_size(self) -> int:
        return self.encrypt.size(self.encrypt.in_)

    @property
    def functions(self) -> list[str]:
        """The operations that a device offers for this cipher, each as one host function."""
        return ["ecb_encrypt", *(["ecb_decrypt"] if self.decrypt else []), "ctr", "search"]

    @cached_property
    def ctr(self) -> Export | None:
        """The spec's CTR export, if it counts as a device does: with the whole block as one big-endian number."""
        export, key, iv = self.spec.exports.get("ctr"), bytes(range(self.key_size)), b"\xff" * self.block_size
        if not export or set(export.data) != {"key", "out", "in_", "length", "iv"}:
            return None
        inputs = {"key": key, "in_": bytes(2 * len(iv)), "iv": iv}
        case = Case(export, {**inputs, "length": 2 * len(iv)})
        if any(export.buffers[name].size(case.numbers) != len(data) for name, data in inputs.items()):
            return None
        stream = self.encrypt(key, iv) + self.encrypt(key, added(iv, 1))
        return export if run_reference(export, case.inputs).outputs["out"] == stream else None


def _treats_blocks_alike(direction: Direction) -> bool:
    if not direction.numbers:
        return True
    key, block = (Random(0).randbytes(direction.size(name)) for name in (direction.key, direction.in_))
    return direction(key, 2 * block) == 2 * direction(key, block)


def block_cipher_in(spec: Spec) -> Cipher | None:
    directions = [found for export in spec.exports.values() if (found := _direction(export))]
    forwards = sorted((d for d in directions if not d.export.inverse_of), key=lambda d: "encrypt" not in d.export.name)
    if not (encrypt := next(filter(_treats_blocks_alike, forwards), None)):
        return None
    return Cipher(spec, encrypt, next((d for d in directions if d.export.inverse_of is encrypt.export), None))
