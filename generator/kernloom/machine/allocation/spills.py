"""Makes sure that each value which is reloaded is in its slot by then, with the cheapest stores."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from kernloom.ir.nodes import Origin
from kernloom.machine.code import BasicBlock, Instruction, Procedure, Register, Slot
from kernloom.machine.target import InstructionSet


@dataclass(eq=False)
class Event:
    """A place where a value is defined, evicted or reloaded. The first two are places where it could be stored."""

    kind: str
    value: Register
    live_range: Register
    origin: Origin


Item = Instruction | Event
History = dict[BasicBlock, list[Event]]  # the events of one value


def _reloads_are_fresh(history: History, stores: set[Event]) -> bool:
    """Tells whether every path from a definition to a reload passes one of the stores."""
    seen: set[BasicBlock] = set()
    pending = [(block, False) for block in history]
    while pending:
        block, is_stale = pending.pop()
        for event in history.get(block, ()):
            if is_stale and event.kind == "reload":
                return False
            is_stale = (is_stale or event.kind == "define") and event not in stores
        if is_stale:
            pending += [(successor, True) for successor in block.successors if successor not in seen]
            seen.update(block.successors)
    return True


def _cheapest_stores(history: History, prefers_late: bool) -> set[Event]:
    """Starts with a store at every event, and drops the most expensive ones for as long as the rest suffice."""
    cost = {event: block.weight for block, events in history.items() for event in events if event.kind != "reload"}
    outcomes = []
    for given_up_first in ("define", "evict") if prefers_late else ("evict", "define"):
        stores = set(cost)
        for event in sorted(cost, key=lambda e: (-cost[e], e.kind != given_up_first)):
            if _reloads_are_fresh(history, stores - {event}):
                stores.remove(event)
        outcomes.append(stores)
    return min(outcomes, key=lambda stores: sum(1 + cost[event] for event in cost if event in stores))


def place_spills(code: dict[BasicBlock, list[Item]], isa: InstructionSet) -> None:
    """Replaces each block's instructions by `code`, in which each event becomes a spill, a reload or nothing."""
    histories: dict[Register, History] = defaultdict(dict)
    events = [(block, item) for block, items in code.items() for item in items if isinstance(item, Event)]
    spilled = {event.value for _, event in events if event.kind == "reload" and not event.value.rematerialise}
    for block, event in events:
        if event.value in spilled:
            histories[event.value].setdefault(block, []).append(event)
    # A late store keeps a parking register free for longer.
    stores = {event for history in histories.values() for event in _cheapest_stores(history, bool(isa.parking))}
    slots = {value: value.argument_slot or Slot(size=isa.word_bytes, holds_secret=value.is_secret) for value in spilled}

    def expand(item: Item) -> list[Instruction]:
        if isinstance(item, Instruction):
            return [item]
        if item.kind != "reload":
            made = [isa.spill(item.live_range, slots[item.value])] if item in stores else []
        elif item.value.rematerialise:
            made = item.value.rematerialise(item.live_range)
        else:
            made = [isa.reload(item.live_range, slots[item.value])]
        for instruction in made:
            instruction.origin = item.origin
        return made

    for block, items in code.items():
        block.instructions = [instruction for item in items for instruction in expand(item)]


def rescue_stack_arguments(procedure: Procedure, isa: InstructionSet) -> None:
    """Loads an argument on entry if it is still needed after a result has taken its slot."""
    code = next(block for block in procedure.blocks if not block.successors).instructions
    for position, store in enumerate(code[:]):
        if store.kind == "store" and store.region and store.region.holds_result:
            later = code[code.index(store, position) + 1 :]
            needed = [r for i in later for r in i.registers if r.argument_slot is store.region]
            if needed and (needed[0] is not store.operands[0] or any(needed[0] in i.writes for i in later)):
                needed[0].argument_slot = None
                procedure.blocks[0].instructions.insert(0, isa.reload(needed[0], store.region))
