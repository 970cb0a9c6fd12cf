"""Ascon as SP 800-232 states it, with the S-box as its table. It shares nothing with specs/."""

SBOX = bytes.fromhex("040b1f141a1509021b0508121d03061c1e13070e000d1118100c0119160a0f17")
ONES = 2**64 - 1


def permute(state, rounds):
    state = list(state)
    for r in range(12 - rounds, 12):
        state[2] ^= (15 - r) << 4 | r
        substituted = [0] * 5
        for value, image in enumerate(SBOX):
            columns = ONES  # that hold this value
            for i, word in enumerate(state):
                columns &= word if value >> (4 - i) & 1 else ~word
            for i in range(5):
                substituted[i] |= columns * (image >> (4 - i) & 1)
        doubled = [word | word << 64 for word in substituted]
        distances = [(19, 28), (61, 39), (1, 6), (10, 17), (7, 41)]
        state = [(x ^ x >> a ^ x >> b) & ONES for x, (a, b) in zip(doubled, distances, strict=True)]
    return state


def _permute_bytes(state, rounds):
    words = permute([int.from_bytes(state[i : i + 8], "little") for i in range(0, 40, 8)], rounds)
    state[:] = b"".join(word.to_bytes(8, "little") for word in words)


def _xor_into(state, start, data):
    for i, byte in enumerate(data, start):
        state[i] ^= byte


def encrypt(key, nonce, ad, plaintext):
    state = bytearray((0x00001000808C0001).to_bytes(8, "little") + key + nonce)
    _permute_bytes(state, 12)
    _xor_into(state, 24, key)
    for start in range(0, len(ad) + 1, 16) if ad else ():
        _xor_into(state, 0, (ad + b"\1")[start : start + 16])
        _permute_bytes(state, 8)
    state[39] ^= 0x80
    stream = b""
    for start in range(0, len(plaintext) + 1, 16):
        if start:
            _permute_bytes(state, 8)
        _xor_into(state, 0, (plaintext + b"\1")[start : start + 16])
        stream += state[:16]
    _xor_into(state, 16, key)
    _permute_bytes(state, 12)
    _xor_into(state, 24, key)
    return stream[: len(plaintext)], bytes(state[24:])


def known_answer_file():
    key, nonce, records = bytes(range(16)), bytes(range(0x10, 0x20)), []
    for length in range(33):
        for ad_length in range(33):
            plaintext, ad = bytes(range(0x20, 0x20 + length)), bytes(range(0x30, 0x30 + ad_length))
            fields = {"Key": key, "Nonce": nonce, "PT": plaintext, "AD": ad}
            fields["CT"] = b"".join(encrypt(key, nonce, ad, plaintext))
            lines = [f"Count = {len(records) + 1}", *(f"{k} = {v.hex().upper()}" for k, v in fields.items())]
            records.append("\n".join(lines) + "\n\n")
    return "".join(records)
