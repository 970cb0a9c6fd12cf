"""scripts/presets makes the same check of the presets for any spec, CPU and board."""

import pytest

import kernloom
from support.tools import sample

pytestmark = pytest.mark.slow

# Cycles for 16 + 16 bytes and flash of the designers' seven Cortex-M3 builds (ascon-c, 446347f).
PEERS = [(3405, 27176), (3627, 6728), (4049, 7460), (4117, 2684), (4364, 2400), (4754, 1392), (5336, 34568)]
OTHERS = [
    ("gost28147", {"sbox": "tc26-z", "unroll": "1,8", "tables": "1k"}),
    ("bubble-sort", {"interleave": "1,4"}),
    ("network-sort", {"strides": "0,1"}),
]


@pytest.mark.thorough
def test_a_short_sweep_of_ascon_beats_every_public_build(tmp_path):
    result = kernloom.explore("ascon-aead128", tmp_path, max_flash=1500, variants=6)
    best, front = result.point(result.best), [result.point(name) for name in result.front]
    assert not result.failures and sum(not point.same_as for point in result.variants) >= 6
    assert best.cycles <= 3550 and best.flash_bytes <= 1500
    assert (dict(best.curve)[1024] - dict(best.curve)[512]) / 512 <= 39
    for cycles, flash in PEERS:
        assert any(point.cycles < cycles and point.flash_bytes < flash for point in front)
    presets = [point for point in result.variants if point.presets]
    assert len(presets) == 3 and all(point.on_front for point in presets)


@pytest.mark.parametrize(("spec", "settings"), sample(OTHERS, 1))
def test_the_other_specs_explore(spec, settings, tmp_path):
    result = kernloom.explore(spec, tmp_path, settings=settings, preset="small", lengths=16)
    smaller, faster = map(result.point, result.front)
    assert result.best == faster.name and smaller.flash_bytes < faster.flash_bytes
