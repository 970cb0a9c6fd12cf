"""CryptoPro key meshing (RFC 4357, section 2.3.2), which changes the key after every 1,024 bytes."""

from collections.abc import Callable

from kernloom.modes import Block, Keys, Rekeying
from kernloom.spec import *
from specs.gost.context import ROUND_KEYS_SIZE, KeySchedule

_BYTES = bytes.fromhex("6900722264c904238d3adb9646e92ac418feac9400ed0712c086dcc2ef4ca92b")
C = Table("meshing", u32, [int.from_bytes(_BYTES[i : i + 4], "little") for i in range(0, 32, 4)])


def cryptopro_meshing(key_schedule: KeySchedule) -> Rekeying:
    @routine(may_inline=False)
    def mesh(round_keys: Pointer, ctx: Pointer, crypt: Callable[[Keys, Block], Block]) -> None:
        """Replaces the key by the constant C, decrypted with the old key."""
        key_schedule(round_keys, is_decryption=True)
        key = scratch(32).view(u32)
        for i in count(4):
            block = [C[2 * i], C[2 * i + 1]]
            key[2 * i], key[2 * i + 1] = crypt(Keys(round_keys.readonly(), ctx), block)
        for i in count(8):
            round_keys[i] = key[i]
        key_schedule(round_keys, is_decryption=False)

    return Rekeying(1024 // 8, ROUND_KEYS_SIZE, mesh)
