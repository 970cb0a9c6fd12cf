import pytest

from kernloom.machine.allocation import recolour


@pytest.fixture(autouse=True)
def brief_recolouring(monkeypatch):
    monkeypatch.setattr(recolour, "_MOST_WORK", 20_000)
