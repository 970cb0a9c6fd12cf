"""The standard S-box sets of GOST 28147-89 (RFC 4357 and RFC 7836).

The first row substitutes the lowest nibble, and a row's first digit is its value for 0.
"""

_DIGITS = {
    "tc26-z": """
        c462a5b9e8d703f1 68239a5c1e47bd0f b3582fade174c960 c821d4f670a53e9b
        7f5a816d093eb42c 5df692cab78143e0 8e25691cf4b0da37 17ed05834fa69cb2""",
    "cryptopro-a": """
        96328b17a4efc0d5 37e98af0526cb4d1 e462b3d8cf5a0719 e7acd13902b4f856
        b5198df0e423c7a6 3adc120b75948fe6 1d297a608c45f3be baf50ce8623917d4""",
    "cryptopro-b": """
        84b135092eacd67f 012a4d5c973fb86e ec0a92db758f3614 750db6123acf4e98
        27cf95ab140d68e3 83264debc17fa095 52ab91c374d06f8e 04be8371a296fd5c""",
    "cryptopro-c": """
        1bc29d0f458ea763 017db4528efc9a63 825049fa37cd6e1b 36015da8b297efc4
        8db0451293ce6fa7 c9b18e247365a0fd a968de20f35b41c7 7405a2fec61bd938""",
    "cryptopro-d": """
        fc2a645079ed1b83 b634cfe27d805a91 1cb0fe65ad489372 15eca70d62b493f8
        0c89d2ab73654ef1 80f325eb1a47c9d6 306f1e92d8c4ba57 1a68fb04c3597d2e""",
    "test": """
        42f59108e3bcd7a6 c9fe813a274d60b5 d8ec739a15246f0b e9b25f710dc6a438
        3e59680dab7c21f4 8f6b19c5d37a0e24 9bc0367548ef1a2d c652b09d3e7af418""",
    "r3411-94-test": """
        4a92d80e6b1c7f53 eb4c6dfa23810759 581da342efc7609b 7da1089fe46cb253
        6c715fd84a9e03b2 4ba0721d36859cfe db413f590ae7682c 1fd057a4923e6b8c""",
    "r3411-94-cryptopro": """
        a4568137dce092bf 5f402db91763cea8 7fce94103b526a8d 4a7c0f28e165db93
        764b9c2a180efd35 7624d9f0a15b8ec3 de41705a3c8f629b 13a95b4f867ed02c""",
}

SBOX_SETS = {name: [[int(digit, 16) for digit in row] for row in text.split()] for name, text in _DIGITS.items()}
