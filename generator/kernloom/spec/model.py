"""A loaded spec: everything that the commands know about an algorithm."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from traceback import walk_tb
from typing import Any

from kernloom.errors import KernloomError, SourceError, is_user_frame
from kernloom.settings import Choice, Setting
from kernloom.spec.arguments import Argument, Buffer, Tag

Values = dict[str, bytes | int]


@dataclass(eq=False)
class Export:
    function: Callable[..., Any]
    arguments: dict[str, Argument]
    returns_status: bool
    inverse_of: Export | None
    vector_fields: dict[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def where(self) -> tuple[str, int]:
        return self.function.__code__.co_filename, self.function.__code__.co_firstlineno

    @property
    def buffers(self) -> dict[str, Buffer]:
        return {name: kind for name, kind in self.arguments.items() if isinstance(kind, Buffer)}

    @property
    def numbers(self) -> list[str]:
        return [name for name, kind in self.arguments.items() if not isinstance(kind, Buffer)]

    @property
    def inputs(self) -> list[str]:
        return [name for name, kind in self.arguments.items() if not isinstance(kind, Buffer) or kind.is_read]

    @property
    def outputs(self) -> list[str]:
        return [name for name, kind in self.buffers.items() if kind.is_written]

    @property
    def tag(self) -> str | None:
        return next((name for name, kind in self.arguments.items() if isinstance(kind, Tag)), None)


@dataclass
class Case:
    """One call, and what it must give: the bytes of each buffer that it writes, and its status."""

    export: Export
    inputs: Values
    outputs: dict[str, bytes] = field(default_factory=dict)
    status: int | None = None
    source: str = ""

    @property
    def numbers(self) -> dict[str, int]:
        return {name: value for name, value in self.inputs.items() if isinstance(value, int)}


@dataclass
class Benchmark:
    export: Export
    numbers: dict[str, int]


@dataclass
class Spec:
    name: str
    path: Path
    chosen: Mapping[str, Choice]
    takes_knobs: bool
    description: str = ""
    sources: list[Path] = field(default_factory=list)  # the file, and the parts that it imports
    settings: dict[str, Setting] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    exports: dict[str, Export] = field(default_factory=dict)
    known_answers: list[Case] = field(default_factory=list)
    benchmarks: list[Benchmark] = field(default_factory=list)
    ebacs_aead: tuple[Export, Export] | None = None

    @property
    def title(self) -> str:
        return self.description.partition("\n")[0].rstrip(".") or self.name


@contextmanager
def blaming_the_spec() -> Iterator[None]:
    """Turn a Python error in a user's code into one message with their line."""
    try:
        yield
    except KernloomError:
        raise
    except SyntaxError as error:
        raise SourceError(error.msg, (error.filename or "<spec>", error.lineno or 1)) from error
    except (Exception, SystemExit) as error:
        frames = walk_tb(error.__traceback__)
        places = [(frame.f_code.co_filename, line) for frame, line in frames if is_user_frame(frame)]
        if not places:
            raise
        raise SourceError(f"{type(error).__name__}: {error}", places[-1]) from error
