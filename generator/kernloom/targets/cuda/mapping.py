"""Maps a cipher to the three-input gates of its kernels."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache

from kernloom.base.errors import KernloomError
from kernloom.ir.slicing.circuits import columns_of, variables
from kernloom.spec.block_cipher import Cipher
from kernloom.spec.tracer import trace
from kernloom.targets.cuda.flatten import flattened
from kernloom.targets.cuda.netlist import CHOICE, TABLES, Gate3, Lookup, Netlist, Rom, Signal, TooLarge, evaluate
from kernloom.targets.cuda.search import improved

_MOST_SEARCHED = 60  # gates
_MOST_ROUND_KEY_BITS = 8000  # a kernel's arguments have room for 32,764 bytes


@dataclass
class Circuits:
    """A cipher's netlists. The inputs of `encrypt` and `decrypt` are a key and then a block."""

    encrypt: Netlist  # It derives the round keys as it goes.
    decrypt: Netlist | None  # Its key is the output of `expand`, since it needs the last round key first.
    expand: Netlist | None


def _by_choices(box: Rom) -> Netlist:
    """Builds a table as a tree of multiplexers, in which each input chooses between two halves."""
    net = Netlist(len(box.values).bit_length() - 1)

    def signal(column: int, inputs: int) -> Signal:
        if inputs <= 3:
            return net.gate(column, *net.inputs[:inputs])
        halves = reversed(divmod(column, 1 << (1 << inputs - 1)))
        return net.gate(CHOICE, *(signal(half, inputs - 1) for half in halves), net.inputs[inputs - 1])

    net.outputs = [signal(column, len(net.inputs)) for column in columns_of(box.values, box.bits)]
    return net


def table_of(net: Netlist) -> list[int]:
    """Returns a netlist's output for each value of its inputs."""
    columns, ones = variables(len(net.inputs))
    values = {0: 0} | dict(zip(net.inputs, columns, strict=True))
    for signal, gate in net.gates().items():
        values[signal] = evaluate(gate.table, map(values.__getitem__, gate.operands), ones)
    return columns_of([values[output & ~1] ^ -(output & 1) for output in net.outputs], ones.bit_length())


@cache
def gates_for(box: Rom, roomy: frozenset[int]) -> Netlist:
    starts = [_by_choices(box).merged()]
    if box.supplied:
        net = Netlist(len(starts[0].inputs))
        net.outputs = box.supplied.run(net.inputs, lambda op, *operands: net.gate(TABLES[op], *operands))
        starts.append(net.merged())
    best = min(starts, key=lambda start: len(start.gates()))
    if len(best.gates()) <= _MOST_SEARCHED and len(best.inputs) <= 6:
        best = improved(best, roomy)
    assert table_of(best) == list(box.values)
    return best


def _roomy_outputs(net: Netlist) -> dict[Rom, frozenset[int]]:
    """Finds the outputs of each S-box that mostly go into a single two-input gate, which could absorb them."""
    nodes, readers = net.needed(net.outputs), defaultdict[Signal, list[Gate3 | Lookup]](list)
    for node in nodes.values():
        for operand in node.operands:
            readers[operand & ~1].append(node)
    votes = defaultdict[Rom, Counter[int]](Counter)
    for signal, node in nodes.items():
        if isinstance(node, Lookup):
            shapes = [(type(reader), len(reader.operands)) for reader in readers[signal]]
            votes[node.box][node.bit] += 1 if shapes == [(Gate3, 2)] else -1
    return {box: frozenset(+counts) for box, counts in votes.items()}


def _expanded(net: Netlist) -> Netlist:
    """Replaces each look-up of a netlist by gates."""
    result, roomy = Netlist(len(net.inputs)), _roomy_outputs(net)

    @cache
    def entry(box: Rom, index: tuple[Signal, ...]) -> list[Signal]:
        gates = gates_for(box, roomy[box])
        return gates.copy_into(result, dict(zip(gates.inputs, index, strict=True)), gates.outputs)

    same = {signal: signal for signal in net.inputs}
    result.outputs = net.copy_into(result, same, net.outputs, lambda node: entry(node.box, node.operands)[node.bit])
    return result


def _split_off_key_schedule(net: Netlist, key_bits: int) -> tuple[Netlist, Netlist]:
    """Splits a netlist into the gates that need the block, and the key schedule that feeds them."""
    key, block = net.inputs[:key_bits], net.inputs[key_bits:]
    of_the_key = net.depending_only_on(key)
    read = [operand for signal, gate in net.gates().items() if signal not in of_the_key for operand in gate.operands]
    wanted = dict.fromkeys(signal & ~1 for signal in (*read, *net.outputs))
    round_keys = [signal for signal in wanted if signal in of_the_key] or key[:1]
    if len(round_keys) > _MOST_ROUND_KEY_BITS:
        raise TooLarge(f"its round keys have over {_MOST_ROUND_KEY_BITS:,} bits")
    return net.part([*round_keys, *block], net.outputs).merged(), net.part(key, round_keys).merged()


def circuits_of(cipher: Cipher) -> Circuits:
    program = trace(cipher.spec)
    try:
        encrypt = _expanded(flattened(cipher.encrypt, program)).merged()
        if not cipher.decrypt:
            return Circuits(encrypt, None, None)
        return Circuits(
            encrypt, *_split_off_key_schedule(_expanded(flattened(cipher.decrypt, program)), 8 * cipher.key_size)
        )
    except TooLarge as error:
        raise KernloomError(
            f"{cipher.spec.name} is too large for --cpu cuda: {error}. "
            "A table of 256 entries takes hundreds for each look-up, unless it is an SBox with a circuit"
        ) from None
