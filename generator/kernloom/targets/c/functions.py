"""Prints the statements of one function as C."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from kernloom.ir.nodes import Block, Branch, Call, Count, Function, Loop, Node, Statement, operands_of, walk
from kernloom.targets.c.expressions import Expressions, Needs, bare, c_type, declaration, literal
from kernloom.targets.c.names import Names
from kernloom.targets.c.passing import Convention
from kernloom.text import comment_text

_LONGEST_EXPRESSION = 64


class FunctionPrinter:
    def __init__(self, function: Function, needs: Needs, conventions: dict[Function, Convention]) -> None:
        self._function, self._conventions = function, conventions
        self._names, self._texts = Names(), dict[Node, str]()
        self._expressions = Expressions(needs, self._text)
        operands = [operand for statement in walk(function.body) for operand in operands_of(statement)]
        self._uses = Counter([*operands, *function.body.yields])
        self._lines: list[str] = []
        self._depth, self._loop_depth, self._step = 1, 0, ""

    def _emit(self, line: str) -> None:
        self._lines.append("    " * self._depth + line)

    @contextmanager
    def _braces(self, opening: str) -> Iterator[None]:
        self._emit(f"{opening} {{".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self._emit("}")

    def _text(self, node: Node) -> str:
        return literal(node.type, node.attr) if node.op == "const" else self._texts[node]

    def _declare(self, node: Node, value: str | None = None) -> None:
        name = self._texts[node] = self._names.fresh(node.name)
        self._emit(declaration(node.type, name) + ("" if value is None else f" = {bare(value)}") + ";")

    def _assign(self, variables: Sequence[Node], values: Sequence[Node]) -> None:
        """All at once: a value that is itself one of the variables is copied first."""
        pairs = [(v, self._text(x)) for v, x in zip(variables, values, strict=True) if v is not x]
        overwritten = {self._text(variable) for variable, _ in pairs}
        for position, (variable, text) in enumerate(pairs):
            if text in overwritten:
                copy = self._names.fresh("")
                self._emit(f"{declaration(variable.type, copy)} = {text};")
                pairs[position] = variable, copy
        for variable, text in pairs:
            self._emit(f"{self._text(variable)} = {bare(text)};")

    def _block(self, block: Block, condition: Node | None = None) -> None:
        # A value is written into its user only within one block, where no variable changes in between.
        nearby = {arg for s in block.statements if isinstance(s, Node | Call) for arg in s.args}
        nearby |= {s.condition for s in block.statements if isinstance(s, Branch)} | {condition}  # type: ignore[arg-type]
        for statement in block.statements:
            if statement.origin.step not in ("", self._step):
                self._step = statement.origin.step
                self._emit(f"/* {comment_text(self._step)} */")
            self._statement(statement, nearby)

    def _statement(self, statement: Statement, nearby: set[Node]) -> None:
        match statement:
            case Node(op="store"):
                # Otherwise a compiler may turn the loop into memset or memcpy, and need a C library.
                is_plain_copy = statement.args[1].op in ("const", "load") and self._loop_depth > 0
                self._emit(self._expressions.store(statement, is_plain_copy) + ";")
            case Node():
                text = self._expressions.of(statement)
                is_passing = self._uses[statement] == 1 and not statement.name and statement.op != "load"
                if statement in nearby and is_passing and len(text) <= _LONGEST_EXPRESSION:
                    self._texts[statement] = text
                else:
                    self._declare(statement, text)
            case Branch():
                self._branch(statement)
            case Call():
                self._call(statement)
            case Loop() | Count():
                for variable, value in zip(statement.carried, statement.initial, strict=True):
                    self._declare(variable, self._text(value))
                self._loop_depth += 1
                self._loop(statement) if isinstance(statement, Loop) else self._count(statement)
                self._loop_depth -= 1

    def _branch(self, branch: Branch) -> None:
        test, arms = self._text(branch.condition), [branch.then, branch.otherwise]
        if not branch.then.statements:
            test, arms = f"!{test}", arms[::-1]
        has_else = bool(arms[1].statements)
        for result, default in zip(branch.results, arms[1].yields, strict=True):
            self._declare(result, None if has_else else self._text(default))
        for opening, arm in zip([f"if ({bare(test)})", "else"], arms[: 1 + has_else], strict=False):
            with self._braces(opening):
                self._block(arm)
                self._assign(branch.results, arm.yields)

    def _loop(self, loop: Loop) -> None:
        start = len(self._lines)
        with self._braces("for (;;)"):
            self._block(loop.head, loop.condition)
            test = self._text(loop.condition)
            if all(line.lstrip().startswith("/*") for line in self._lines[start + 1 :]):
                self._lines[start:] = [self._lines[start].replace("for (;;)", f"while ({bare(test)})")]
            else:
                self._emit(f"if (!{test}) break;")
            self._block(loop.tail)
            self._assign(loop.carried, loop.tail.yields)
        self._texts.update(zip(loop.results, map(self._text, loop.head.yields), strict=True))

    def _count(self, loop: Count) -> None:
        index = self._texts[loop.index] = self._names.fresh(loop.index.name or "i")
        start, stop = bare(self._text(loop.start)), self._text(loop.stop)
        advance = f"{index}++" if loop.step == 1 else f"{index} += {loop.step}"
        with self._braces(f"for (size_t {index} = {start}; {index} < {stop}; {advance})"):
            self._block(loop.body)
            self._assign(loop.carried, loop.body.yields)
        self._texts.update(zip(loop.results, map(self._text, loop.carried), strict=True))

    def _call(self, call: Call) -> None:
        convention = self._conventions[call.callee]
        args = [bare(self._text(arg)) for i, arg in enumerate(call.args) if i not in convention.array_params]
        if convention.array_size:
            array = self._names.fresh("words")
            self._emit(f"{c_type(convention.array_type)} {array}[{convention.array_size}];")
            for slot, position in enumerate(convention.array_params):
                self._emit(f"{array}[{slot}] = {bare(self._text(call.args[position]))};")
            args.append(array)
        for position in convention.pointer_results:
            self._declare(call.results[position])
            args.append("&" + self._text(call.results[position]))
        text = f"{convention.name}({', '.join(args)})"
        if convention.returns and self._uses[call.results[0]]:
            self._declare(call.results[0], text)
        else:
            self._emit(f"{'(void)' if convention.returns else ''}{text};")
        for slot, position in enumerate(convention.array_results):
            if self._uses[call.results[position]]:
                self._declare(call.results[position], f"{array}[{slot}]")

    def _body(self) -> None:
        for node in self._uses:
            if node.op == "scratch":
                self._texts[node] = self._names.fresh("scratch")
                self._emit(f"uint8_t {self._texts[node]}[{node.attr.size}];")
        self._block(self._function.body)

    def export(self, arguments: Sequence[tuple[str, str]]) -> list[str]:
        """The body's lines. `arguments` are the prototype's, each with its C type."""
        names = [self._names.fresh(name) for name, _ in arguments]
        for param, name, (_, declared) in zip(self._function.params, names, arguments, strict=True):
            self._texts[param] = name
            if not self._uses[param]:
                self._emit(f"(void){name};")
            elif declared != c_type(param.type):
                param.name = f"{name}_{'bytes' if param.type.is_pointer else 'word'}"
                self._declare(param, f"({c_type(param.type)}){name}")
        self._body()
        for status in self._function.body.yields:
            self._emit(f"return (int)(int32_t){self._text(status)};")
        return self._lines

    def routine(self) -> tuple[str, list[str]]:
        """The head, and the body's lines."""
        function, convention = self._function, self._conventions[self._function]
        results, params = function.body.yields, []
        for position, param in enumerate(function.params):
            if position not in convention.array_params:
                self._texts[param] = self._names.fresh(param.name)
                params.append(declaration(param.type, self._texts[param]))
        array = self._names.fresh("words")
        if convention.array_size:
            params.append(f"{c_type(convention.array_type)} {array}[{convention.array_size}]")
        places = {position: f"{array}[{slot}]" for slot, position in enumerate(convention.array_results)}
        for position in convention.pointer_results:
            places[position] = "*" + self._names.fresh(f"new_{results[position].name}")
            params.append(declaration(results[position].type, places[position]))
        for slot, position in enumerate(convention.array_params):
            self._declare(function.params[position], f"{array}[{slot}]")
        self._body()
        for position, place in places.items():
            self._emit(f"{place} = {bare(self._text(results[position]))};")
        if convention.returns:
            self._emit(f"return {bare(self._text(results[0]))};")
        name = declaration(results[0].type, convention.name) if convention.returns else f"void {convention.name}"
        return f"static {name}({', '.join(params) or 'void'})", self._lines
