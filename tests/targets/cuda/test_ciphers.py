"""The built-in ciphers against independent models on the host, and in a cubin."""

from random import Random

import pytest

from kernloom.run.device import HostFunctions
from kernloom.targets.cuda.toolkit import compile_cubin, resources_in
from support.lightweight_models import MODELS, ctr, ecb
from support.mock_cuda import code_in, require_nvrtc
from support.tools import sample

pytestmark = pytest.mark.slow

# The search's instructions in a round, with all else that it does. NVRTC's versions may differ a little.
ROUNDS_AND_INSTRUCTIONS = {"present80": (31, 185), "present128": (31, 195), "gift64": (28, 122), "gift128": (40, 235)}


@pytest.mark.parametrize("spec", sample(MODELS, 1, 2))
def test_it_agrees_with_the_model(spec, generated):
    kernel, random, (_, key_size, size) = code_in(generated(spec, "cuda")), Random(spec), MODELS[spec]
    functions = HostFunctions(kernel)
    key, text = random.randbytes(key_size), random.randbytes(40 * size)
    assert functions.on_bytes("ecb_encrypt", key, text) == (sealed := ecb(spec, key, text))
    assert functions.on_bytes("ecb_decrypt", key, sealed) == text
    iv = random.randbytes(size - 5) + b"\xff\xff\xff\xff\xf0"
    assert functions.on_bytes("ctr", key, text[:-3], iv) == ctr(spec, key, iv, text[:-3])
    first = (int.from_bytes(key) - 1500).to_bytes(key_size)
    assert [functions.search(first, keys, text[:size], sealed[:size]) for keys in (1500, 1501)] == [None, key]


@pytest.mark.thorough
@pytest.mark.parametrize("spec", MODELS)
def test_nothing_spills_and_the_search_is_short(spec, generated):
    require_nvrtc()
    source = (generated(spec, "cuda") / f"{spec}_cuda.cu").read_text()
    kernels, (rounds, most) = resources_in(compile_cubin(source, "k.cu", "sm_86")), ROUNDS_AND_INSTRUCTIONS[spec]
    assert [kernel.spill_bytes for kernel in kernels.values()] == [0] * 4
    search = kernels[f"{spec}_cuda_search_kernel"]
    assert 0.85 * rounds * most < search.logic_instructions <= search.instructions <= rounds * most
