"""The text of the .cu file and its header."""

from __future__ import annotations

import textwrap
from functools import partial

from kernloom.base.frames import fill
from kernloom.base.text import comment_text, paragraphs_of
from kernloom.machine.backend import Compilation
from kernloom.machine.backend.variant import Variant
from kernloom.machine.forms import Form, Role
from kernloom.spec.block_cipher import Cipher
from kernloom.targets.cuda.mapping import circuits_of
from kernloom.targets.cuda.netlist import ZERO, Gate3, Netlist, Signal, evaluate

_REGISTERS_IN_A_MULTIPROCESSOR = 65_536
_LOP3_OPERANDS = (0xF0, 0xCC, 0xAA)  # A gate's truth table is its result for these operands.

# The target's instruction table has one row. CUDA C has no intrinsic for it, so it is printed inline.
_RESULT = Role("a register", lambda operand: True, writes=True)
_SOURCE = Role("a register", lambda operand: True, reads=True)
_TABLE = Role("a truth table", lambda operand: operand in range(256))
_LOP3 = Form("lop3.b32", "{0}, {1}, {2}, {3}, {4}", (_RESULT, _SOURCE, _SOURCE, _SOURCE, _TABLE), size=16)

_DATA = "const uint8_t *key, uint8_t *out, const uint8_t *in"
_ARGUMENTS = {
    "ecb_encrypt": f"{_DATA}, size_t blocks",
    "ecb_decrypt": f"{_DATA}, size_t blocks",
    "ctr": f"{_DATA}, size_t length, const uint8_t *iv",
    "search": "int *found, uint8_t *key, const uint8_t *first_key, uint64_t keys, const uint8_t *plaintext, "
    "const uint8_t *ciphertext",
}
_CONTRACTS = {
    "ecb_encrypt": "Encrypts each block on its own. Equal blocks give equal results, so this is a building block.",
    "ecb_decrypt": "Decrypts each block on its own.",
    "ctr": "Encrypts or decrypts `length` bytes in CTR mode. The IV is the first counter: a whole block, as one "
    "big-endian number. Never use a counter twice with one key.",
    "search": "Tries `keys` keys, counting up from first_key as one big-endian number that wraps around. If one turns "
    "the block `plaintext` into `ciphertext`, *found is 1 and `key` is the first that does. Otherwise *found is 0.",
}


def source_name(prefix: str) -> str:
    return f"{prefix}_cuda.cu"


def symbol_of(prefix: str, function: str) -> str:
    return f"{prefix}_cuda_{function}"


def prototypes_of(cipher: Cipher, prefix: str) -> dict[str, str]:
    return {name: f"int {symbol_of(prefix, name)}({_ARGUMENTS[name]})" for name in cipher.functions}


def alignment_of(cipher: Cipher) -> int:
    """Returns the alignment of a block on the device that allows the widest loads."""
    return min(cipher.block_size & -cipher.block_size, 16)


def _in_order(net: Netlist, key: list[Signal]) -> list[Signal]:
    """Returns the gates in the spec's order, but delays those that depend only on the key until they are needed."""
    gates, waiting, order = net.gates(), net.depending_only_on(key).difference(key), list[Signal]()
    stack = [*(output & ~1 for output in net.outputs), *(signal for signal in reversed(gates) if signal not in waiting)]
    done = set[Signal]()
    while stack:
        if stack[-1] in done or stack[-1] not in gates:
            stack.pop()
        elif missing := [operand for operand in gates[stack[-1]].operands if operand in gates and operand not in done]:
            stack += missing
        else:
            order.append(stack.pop())
            done.add(order[-1])
    return order


def _inline(form: Form, *parameters: str) -> str:
    """Returns an `asm` statement, as the body of a macro with these parameters. The results come first."""
    operands = list(zip(form.roles, parameters, strict=True))
    texts = [f"%{i}" if role.reads or role.writes else f'" #{name} "' for i, (role, name) in enumerate(operands)]
    results = ", ".join(f'"=r"({name})' for role, name in operands if role.writes)
    sources = ", ".join(f'"r"({name})' for role, name in operands if role.reads)
    return f'asm("{form.mnemonic} {form.syntax.format(*texts)};" : {results} : {sources})'


def _statement(result: str, gate: Gate3, operands: list[str]) -> str:
    table = evaluate(gate.table, _LOP3_OPERANDS[: len(operands)], 0xFF)
    return f"LOP3({result}, {table:#04x}, {', '.join([*operands, '0'][:3])});"


def _lines(net: Netlist, block_bits: int) -> list[str]:
    """Returns the body of a function that reads `k` and changes `x`. It reuses variables: thousands slow NVRTC."""
    key, block = net.inputs[: len(net.inputs) - block_bits], net.inputs[len(net.inputs) - block_bits :]
    gates, order, of_the_key = net.gates(), _in_order(net, key), net.depending_only_on(key)
    last_readers = {operand: signal for signal in order for operand in gates[signal].operands}
    last_readers |= {output & ~1: ZERO for output in net.outputs}
    lines, variables, free, step = list[str](), list[str](), list[str](), ""

    def variable() -> str:
        if not free:
            variables.append(f"t{len(variables)}")
        return free.pop() if free else variables[-1]

    names = {ZERO: "0u"} | {signal: f"k[{i}]" for i, signal in enumerate(key)}
    own = {signal: variable() for signal in block if signal in last_readers}
    lines += [f"{own[signal]} = x[{i}];" for i, signal in enumerate(block) if signal in own]
    for signal in order:
        gate = gates[signal]
        if signal not in of_the_key and step != (step := net.steps[signal]) and step:
            lines.append(f"/* {comment_text(step)} */")
        operands = [own.get(operand) or names[operand] for operand in gate.operands]
        free += [own[operand] for operand in gate.operands if operand in own and last_readers[operand] == signal]
        own[signal] = variable()
        lines.append(_statement(own[signal], gate, operands))
    names |= own
    lines += [f"x[{i}] = {'~' * (output & 1)}{names[output & ~1]};" for i, output in enumerate(net.outputs)]
    return [*(f"word {row.rstrip(',')};" for row in textwrap.wrap(", ".join(variables), 100)), *lines]


def _body(net: Netlist | None, block_bits: int) -> list[str]:
    return [f"    {line}" for line in _lines(net, block_bits)] if net else []


def add_files(variant: Variant, cipher: Cipher, output: Compilation) -> None:
    """Adds a variant's .cu file and its header to the output, with their cost."""
    prefix, settings = variant.prefix, variant.settings
    circuits, prototypes, block_bits = circuits_of(cipher), prototypes_of(cipher, prefix), 8 * cipher.block_size
    gates = len(circuits.encrypt.gates())
    cost = f"Encrypting 32 blocks takes {gates} gates of up to three inputs, with the round keys."
    contracts = {name: [text] for name, text in _CONTRACTS.items()}
    if "ctr" in cipher.spec.exports and not cipher.ctr:
        contracts["ctr"].append(f"This is NOT the mode of {prefix}_ctr on other targets, which counts otherwise.")
    common = {"prefix": prefix, "cipher": cipher}
    output.costs[prefix] = cost
    output.files[source_name(prefix)] = fill(
        "cuda/kernels.cu",
        **common,
        head=[*output.banner([variant]), cost],
        settings=settings,
        resident=_REGISTERS_IN_A_MULTIPROCESSOR // (int(settings["registers"]) * int(settings["threads"])),
        alignment=alignment_of(cipher),
        prototypes=prototypes,
        lop3=partial(_inline, _LOP3),
        encrypt=_body(circuits.encrypt, block_bits),
        decrypt=_body(circuits.decrypt, block_bits),
        expand=_body(circuits.expand, 0),
        round_key_bits=circuits.expand and len(circuits.expand.outputs),
    )
    notes = paragraphs_of(cipher.spec.description)[2:]
    functions = [(contracts[name], prototype) for name, prototype in prototypes.items()]
    head = output.banner([variant], with_settings=False)
    output.files[f"{prefix}.h"] = fill("cuda/header.h", **common, head=head, notes=notes, functions=functions)
