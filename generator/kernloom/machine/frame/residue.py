"""Finds the registers in which an export would leave a secret behind when it returns."""

from __future__ import annotations

from functools import cache

from kernloom.machine.code import CONSTANTS, Instruction, Procedure, Register
from kernloom.machine.target import InstructionSet

Tainted = frozenset[Register]
CLEARING = "clear secrets from registers"  # the comment above that code in the listing


def _after(instruction: Instruction, tainted: Tainted, is_exported: bool) -> Tainted:
    """Follows one instruction. All that is loaded counts as secret, except constants and public arguments."""
    if not tainted.isdisjoint(instruction.reads):
        return tainted.union(instruction.writes)
    if instruction.kind not in ("load", "multiple"):
        return tainted.difference(instruction.writes)
    region = instruction.region
    if region is CONSTANTS or (region and region.kind == "incoming" and is_exported and not region.holds_secret):
        return tainted  # A peephole may still fold this load away, so it does not count as overwriting.
    operands = zip(instruction.form.roles, instruction.operands, strict=True)
    return tainted.union(operand for role, operand in operands if role.writes and not role.reads)


def _tainted_on_return(export: Procedure, isa: InstructionSet) -> Tainted:
    """Runs a forward data-flow analysis on machine registers, which follows each call into its callee."""

    @cache
    def on_return(procedure: Procedure, on_entry: Tainted) -> Tainted:
        starts, pending = {procedure.blocks[0]: on_entry}, [procedure.blocks[0]]
        while pending:
            tainted = starts[block := pending.pop(0)]
            for instruction in block.instructions:
                if callee := instruction.callee:
                    # The callee's epilogue, which does not exist yet, may pass a result through a veneer's register.
                    borrowed = {isa.registers[number] for number in isa.veneer & callee.clobbers}
                    tainted = on_return(callee, tainted - {isa.registers[isa.link]}) | borrowed
                else:
                    tainted = _after(instruction, tainted, procedure.exported)
            if not block.successors:
                at_exit = tainted
            for successor in block.successors:
                if successor not in starts or not tainted <= starts[successor]:
                    starts[successor] = tainted.union(starts.get(successor, ()))
                    if successor not in pending:
                        pending.append(successor)
        return at_exit

    return on_return(export, frozenset(isa.registers[isa.arguments[i]] for i in export.secret_params))


def secret_residue(procedure: Procedure, isa: InstructionSet) -> list[Register]:
    """Returns the registers that an export must clear: those that may hold a secret, and that it does not restore."""
    if not procedure.exported or not any(each.has_secrets for each in procedure.with_callees()):
        return []
    tainted = _tainted_on_return(procedure, isa)
    results = {register for i in procedure.instructions() if i.kind == "return" for register in i.reads}
    scratch = (register for register in isa.registers if register.number not in isa.callee_saved)
    return [register for register in scratch if register in tainted and register not in results]
