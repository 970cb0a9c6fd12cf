"""Prints the IR as text. Two programs with the same text compile to the same instructions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from kernloom.ir.nodes import Access, Block, Branch, Call, Count, Function, Loop, Node, Part, Statement, reachable


def _mnemonic(node: Node) -> str:
    match node.attr:
        case Access(size, order, is_aligned, is_signed):
            alignment, sign = ".aligned" if is_aligned else "", ".signed" if is_signed else ""
            return f"{node.op}.{8 * size}.{order}{alignment}{sign}"
        case Part(whole, number):
            return f"part.{node.type.bits} {number} of {whole}"
    if node.op == "lookup":
        return f"lookup {node.attr}"
    return f"{node.op}.{node.type.bits}" + (".signed" if node.attr is True else "")


def _cells(node: Node) -> str:
    return f" in cells of {node.type.cell_bits}:" if node.type.kind == "row" else ""


class _Printer:
    """Prints one function, numbering its values in order of first appearance."""

    def __init__(self, functions: dict[Function, str]) -> None:
        self._functions, self._names = functions, dict[Node, str]()

    def name(self, node: Node) -> str:
        if node.op == "const":
            return str(node.attr) if node.attr <= 64 else hex(node.attr)
        if node.op == "table":
            return str(node.attr)
        name = f"scratch[{node.attr.size}]" if node.op == "scratch" else node.name
        return self._names.setdefault(node, f"{name}%{len(self._names)}")

    def join(self, nodes: Sequence[Node]) -> str:
        return ", ".join(map(self.name, nodes))

    def _assigned(self, results: Sequence[Node]) -> str:
        return f"{self.join(results)} = " if results else ""

    def _carrying(self, loop: Loop | Count) -> str:
        return f" with {self.join(loop.carried)} from {self.join(loop.initial)}" if loop.carried else ""

    def _statement(self, s: Statement) -> Iterator[str]:
        match s:
            case Node():
                yield f"{self._assigned([] if s.op == 'store' else [s])}{_mnemonic(s)}{_cells(s)} {self.join(s.args)}"
            case Call():
                yield f"{self._assigned(s.results)}{self._functions[s.callee]}({self.join(s.args)})"
            case Branch():
                yield f"if {self.name(s.condition)}:"
                yield from self.block(s.then, "give")
                if s.otherwise.statements or s.otherwise.yields:
                    yield from ("else:", *self.block(s.otherwise, "give"))
            case Loop():
                yield f"loop{self._carrying(s)}:"
                yield from self.block(s.head, "if it ends, give")
                yield from (f"while {self.name(s.condition)}:", *self.block(s.tail, "next"))
            case Count():
                factors = {"step": s.step, "unroll": s.unroll, "interleave": s.interleave}
                bounds = self.join([s.start, s.stop]) + "".join(f", {k}={n}" for k, n in factors.items() if n != 1)
                yield f"for {self.name(s.index)} in count({bounds}){self._carrying(s)}:"
                yield from self.block(s.body, "next")
        if isinstance(s, Branch | Loop | Count) and s.results:
            yield f"giving {self.join(s.results)}"

    def block(self, block: Block, ending: str) -> Iterator[str]:
        step = ""
        for statement in block.statements:
            if statement.origin.step != step:
                step = statement.origin.step
                yield f"  # {step or '(no step)'}"
            yield from ("  " + line for line in self._statement(statement))
        if block.yields:
            yield f"  {ending} {self.join(block.yields)}"


def function_texts(exports: list[Function]) -> dict[Function, str]:
    texts, names = dict[Function, str](), dict[Function, str]()
    for function in reachable(exports):
        printer, is_taken = _Printer(names), function.name in names.values()
        names[function] = f"{function.name}.{len(names)}" if is_taken else function.name
        note = ", which has a stand-in" if function.stand_in else ""
        head = f"{names[function]}({printer.join(function.params)}){note}:"
        texts[function] = "\n".join([head, *printer.block(function.body, "return")])
    return texts


def show(exports: list[Function]) -> str:
    return "\n".join(function_texts(exports).values())
