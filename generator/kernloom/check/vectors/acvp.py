"""Reads NIST's ACVP JSON: whole, or as a prompt and its expected results."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernloom.base.documents import parse_json
from kernloom.base.errors import KernloomError
from kernloom.base.positions import Keys, json_lines
from kernloom.check.vectors.records import LENGTHS, Field, Record
from kernloom.check.vectors.roles import ANSWERS, INPUT, KEY, KNOWN_ROLES, plain, role_of

_NOT_ONE_CALL = {"MCT": "a Monte Carlo test", "LDT": "a large data test", "CTR": "a test of the counter"}
_DEPTH = 6  # of a test's field: [set]["testGroups"][group]["tests"][test][field]


@dataclass
class Test:
    name: str  # the same in the prompt and in the results
    fields: dict[str, Field]  # with those of its group
    line: int
    obstacle: str

    @property
    def roles(self) -> set[str]:
        return set(map(role_of, self.fields))

    @property
    def is_whole(self) -> bool:
        return bool(self.roles & ANSWERS) and (INPUT in self.roles or {KEY, "testpassed"} <= self.roles)


@dataclass
class VectorSet:
    path: Path
    number: Any  # its vsId
    tests: list[Test]

    @property
    def is_half(self) -> bool:
        """Whether the set has only questions, or only answers."""
        whole = [test.is_whole for test in self.tests if test.roles & KNOWN_ROLES and not test.obstacle]
        return bool(whole) and not any(whole)


def read_set(text: str, path: Path) -> VectorSet:
    """Reads a set that stands alone, or in a list after an object with the version, as the protocol sends it."""
    top, lines = parse_json(text, path), dict(json_lines(text, _DEPTH))

    def objects_in(table: dict[str, Any], at: Keys, key: str) -> list[tuple[Keys, dict[str, Any]]]:
        if not isinstance(items := table.get(key), list) or not all(isinstance(item, dict) for item in items):
            raise KernloomError(f"{path}:{lines.get((*at, key), lines[at])}: expected `{key}`, a list of objects")
        return [((*at, key, index), item) for index, item in enumerate(items)]

    def fields_of(table: dict[str, Any], at: Keys) -> dict[str, Field]:
        return {
            plain(key): Field(key, value if isinstance(value, str) else json.dumps(value), path, lines[*at, key])
            for key, value in table.items()
            if value is not None and not isinstance(value, list | dict)
        }

    def tests_of(group_at: Keys, group: dict[str, Any]) -> Iterator[Test]:
        shared = {n: f for n, f in fields_of(group, group_at).items() if n in LENGTHS or role_of(n) in KNOWN_ROLES}
        kind = _NOT_ONE_CALL.get(str(group.get("testType")).upper())
        for at, test in objects_in(group, group_at, "tests"):
            nested = next((key for key, value in test.items() if value and isinstance(value, list | dict)), None)
            obstacle = f"it is {kind}" if kind else f"its {nested} is not a single value" if nested else ""
            name = f"tcId {test['tcId']}" if "tcId" in test else ""
            yield Test(name, shared | fields_of(test, at), lines[at], obstacle)

    items = [((index,), item) for index, item in enumerate(top)] if isinstance(top, list) else [((), top)]
    if not (sets := [(at, item) for at, item in items if isinstance(item, dict) and "testGroups" in item]):
        raise KernloomError(f"{path}:{lines[()]}: this JSON has no testGroups, as ACVP's has")
    groups = [group for at, each in sets for group in objects_in(each, at, "testGroups")]
    return VectorSet(path, sets[0][1].get("vsId"), [test for group in groups for test in tests_of(*group)])


def joined(one: VectorSet, other: VectorSet) -> VectorSet:
    """Merges a prompt and its results, given in either order."""
    prompt, results = sorted((one, other), key=lambda half: -sum(len(test.fields) for test in half.tests))
    if prompt.number != results.number and None not in (prompt.number, results.number):
        raise KernloomError(f"{results.path} has the vsId {results.number}, but {prompt.path} has {prompt.number}")
    answers, tests = {test.name: test for test in results.tests if test.name}, []
    for test in prompt.tests:
        if not (answer := answers.get(test.name)):
            raise KernloomError(f"{prompt.path}:{test.line}: {results.path} has nothing for {test.name or 'this test'}")
        tests.append(Test(test.name, test.fields | answer.fields, test.line, test.obstacle or answer.obstacle))
    return VectorSet(prompt.path, prompt.number, tests)


def records_of(vectors: VectorSet) -> list[Record]:
    return [Record(vectors.path, t.line, t.name, obstacle=t.obstacle).fill(t.fields.values()) for t in vectors.tests]
