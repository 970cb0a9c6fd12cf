"""The context of GOST 28147-89 and Magma, and the exports that fill it.

It starts with the key word of each round, so the same code encrypts and decrypts. The tables of S-boxes that are given
at run time follow.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol

from kernloom.modes import Export, KeySetup
from kernloom.spec import *

ROUNDS = 32
ROUND_KEYS_SIZE = 4 * ROUNDS


@dataclass(frozen=True)
class RoundFunction:
    """The substitution and rotation of a round. With fixed S-boxes, only `apply` is needed."""

    apply: Callable[[Pointer, Word], Word]  # takes the context's tables and a word
    size: int = 0  # of those tables, in bytes
    prepare: Callable[[Pointer, Pointer], None] | None = None  # builds those tables from the S-boxes
    max_unroll: int = ROUNDS


class KeySchedule(Protocol):
    def __call__(self, round_keys: Pointer, /, is_decryption: bool) -> None:
        """Fills in the key words of all rounds, given the first eight."""


def offer_inits(f: RoundFunction, order: Literal["little", "big"], key_schedule: KeySchedule) -> KeySetup:
    """Exports init and init_decrypt. Unlike the usual ones, they may take S-boxes too."""

    def offer(name: str, context: Context, doc: str, is_decryption: bool) -> Export:
        def init(ctx: Pointer, key: Pointer) -> None:
            for i in count(8):
                ctx[i] = key.read(u32, order)
            key_schedule(ctx, is_decryption)

        def init_with_sboxes(ctx: Pointer, key: Pointer, sbox: Pointer) -> None:
            assert f.prepare
            init(ctx, key)
            f.prepare(ctx + ROUNDS, sbox)

        init.__doc__ = doc
        init_with_sboxes.__doc__ = (
            f"{doc} `sbox` is 8 rows of 16 nibbles, one to a byte, the lowest nibble's row first."
        )
        if f.prepare:
            return export(name, ctx=Creates(context), key=Key(32), sbox=Key(128))(init_with_sboxes)
        return export(name, ctx=Creates(context), key=Key(32))(init)

    sizes(key=32)
    forward, backward = (Context(name, ROUND_KEYS_SIZE + f.size) for name in ("ctx", "decrypt_ctx"))
    init = offer("init", forward, "Sets the key for all but ECB and CBC decryption.", is_decryption=False)
    offer("init_decrypt", backward, "Sets the key for ECB or CBC decryption.", is_decryption=True)
    return KeySetup(init, forward, backward)
