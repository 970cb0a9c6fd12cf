"""The spec language. These names are public; the modules that hold them are not."""

from kernloom.spec.arguments import InOut, Input, Key, Length, Number, Output, Tag
from kernloom.spec.control import branch, count, loop_while, routine, step, when
from kernloom.spec.declarations import (
    benchmark,
    ebacs_aead,
    export,
    knob,
    known_answer,
    parameter,
    sizes,
    vector_fields,
)
from kernloom.spec.memory import Pointer, Table, nowhere, scratch
from kernloom.spec.words import State, Var, Word, WordType, i32, reveal, select, u8, u16, u32, u64, usize

__all__ = [
    "InOut", "Input", "Key", "Length", "Number", "Output", "Pointer", "State", "Table", "Tag", "Var", "Word",
    "WordType", "benchmark", "branch", "count", "ebacs_aead", "export", "i32", "knob", "known_answer",
    "loop_while", "nowhere", "parameter", "reveal", "routine", "scratch", "select", "sizes", "step", "u8",
    "u16", "u32", "u64", "usize", "vector_fields", "when",
]  # fmt: skip
