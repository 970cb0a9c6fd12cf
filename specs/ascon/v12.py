"""The `interface` parameter of the competition's Ascon (v1.2), and the encoding of words that it selects."""

from kernloom.spec import *
from specs.ascon.duplex import Encoding

INTERFACE = parameter(
    "interface",
    ["plain", "bi32"],
    default="plain",
    help="bi32 is the designers' variant whose data is already bit-interleaved; its results differ",
)
ENCODING = Encoding("big", is_interleaved=INTERFACE == "bi32")
