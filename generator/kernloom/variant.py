"""A request, and the variants that it comes to: a spec with a core and a value for every setting."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from kernloom.cpus import core_of
from kernloom.errors import KernloomError, unknown
from kernloom.ir.nodes import U64, Node, reachable, walk
from kernloom.passes.options import COMPILER_KNOBS, Options
from kernloom.presets import preset_values
from kernloom.settings import DEFAULT_CPU, DEFAULT_PRESET, Choice, Setting
from kernloom.spec.loader import find_spec, load_reference, load_spec
from kernloom.spec.model import Spec
from kernloom.spec.tracer import trace

APIS = ("ebacs",)


@dataclass(frozen=True)
class Request:
    specs: tuple[str, ...]
    output: Path
    cpu: str = DEFAULT_CPU
    preset: str = DEFAULT_PRESET
    settings: Mapping[str, Choice] = field(default_factory=dict)
    prefix: str | None = None
    api: str | None = None
    folder: Path = Path()  # where the path of a user's spec starts


@dataclass
class Variant:
    spec: Spec  # loaded with these settings
    reference: Spec  # loaded with the parameters alone
    locator: str  # a built-in name, or a path from the output folder
    prefix: str
    settings: dict[str, Choice]
    options: Options


def settings_of(spec: Spec, cpu: str) -> dict[str, Setting]:
    """The spec's own settings, and those of the compiler's knobs that can change its code."""
    nodes = [s for function in reachable(trace(spec)) for s in walk(function.body) if isinstance(s, Node)]
    knobs = dict(COMPILER_KNOBS)
    idle = [] if any(node.type == U64 for node in nodes) else ["layout", "conversions"]
    idle += [] if any(node.op == "lookup" for node in nodes) else ["constants"]
    if core_of(cpu) is None:
        idle += ["schedule", "goal", "alignment"]
        knobs["layout"] = replace(knobs["layout"], choices=("native", *knobs["layout"].choices), default="native")
    if taken := set(spec.settings) & set(knobs):
        raise KernloomError(f"{spec.path}: {min(taken)} is a knob of the compiler; give yours another name")
    return spec.settings | {name: knob for name, knob in knobs.items() if name not in idle}


def prefix_of(spec: Spec, given: str | None) -> str:
    prefix = spec.name.replace("-", "_") if given is None else given
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", prefix):
        hint = "" if given is not None else "; choose one with --prefix"
        raise KernloomError(f"the prefix {prefix!r} is not a C name (a letter, then letters, digits or _){hint}")
    return prefix


def check_api(spec: Spec, api: str | None) -> None:
    if api is not None and api not in APIS:
        raise unknown("API", api, APIS)
    if api and not spec.ebacs_aead:
        raise KernloomError(f"{spec.name} has no eBACS interface")


def _variant(request: Request, name: str, known: dict[str, Setting]) -> Variant:
    path = find_spec(name, request.folder)
    reference = load_reference(path, request.settings)
    settings = settings_of(reference, request.cpu)
    known |= settings
    values = {n: setting.default for n, setting in settings.items()}
    values |= preset_values(reference, request.preset, request.cpu, settings)
    values |= {n: settings[n].parse(value) for n, value in request.settings.items() if n in settings}
    check_api(reference, request.api)
    options = Options(**{n: str(value) for n, value in values.items() if n in COMPILER_KNOBS})
    if name.endswith(".py"):
        name = Path(os.path.relpath(path.resolve(), request.output.resolve())).as_posix()
    return Variant(load_spec(path, values), reference, name, prefix_of(reference, request.prefix), values, options)


def resolve(request: Request) -> list[Variant]:
    """A setting applies to each of the specs that has it."""
    core_of(request.cpu)
    if not request.specs:
        raise KernloomError("name at least one spec")
    if len(request.specs) > 1 and (request.prefix or request.api):
        raise KernloomError("--prefix and --api fit one spec only; generate each spec into a folder of its own")
    known: dict[str, Setting] = {}
    variants = [_variant(request, name, known) for name in dict.fromkeys(request.specs)]
    for name in request.settings:
        if name not in known:
            raise unknown("setting", name, known)
    if len({variant.prefix.lower() for variant in variants}) < len(variants):
        raise KernloomError("two of the specs have the same name, so their files would collide")
    return variants
