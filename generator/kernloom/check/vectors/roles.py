"""Maps the names of a file's fields and of a spec's arguments to common roles, such as key and nonce."""

from __future__ import annotations

import re
from functools import lru_cache

KEY, NONCE, AD, CUSTOM, INPUT, OUTPUT, TAG = "key", "nonce", "ad", "custom", "in", "out", "tag"
ANSWERS = frozenset({OUTPUT, TAG})

_SYNONYMS = {
    KEY: "key k masterkey",
    NONCE: "nonce iv npub",
    AD: "ad aad adata associateddata",
    CUSTOM: "custom z cs customization",
    INPUT: "in input pt plaintext msg message payload",
    OUTPUT: "out output ct ciphertext md digest hash",
    TAG: "tag mac",
}
_ROLES = {name: role for role, names in _SYNONYMS.items() for name in names.split()}
KNOWN_ROLES = frozenset(_SYNONYMS)


@lru_cache(maxsize=1024)
def plain(name: str) -> str:
    """Drops case and separators, so that `secondKey` matches `second_key`."""
    return re.sub(r"[\s_-]", "", name).lower()


def role_of(name: str) -> str:
    """Returns the role that a name stands for. An unknown name is a role of its own."""
    return _ROLES.get(plain(name), plain(name))
