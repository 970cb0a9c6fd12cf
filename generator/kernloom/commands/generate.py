"""Compiles kernels, checks them, and only then writes them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from kernloom.base.settings import DEFAULT_PRESET, Choice
from kernloom.base.version import __version__
from kernloom.generation.output.folder import Update, apply_updates, differences, locked, refuse_losses
from kernloom.generation.output.manifest import read_manifest
from kernloom.generation.output.render import Rendered, render
from kernloom.generation.project import blaming_the_kernel, find_project, read_project
from kernloom.generation.variant import Request
from kernloom.machine.backend.variant import Compared


@dataclass
class Generated:
    output: str
    files: list[str]
    changed: list[str]  # written or removed
    verified: bool
    costs: dict[str, str]  # for each prefix, the sentence at the head of its assembly
    compared: dict[str, Compared]  # for each prefix whose preset no file gave


@dataclass
class Stale:
    output: str
    files: list[str]
    reason: str


def _generate(all_rendered: list[Rendered], verify: bool, force: bool, toolchain: str | None) -> list[Generated]:
    def plan_updates() -> list[Update]:
        updates = [differences(rendered.request.output, rendered.files) for rendered in all_rendered]
        for update in updates:
            refuse_losses(update, force)
        return updates

    folders = [rendered.request.output for rendered in all_rendered]
    with locked(folders, force):
        plan_updates()  # This refuses early. A file may still change while the check runs.
    if verify:
        from kernloom.check.verifier import check_rendered  # This is late because `--check` runs nothing.

        for rendered in all_rendered:
            check_rendered(rendered, toolchain)
    with locked(folders, force):
        apply_updates(updates := plan_updates())
    return [
        Generated(
            str(update.folder),
            sorted(rendered.files),
            sorted(update.names),
            verify,
            rendered.costs,
            {variant.prefix: variant.compared for variant in rendered.variants if variant.compared},
        )
        for rendered, update in zip(all_rendered, updates, strict=True)
    ]


def generate(
    specs: str | Path | Sequence[str | Path],
    output: str | Path,
    *,
    cpu: str | None = None,
    board: str | Path | None = None,
    preset: str = DEFAULT_PRESET,
    settings: Mapping[str, Choice] | None = None,
    prefix: str | None = None,
    api: str | None = None,
    packages: str | Sequence[str] = (),
    schedule: str | Path | None = None,
    verify: bool = True,
    force: bool = False,
    toolchain: str | None = None,
) -> Generated:
    """Compiles specs into a folder. Each spec is a built-in name or the path of a .py file."""
    names = (str(specs),) if isinstance(specs, str | Path) else tuple(map(str, specs))
    board, schedule = (None if path is None else str(path) for path in (board, schedule))
    packages = (packages,) if isinstance(packages, str) else tuple(packages)
    request = Request(names, Path(output), cpu, preset, settings or {}, prefix, api, Path(), board, schedule, packages)
    return _generate([render(request)], verify, force, toolchain)[0]


def _render_project(project: str | Path | None) -> list[Rendered]:
    path, all_rendered = find_project() if project is None else Path(project), []
    for index, request in enumerate(read_project(path)):
        with blaming_the_kernel(path, index):
            all_rendered.append(render(request))
    return all_rendered


def generate_project(
    project: str | Path | None = None, *, verify: bool = True, force: bool = False, toolchain: str | None = None
) -> list[Generated]:
    """Writes every kernel of a kernloom.toml, or none of them. The default is the nearest one, here or further up."""
    return _generate(_render_project(project), verify, force, toolchain)


def check_project(project: str | Path | None = None) -> list[Stale]:
    """Lists the folders that `generate_project` would change, and writes nothing."""
    stale = []
    for rendered in _render_project(project):
        update = differences(rendered.request.output, rendered.files)
        manifest = read_manifest(update.folder)
        if not manifest:
            reason = "it has not been generated"
        elif manifest.version != __version__:
            reason = f"Kernloom {manifest.version} made it, and this is {__version__}"
        else:
            reason = f"these differ: {', '.join(sorted(update.names))}"
        if update.names:
            stale.append(Stale(str(update.folder), sorted(update.names), reason))
    return stale
