"""Suggests ways to make a firmware smaller, each only where the file itself shows the cause."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterable
from dataclasses import dataclass

from kernloom.boards.firmware import Firmware, Symbol
from kernloom.machine.backend import AddressFinder


@dataclass
class Advice:
    topic: str
    text: str
    evidence: list[str]  # symbols, the largest first
    bytes: int  # the size of all such symbols, without what they pull in


# For each topic: the symbols that prove it, those that come with it, and what to do.
_RULES = {
    "newlib": (
        r"__malloc_av_|_s?vfi?printf_r|impure_data",
        r"_s?vfi?printf_r|__malloc_av_|_(malloc|free|realloc|malloc_trim)_r|impure_data|__global_locale",
        "This is the full newlib. Link with --specs=nano.specs.",
    ),
    "C++ exceptions": (
        r"__cxa_(throw|begin_catch)|__gxx_personality_v0",
        r"__cxa_.*|__gxx_personality.*|_+(gnu_)?[Uu]nwind_.*|__\w+abi_unwind.*|d_print.*|cplus_demangle.*",
        "C++ exceptions are linked in. If you do not use them, build with -fno-exceptions -fno-rtti.",
    ),
    "malloc": (
        r"_?malloc(_r)?",
        r"_?(malloc|calloc|realloc|free|sbrk|malloc_trim)(_r)?|__malloc_.*",
        "malloc is linked in, perhaps only for stdio. Static buffers save it and the heap.",
    ),
    "printf": (
        r"_dtoa_r|_printf_float",
        r"_s?vfprintf_r|_dtoa_r|_printf_float|__(multiply|mdiff|lshift|pow5mult|multadd|d2b)|quorem",
        "printf can format floating point here. Use iprintf, or newlib-nano without -u _printf_float.",
    ),
    "soft float": (
        r"__\w+abi_([df](add|sub|mul|div|cmp\w+|2\w+)|u?[il]2[df])|__(add|sub|mul|div)[sd]f3",
        r"__\w+abi_(c?[df]r?(add|sub|mul|div|cmp\w+|2\w+)|u?[il]2[df])|__\w+[sd]f[23]",
        "Floating point runs in software. Use integers, or else build for an FPU and use float, not double.",
    ),
}
_ONLY_IN_NANO = re.compile(r"_printf_i|__malloc_free_list")
_FULL_IMPURE_DATA = 500  # bytes; newlib-nano's has about 100


def _advice(topic: str, text: str, symbols: Iterable[Symbol]) -> Advice:
    ordered = sorted(symbols, key=lambda symbol: (-symbol.size, symbol.name))
    distinct = {symbol.address: symbol for symbol in reversed(ordered)}  # aliases count once
    names = [symbol.name for symbol in ordered if distinct[symbol.address] is symbol]
    return Advice(topic, text, names[:4], sum(symbol.size for symbol in distinct.values()))


def _unreferenced(firmware: Firmware, addresses_in: AddressFinder) -> list[Symbol]:
    """Finds the functions that no instruction reaches and no word points to, other than libraries' helpers."""
    sections, used = {section.name: section for section in firmware.sections}, {firmware.entry}
    functions = [symbol for symbol in firmware.symbols if symbol.is_function]
    starts = {function.address for function in functions}
    for section in firmware.sections:
        words = memoryview(section.data)[-section.address % 4 :]
        used |= starts.intersection(
            word & ~firmware.code_mark for (word,) in struct.iter_unpack("<I", words[: len(words) // 4 * 4])
        )
    for function in functions:
        start = function.address - sections[function.section].address
        # Assembly may not state a size, so read on a little.
        code = sections[function.section].data[start : start + (function.size or 256)]
        used.update(addresses_in(code, function.address))
    names = {function.name for function in functions}  # newlib keeps each f in one section with its _f_r
    own = [f for f in functions if not re.match("_[^Z]", f.name) and f"_{f.name}_r" not in names]
    return [function for function in own if function.size and function.address not in used]


def advise(firmware: Firmware) -> list[Advice]:
    found, is_nano = [], any(_ONLY_IN_NANO.fullmatch(symbol.name) for symbol in firmware.symbols)
    symbols = [s for s in firmware.symbols if s.name != "impure_data" or s.size > _FULL_IMPURE_DATA]
    for topic, (proof, companions, text) in _RULES.items():
        if any(re.fullmatch(proof, symbol.name) for symbol in symbols) and not (is_nano and topic == "newlib"):
            found.append(_advice(topic, text, (s for s in symbols if re.fullmatch(f"{proof}|{companions}", s.name))))
    if firmware.addresses_in and (unused := _unreferenced(firmware, firmware.addresses_in)):
        text = "Nothing refers to these functions. Build with -ffunction-sections -fdata-sections -Wl,--gc-sections."
        found.append(_advice("unused code", text, unused))
    return sorted(found, key=lambda advice: -advice.bytes)
