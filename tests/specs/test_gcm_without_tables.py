import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from support.kernels import Built


@pytest.mark.slow
def test_tables_none_overrides_the_forms_with_tables(generated):
    folder = generated("aes128-gcm", aes="tables", ghash="table8", tables="none")
    key, iv, text = bytes(range(16)), bytes(range(12)), bytes(range(50))
    sealed = AESGCM(key).encrypt(iv, text, b"header")
    Built(folder).expect("encrypt", {"out": sealed[:-16], "tag": sealed[-16:]}, key=key, iv=iv, in_=text, ad=b"header")
    assert "cortex-m3: constant time" in (folder / "aes128_gcm.h").read_text()
