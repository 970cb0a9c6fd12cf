"""The exports of PRESENT and of GIFT, whose state is one `Bits` word that is stored as a big-endian number."""

from collections.abc import Callable, Sequence

from kernloom.modes import (
    Block,
    BlockCipher,
    Counter,
    Export,
    incremented,
    offer_cbc,
    offer_ctr,
    offer_ecb,
    offer_init,
    offer_wipe,
)
from kernloom.spec import *

Rounds = Callable[[Pointer, Var], Word]  # takes the round keys and the state


def inverse(permutation: Sequence[int]) -> list[int]:
    return [permutation.index(i) for i in range(len(permutation))]


def offer_row_cipher(
    state: Bits,
    key_size: int,
    round_keys: int,
    schedule: Callable[[Pointer, Pointer], None],
    rounds: Rounds,
    inverse_rounds: Rounds,
) -> Export:
    """Exports key setup, ECB, CBC and CTR, and returns ecb_encrypt. `schedule` fills the round keys from the key."""
    # Blocks are loaded as little-endian words, since the bit permutation that packs them reverses the bytes for free.
    bytes_reversed = [8 * (state.size - 1 - n // 8) + n % 8 for n in range(8 * state.size)]

    def on_a_block(function: Rounds, keys: Pointer, block: Block) -> Block:
        with step("pack"):
            x = Var(permute_bits(state.join(block), bytes_reversed), "x")
        result = function(keys.view(state), x)
        with step("unpack"):
            return state.split(permute_bits(result, bytes_reversed))

    @routine(may_inline=False)
    def encrypt(keys: Pointer, block: Block) -> Block:
        return on_a_block(rounds, keys, block)

    @routine(may_inline=False)
    def decrypt(keys: Pointer, block: Block) -> Block:
        return on_a_block(inverse_rounds, keys, block)

    @routine(may_inline=False)
    def expand(keys: Pointer, key: Pointer) -> None:
        schedule(keys, key)

    def count_up(counter: Block) -> tuple[Block, Block]:
        return [word.swap_bytes() for word in counter], incremented(counter)

    def set_key(ctx: Pointer, key: Pointer) -> None:
        expand(ctx.view(state), key)

    setup = offer_init(set_key, key_size=key_size, context_size=state.size * round_keys, for_decryption=set_key)
    cipher = BlockCipher(state.size, setup, encrypt, decrypt)
    ecb_encrypt = offer_ecb(cipher)
    offer_cbc(cipher)
    offer_ctr(cipher, Counter(state.size, lambda encrypt, iv: iv.read(u32, "big", count=state.size // 4), count_up))
    offer_wipe()
    return ecb_encrypt
