"""Ascon-AEAD128 (NIST SP 800-232).

Never use a nonce twice with one key. This is not the Ascon-128 or Ascon-128a of the competition (v1.2),
whose results differ.
"""

from kernloom.spec import *
from parts.ascon_p import permute
from parts.duplex import ABSORB, DECRYPT, ENCRYPT, Duplex, process

IV = 0x00001000808C0001
DUPLEX = Duplex(rate=16, permute=lambda S: permute(S, 8))

sizes(key=16, nonce=16, tag=16)


@routine
def crypt(
    out: Pointer, in_: Pointer, length: Word, ad: Pointer, ad_length: Word, nonce: Pointer, key: Pointer, mode: Word
) -> tuple[Word, Word]:
    """Algorithms 3 and 4 of the standard, up to the tag that they compute."""
    with step("initialization"):
        K0, K1 = State("K", [key.load(u64, 0), key.load(u64, 8)])
        S = State("S", [u64(IV), K0, K1, nonce.load(u64, 0), nonce.load(u64, 8)])
        permute(S, 12)
        S[3] ^= K0
        S[4] ^= K1
    with step("associated data"):
        for _ in when(ad_length != 0):
            process(DUPLEX, S, u32(ABSORB), nowhere(), ad, ad_length)
            permute(S, 8)
        S[4] ^= 1 << 63
    with step("message"):
        process(DUPLEX, S, mode, out, in_, length)
    with step("finalization"):
        S[2] ^= K0
        S[3] ^= K1
        permute(S, 12)
        return S[3] ^ K0, S[4] ^ K1


@export(
    out=Output("length", may_equal="in_"),
    tag=Output(16),
    in_=Input("length"),
    length=Length(),
    ad=Input("ad_length"),
    ad_length=Length(),
    nonce=Input(16),
    key=Key(16),
)
def encrypt(
    out: Pointer, tag: Pointer, in_: Pointer, length: Word, ad: Pointer, ad_length: Word, nonce: Pointer, key: Pointer
) -> None:
    """Encrypts `in` to `out`, and writes the tag that authenticates it together with `ad`."""
    T0, T1 = crypt(out, in_, length, ad, ad_length, nonce, key, u32(ENCRYPT))
    with step("tag"):
        tag.store(T0, 0)
        tag.store(T1, 8)


@export(inverse_of=encrypt, tag=Tag(16), returns_status=True)
def decrypt(
    out: Pointer, tag: Pointer, in_: Pointer, length: Word, ad: Pointer, ad_length: Word, nonce: Pointer, key: Pointer
) -> Word:
    """Decrypts `in` to `out`, and checks the tag."""
    T0, T1 = crypt(out.copy(), in_, length, ad, ad_length, nonce, key, u32(DECRYPT))
    with step("tag check"):
        status = Var(i32(0), "status")
        for _ in when(reveal((T0 ^ tag.load(u64, 0)) | (T1 ^ tag.load(u64, 8)) != 0)):
            for i in count(length):
                out[i] = 0
            status.set(-1)
    return status


ebacs_aead(encrypt, decrypt)
vector_fields(encrypt, Key="key", Nonce="nonce", AD="ad", PT="in_", CT=("out", "tag"))
vector_fields(decrypt, Key="key", Nonce="nonce", AD="ad", PT="out", CT=("in_", "tag"))

# Counts 1, 2 and 579 of the designers' LWC_AEAD_KAT_128_128.txt (ascon-c, CC0).
KEY, NONCE = bytes(range(0x10)).hex(), bytes(range(0x10, 0x20)).hex()
for plaintext, ad, ciphertext, tag in [
    ("", "", "", "4F9C278211BEC9316BF68F46EE8B2EC6"),
    ("", "30", "", "CCCB674FE18A09A285D6AB11B35675C0"),
    (
        "202122232425262728292A2B2C2D2E2F30",
        "303132333435363738393A3B3C3D3E3F40",
        "BF77C71B3DE9F1C5B372EF273A08E89BE9",
        "D507D7B3C2AEE97911E791F7970D6635",
    ),
]:
    known_answer(encrypt, key=KEY, nonce=NONCE, in_=plaintext, ad=ad, gives={"out": ciphertext, "tag": tag})

tune_for(benchmark(encrypt, length=16, ad_length=16), flash_cap=6000)
benchmark(decrypt, length=16, ad_length=16)
for length, ad_length in [(0, 0), (31, 13), (64, 0), (512, 0), (1024, 0)]:
    benchmark(encrypt, length=length, ad_length=ad_length)
    benchmark(decrypt, length=length, ad_length=ad_length)
