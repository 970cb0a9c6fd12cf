"""Proves every function of an implementation for all its arguments, and its streams for all sequences of calls."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from kernloom.proof.induction.arithmetic import Arithmetic
from kernloom.proof.induction.code_side import CodeFunction, CodeRun
from kernloom.proof.induction.contexts import ContextInvariant, WordAt
from kernloom.proof.induction.contract import Call, Recorded, Variant, variants_of
from kernloom.proof.induction.meeting import Comparison
from kernloom.proof.induction.product import Product, Stuck
from kernloom.proof.induction.reading import Symbols
from kernloom.proof.induction.regions import Region
from kernloom.proof.induction.spec_side import SpecFunction, SpecRun
from kernloom.proof.lemmas import Lemmas
from kernloom.proof.strict_harness import StrictHarness
from kernloom.spec.arguments import Context, Creates, Wipes
from kernloom.symbolic.calls import static_areas
from kernloom.symbolic.memory import Memory, word_of
from kernloom.symbolic.terms import Terms


@dataclass(eq=False)
class Unproved(Exception):
    call: Call
    stuck: Stuck


def _words(terms: Terms, region: Region) -> WordAt:
    return lambda at: word_of(terms, region.word_cells(at))


class Induction:
    def __init__(self, harness: StrictHarness, lemmas: Lemmas, progress: Callable[[str, int, int], None]) -> None:
        self._harness, self._lemmas, self._progress, self._own = harness, lemmas, progress, harness.implementation
        self._functions = [Recorded.of(self._own.compiled.exports[export.name]) for export in self._own.exports]
        self._invariants = {name: self._first_invariant(each) for name, each in self._own.compiled.contexts.items()}
        self.executed: set[int] = set()
        self.loops: dict[str, int] = {}  # the number of invariants of each function that has been proved

    def _first_invariant(self, context: Context) -> ContextInvariant:
        public = {at for each in self._functions for name, at in each.revealed_words() if name == context.name}
        marks = {each.export.mark for each in self._functions}
        limits = {limit for each in self._functions for limit in each.program.thresholds_in(None)}
        size = self._own.context_sizes.get(context.name, context.size)
        invariant = ContextInvariant(context, size, public, marks, limits)
        for contents in self._harness.seen_contexts[context.name] if public else ():
            invariant.expect(contents)
        return invariant

    def _check_return(
        self, call: Call, recorded: Recorded, spec: SpecRun, code: CodeRun, same: Comparison
    ) -> str | None:
        export, terms, registers, result = call.export, code.terms, code.named_registers(), recorded.program.result
        for name, value in call.preserved.items():
            if not same.are_equal(registers[name], value):
                return f"it may not preserve {name}"
        if result is not None:
            size, wanted = export.returns.size if export.returns else 0, spec.value(result)
            for part, got in enumerate(code.results(size)):
                if not same.are_equal(got, terms.field(wanted, code.bits * part, code.bits)):
                    return "its result may differ" if export.returns else "its status may differ"
        if buffer := same.differing_buffer():
            return f"{buffer} may differ"
        for name, (kind, invariant) in call.contexts.items():
            if kind.is_written:
                differing = set(same.differing_words(name))
                if differing and (differing & invariant.public or isinstance(kind, Wipes)):
                    return f"{name} may differ at byte {min(differing)}"
                sides = same.flat_spec(name), code.regions[name].flattened(code.path)
                invariant.admit(
                    code.path, call.on_entry.get(name), (_words(terms, sides[0]), _words(terms, sides[1])), differing
                )
        return None

    def _prove_variant(self, symbols: Symbols, recorded: Recorded, variant: Variant) -> int:
        harness, export = self._harness, recorded.export
        call = Call(symbols, harness.code.family, recorded, variant, self._invariants)
        constants = Memory(symbols.terms, harness.code.family.bits, int)
        constants.areas = static_areas(harness.image)
        entry = call.entry(harness.image.symbols[self._own.interface.symbol(export)] & ~1)
        spec = SpecFunction(recorded.program, call.pointers, call.overlaps)
        code = CodeFunction(harness.code, constants, call.bases, call.overlaps, self._own.is_strict, self.executed)
        product = Product(symbols, self._lemmas, call, spec, code, partial(self._check_return, call, recorded))
        try:
            product.prove(entry)
        except Stuck as stuck:
            raise Unproved(call, stuck) from None
        if call.overlaps.matter:
            self._prove_variant(symbols, recorded, variant._replace(in_place=True))
        return len(product.invariants)

    def _assumptions(self, recorded: Recorded) -> list[object]:
        contexts = (kind.context for kind in recorded.export.contexts.values() if not isinstance(kind, Creates))
        return [self._invariants[context.name].version(recorded.export.mark) for context in contexts]

    def prove(self) -> None:
        """Raises Unproved unless all functions are right. One is proved again if a bound that it assumed has grown."""
        assumed: dict[str, list[object]] = {}
        while stale := [each for each in self._functions if assumed.get(each.export.name) != self._assumptions(each)]:
            recorded = stale[0]
            name, symbols = recorded.export.name, Symbols(Arithmetic(self._lemmas.deadline))
            self._progress(f"proving {name} for every length", len(self._functions) - len(stale), len(self._functions))
            assumed[name] = self._assumptions(recorded)
            self.loops[name] = max(
                self._prove_variant(symbols, recorded, each) for each in variants_of(recorded.export)
            )
