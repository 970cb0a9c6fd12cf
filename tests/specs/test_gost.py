import json
import os
import re
import subprocess
from random import Random

import gostcrypto
import pytest

import kernloom
from support.kernels import Built, covering_settings, cycles_of_each_call, modelled_cycles, stated_flash
from support.tools import ROOT, sample, unavailable, vector_file

SETS = [
    "tc26-z",
    "cryptopro-a",
    "cryptopro-b",
    "cryptopro-c",
    "cryptopro-d",
    "test",
    "r3411-94-test",
    "r3411-94-cryptopro",
]
OPENSSL_SETS = {
    "tc26-z": "id-tc26-gost-28147-param-Z",
    "test": "id-Gost28147-89-TestParamSet",
    **{f"cryptopro-{letter}": f"id-Gost28147-89-CryptoPro-{letter.upper()}-ParamSet" for letter in "abcd"},
}
LENGTHS = [1, 7, 8, 9, 16, 17, 50, 1023, 1024, 1025, 2049, 5000]


def openssl(*arguments, data, sbox="tc26-z"):
    try:
        subprocess.run(["openssl", "engine", "gost"], capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        unavailable("OpenSSL's GOST engine")
    command = ["openssl", arguments[0], "-engine", "gost", *arguments[1:]]
    environment = {**os.environ, "CRYPT_PARAMS": OPENSSL_SETS[sbox]}
    return subprocess.run(command, input=data, capture_output=True, check=True, env=environment).stdout


def meshing_kernel(generated, sbox, meshing="cryptopro"):
    """The sets take turns among the cores."""
    cpu = ["cortex-m3", "cortex-m0plus", "rv32i"][SETS.index(sbox) % 3]
    return generated("gost28147", cpu, "balanced", sbox=sbox, meshing=meshing, interleave=1 + (sbox == "tc26-z"))


def openssl_cipher(name, key, iv, data, sbox="tc26-z"):
    return openssl("enc", f"-{name}", "-nopad", "-K", key.hex(), "-iv", iv.hex(), data=data, sbox=sbox)


def openssl_mac(name, key, data):
    return openssl("dgst", "-binary", "-mac", name, "-macopt", f"hexkey:{key.hex()}", data=data)


@pytest.mark.thorough
@pytest.mark.parametrize(
    "sbox", ["tc26-z", *(pytest.param(s, marks=pytest.mark.slow) for s in OPENSSL_SETS if s != "tc26-z")]
)
def test_gost_with_key_meshing_equals_openssl(sbox, generated):
    built, random = Built(meshing_kernel(generated, sbox)), Random(sbox)
    suffix = {"tc26-z": "-12", "cryptopro-a": ""}.get(sbox)  # its CTR and MAC have only these two sets
    for length in LENGTHS:
        key, iv, text = random.randbytes(32), random.randbytes(8), random.randbytes(length)
        built.expect("cfb_encrypt", {"out": openssl_cipher("gost89", key, iv, text, sbox)}, key=key, iv=iv, in_=text)
        if suffix is not None:
            built.expect("ctr", {"out": openssl_cipher(f"gost89-cnt{suffix}", key, iv, text)}, key=key, iv=iv, in_=text)
            built.expect("mac", {"tag": openssl_mac(f"gost-mac{suffix}", key, text)}, key=key, in_=text)
    # With a zero IV, one block of CBC is one of ECB.
    sealed = openssl_cipher("gost89-cbc", key, bytes(8), text[:8], sbox)
    built.expect("ecb_encrypt", {"out": sealed}, key=key, in_=text[:8])


def test_magma_equals_openssl():
    built, random = Built(ROOT / "generated/magma-m3-balanced"), Random(0)
    for length in LENGTHS:
        key, iv, text = random.randbytes(32), random.randbytes(8), random.randbytes(length)
        built.expect("ctr", {"out": openssl_cipher("magma-ctr", key, iv[:4], text)}, key=key, iv=iv[:4], in_=text)
        built.expect("mac", {"tag": openssl_mac("magma-mac", key, text)}, key=key, in_=text)
        if whole := text[: length // 8 * 8]:
            built.expect("cbc_encrypt", {"out": openssl_cipher("magma-cbc", key, iv, whole)}, key=key, iv=iv, in_=whole)


@pytest.mark.slow
@pytest.mark.parametrize("iv_blocks", sample([1, 2, 3, 8], 1, 2))
def test_magma_with_a_shift_register_equals_gostcrypto(iv_blocks, tmp_path):
    built, random, cipher = (
        Built("magma", tmp_path, iv_blocks=iv_blocks, interleave=2),
        Random(1),
        gostcrypto.gostcipher,
    )
    for function, mode, lengths in [
        ("cbc_encrypt", cipher.MODE_CBC, [8, 24, 104]),
        ("cfb_encrypt", cipher.MODE_CFB, [8, 21, 107]),
        ("ofb", cipher.MODE_OFB, [8, 21, 107]),
    ]:
        for length in lengths:
            key, iv, text = random.randbytes(32), random.randbytes(8 * iv_blocks), random.randbytes(length)
            sealed = cipher.new("magma", bytearray(key), mode, init_vect=bytearray(iv)).encrypt(bytearray(text))
            built.expect(function, {"out": bytes(sealed)}, key=key, iv=iv, in_=text)


@pytest.mark.slow
@pytest.mark.parametrize("tables", sample(["128", "1k", "4k", "none"], 1))
def test_sboxes_given_at_run_time_give_the_shared_answers(tables, tmp_path):
    sets = json.loads(vector_file("gost/sboxes.json").read_text())
    records = [json.loads(line) for line in vector_file("gost/modes.jsonl").read_text().splitlines()]
    built = Built("gost28147", tmp_path, sbox="runtime", meshing="cryptopro", tables=tables)
    for record in records:
        expect_record(built, record, sbox=bytes(int(digit, 16) for digit in "".join(sets[record["sbox"]])))


def expect_record(built, record, **more):
    key, iv, text, result = (bytes.fromhex(record[name]) for name in ("key", "iv", "input", "output"))
    if record["mode"] == "mac":
        built.expect("mac", {"tag": result}, key=key, in_=text, **more)
    else:
        built.expect(
            {"cfb": "cfb_encrypt", "ctr": "ctr"}[record["mode"]], {"out": result}, key=key, iv=iv, in_=text, **more
        )


@pytest.mark.slow
@pytest.mark.parametrize("sbox", sample(SETS, 0))  # OpenSSL checks the others
def test_each_set_gives_the_shared_answers(sbox, tmp_path, generated):
    records = [json.loads(line) for line in vector_file("gost/modes.jsonl").read_text().splitlines()]
    _, *sections = re.split(r"(?m)^\[.*\]", vector_file("gost/gost_28147.vec").read_text())
    botan = dict(zip(SETS[-2:], sections, strict=True))
    if sbox in botan:
        (tmp_path / "ecb.vec").write_text(botan[sbox])
        assert kernloom.verify(meshing_kernel(generated, sbox, "none"), vectors=[tmp_path / "ecb.vec"], quick=True).ok
        return
    own = [record for record in records if record["sbox"] == sbox]
    assert own
    for meshing in {record["meshing"] for record in own}:
        built = Built(meshing_kernel(generated, sbox, "cryptopro" if meshing else "none"))
        for record in (record for record in own if record["meshing"] == meshing):
            expect_record(built, record)


@pytest.mark.parametrize("high", [0xFEFEFEFA, 0xFEFEFEFB, 0xFEFEFEFC, 0xFFFFFFFF, 0xFFFF, 0xFF])
def test_the_counter_carries_as_in_openssl(high, counting_kernel):
    """The counter is the encrypted IV, so decrypting a chosen counter gives the IV that leads to it."""
    key, counter = bytes(range(32)), (high << 32 | high).to_bytes(8, "little")
    iv = openssl("enc", "-d", "-gost89-cbc", "-nopad", "-K", key.hex(), "-iv", "00" * 8, data=counter)
    text = bytes(8 * 300)
    counting_kernel.expect("ctr", {"out": openssl_cipher("gost89-cnt-12", key, iv, text)}, key=key, iv=iv, in_=text)


@pytest.fixture(scope="module")
def counting_kernel(generated):
    return Built(meshing_kernel(generated, "tc26-z"))


def test_a_big_endian_counter_carries_through_every_word(write_spec, tmp_path):
    path = write_spec("""
        from kernloom.modes import incremented
        @export(out=Output(16), x=Input(16))
        def next_counter(out, x):
            for word in incremented([x.read(u32, "big") for _ in range(4)]):
                out.write(word, "big")
        """)
    built = Built(path, tmp_path / "out")
    for value in (0, 2**8 - 1, 2**32 - 1, 2**64 - 1, 2**64 - 2, 2**96 - 1, 2**128 - 1, 2**128 - 2**32):
        built.expect("next_counter", {"out": ((value + 1) % 2**128).to_bytes(16)}, x=value.to_bytes(16))


def test_there_is_no_default_set(tmp_path):
    with pytest.raises(
        kernloom.KernloomError, match=f"needs --set sbox=.*{', '.join(SETS)}, runtime, the path of a file"
    ):
        kernloom.generate("gost28147", tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("knobs", sample(covering_settings("gost28147"), 1, 5), ids=str)
def test_each_knob_value_passes_the_checks(knobs, tmp_path):
    kernloom.generate("gost28147", tmp_path, settings={"sbox": "cryptopro-b", **knobs})
    is_constant = knobs.get("tables") == "none"
    assert (
        f"cortex-m3: {'constant time' if is_constant else 'secret table indices'}."
        in (tmp_path / "gost28147.h").read_text()
    )
    is_in_ram = not is_constant and knobs.get("table_memory") != "flash"
    assert (".data.gost28147_sbox" in (tmp_path / "gost28147_thumb2.S").read_text()) == is_in_ram


@pytest.mark.thorough
def test_a_ready_kernel_passes_every_check():
    report = kernloom.verify(ROOT / "generated/magma-m3-balanced", toolchain="clang")
    assert report.ok, report.failure.message


@pytest.mark.slow
def test_more_than_65536_bytes():
    """The quick check leaves this out. GOST has the same modes."""
    built, random = Built(ROOT / "generated/magma-m3-balanced"), Random(3)
    key, iv, text = random.randbytes(32), random.randbytes(4), random.randbytes(65_537)
    built.expect("ctr", {"out": openssl_cipher("magma-ctr", key, iv, text)}, key=key, iv=iv, in_=text)
    built.expect("mac", {"tag": openssl_mac("magma-mac", key, text)}, key=key, in_=text)


def test_the_fast_preset_keeps_its_figures():
    folder = ROOT / "generated/gost28147-m3-fast"
    one, some, more = cycles_of_each_call(folder, "ecb_encrypt", *({"blocks": n} for n in (1, 8, 16)))
    assert one <= 529 and (more - some) / 64 <= 61.4
    some, more = cycles_of_each_call(folder, "ctr", {"length": 64}, {"length": 128})
    assert (more - some) / 64 <= 64
    assert stated_flash(folder) <= 20_000


@pytest.mark.thorough
@pytest.mark.parametrize(("settings", "most"), [({"tables": 128}, 122.4), ({"interleave": 2}, 59.7)], ids=str)
def test_other_forms_keep_their_figures(settings, most):
    some, more = modelled_cycles("gost28147", "ecb_encrypt", {"blocks": 8}, {"blocks": 16}, sbox="tc26-z", **settings)
    assert (more - some) / 64 <= most


@pytest.mark.slow
@pytest.mark.parametrize(("sbox", "most"), [("cryptopro-a", 244), ("runtime", 257)])
def test_without_tables_ctr_keeps_its_cycles(sbox, most):
    some, more = modelled_cycles("gost28147", "ctr", {"length": 32}, {"length": 64}, sbox=sbox, tables="none")
    assert (more - some) / 32 <= most
