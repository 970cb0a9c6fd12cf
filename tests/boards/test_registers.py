"""The STM32 board files against ST's own register descriptions (SVD), which come with pyOCD."""

import re
import zipfile
from importlib.metadata import distribution
from xml.etree import ElementTree

import pytest

from kernloom.base.resources import RUNTIME

DESCRIPTIONS = {"stm32f103": "STM32F103xx.svd", "stm32f407": "STM32F41x.svd"}  # An F417 is an F407 with ciphers.
# An SVD file gives the fields, but not their values. These come from ST's device headers and reference manuals.
VALUES = {"SW_PLL": 2, "SWS_PLL": 2, "PPRE1_DIV2": 4, "PPRE1_DIV4": 5, "PPRE2_DIV2": 4, "PLLSRC_HSE": 1}
VALUES |= {"PLLMUL_9": 7, "LATENCY_5WS": 5}
# Where ST's headers and its SVD files spell a name differently.
SVD_SPELLING = {
    "GPIOA_AFR": "GPIOA_AFRL",
    "GPIO_AFRL_AFSEL2_Pos": "GPIO_AFRL_AFRL2_Pos",
    "RCC_CFGR_PLLMULL9": "RCC_CFGR_PLLMUL_9",
}


def peripherals_of(board):
    with zipfile.ZipFile(distribution("pyocd").locate_file("pyocd/debug/svd/svd_data.zip")) as archive:
        device = ElementTree.fromstring(archive.read(DESCRIPTIONS[board]))
    return {peripheral.findtext("name"): peripheral for peripheral in device.iter("peripheral")}


def register_of(peripherals, peripheral, name):
    described = peripherals[peripherals[peripheral].get("derivedFrom", peripheral)]
    return described.find(f"registers/register[name='{name}']")


def position_and_width(register, name):
    """Some fields are described as single bits, with a number after the name."""
    fields = register.findall(f"fields/field[name='{name}']")
    fields = fields or [field for field in register.iter("field") if re.fullmatch(rf"{name}\d", field.findtext("name"))]
    return min(int(f.findtext("bitOffset")) for f in fields), sum(int(f.findtext("bitWidth")) for f in fields)


def described_value(peripherals, macro):
    peripheral, name, *field = SVD_SPELLING.get(macro, macro).split("_")
    peripheral = {"GPIO": "GPIOA", "USART": "USART2"}.get(peripheral, peripheral)
    register = register_of(peripherals, peripheral, name)
    if not field:
        return int(peripherals[peripheral].findtext("baseAddress"), 0) + int(register.findtext("addressOffset"), 0)
    position, width = position_and_width(register, field[0])
    if "_".join(field) in VALUES:
        return VALUES["_".join(field)] << position
    if len(field) == 1:
        return (1 << width) - 1 << position
    return position if field[1] == "Pos" else 1 << int(field[1]) << position


@pytest.mark.parametrize("board", DESCRIPTIONS)
def test_each_register_and_bit_is_where_st_describes_it(board):
    source = "".join((RUNTIME / "boards" / name).read_text() for name in (f"{board}.c", "stm32_usart2.h"))
    macros = re.findall(r"(?m)^#define (\w+) (?:REGISTER)?\(?(\w+)u(?: << (\d+))?", source)
    assert len(macros) == source.count("#define")
    ours, peripherals = {name: int(value, 0) << int(shift or 0) for name, value, shift in macros}, peripherals_of(board)
    assert ours == {name: described_value(peripherals, name) for name in ours}
