"""AES as a block cipher, in the shared modes."""

from functools import partial

from kernloom.modes import BlockCipher, Export, offer_cbc, offer_ctr, offer_ecb, offer_init, offer_wipe
from kernloom.spec import *
from specs.aes.cipher import Aes, form, set_key


def offer_aes(key_bytes: int) -> tuple[Export, Export]:
    """Exports key setup, ECB, CTR and CBC. Returns ecb_encrypt and ctr."""
    forward, backward = Aes(key_bytes), Aes(key_bytes, is_inverse=True)
    setup = offer_init(
        partial(set_key, forward),
        key_size=key_bytes,
        context_size=forward.size,
        for_decryption=partial(set_key, backward),
    )
    cipher = BlockCipher(16, setup, forward.crypt, backward.crypt, names=(f"AES-{8 * key_bytes}",), lanes=form.LANES)
    ecb_encrypt, ctr = offer_ecb(cipher), offer_ctr(cipher)
    offer_cbc(cipher)
    offer_wipe()
    benchmark(setup.init)
    tune_for(flash_cap=32_000)
    return ecb_encrypt, ctr
