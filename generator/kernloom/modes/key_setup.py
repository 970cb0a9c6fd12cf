"""The exports that set a block cipher's key."""

from collections.abc import Callable
from typing import NamedTuple

from kernloom.base.errors import SourceError
from kernloom.modes.blocks import Export
from kernloom.spec import *

KeySchedule = Callable[[Pointer, Pointer], None]  # fills the context, given the key


class KeySetup(NamedTuple):
    """The export that sets the key, and the contexts that hold it."""

    init: Export
    context: Context
    decrypt_context: Context


def offer_init(
    schedule: KeySchedule, *, key_size: int, context_size: int, for_decryption: KeySchedule | None = None
) -> KeySetup:
    """Exports init, which calls `schedule(ctx, key)`, and also init_decrypt if decryption has a schedule of its own."""

    def offer(name: str, context: Context, fill: KeySchedule, doc: str) -> Export:
        if not callable(fill):
            raise SourceError("a key schedule is a function of the context and the key")

        @export(name, ctx=Creates(context), key=Key(key_size))
        def init(ctx: Pointer, key: Pointer) -> None:
            fill(ctx, key)

        init.__doc__ = doc
        return init

    sizes(key=key_size)
    forward, backward = Context("ctx", context_size), Context("decrypt_ctx", context_size)
    if not for_decryption:
        return KeySetup(offer("init", forward, schedule, "Sets the key."), forward, forward)
    init = offer("init", forward, schedule, "Sets the key for all but ECB and CBC decryption.")
    offer("init_decrypt", backward, for_decryption, "Sets the key for ECB or CBC decryption.")
    return KeySetup(init, forward, backward)
