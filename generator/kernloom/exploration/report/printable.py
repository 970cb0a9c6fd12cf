"""Spells out the characters that XML or UTF-8 cannot hold, such as a compiler's colours or a path's stray bytes."""

from __future__ import annotations

import re
from typing import Any

from kernloom.exploration.results import Exploration

_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(exploration: Exploration) -> Exploration:
    copy: Exploration = _spelt_out(exploration)
    return copy


def _spelt_out(value: Any) -> Any:
    if isinstance(value, str):
        return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], value.replace("\r\n", "\n"))
    if isinstance(value, list):
        return [_spelt_out(item) for item in value]
    if isinstance(value, dict):
        return {_spelt_out(key): _spelt_out(item) for key, item in value.items()}
    if hasattr(value, "__dataclass_fields__"):
        return type(value)(**{name: _spelt_out(getattr(value, name)) for name in value.__dataclass_fields__})
    return value
