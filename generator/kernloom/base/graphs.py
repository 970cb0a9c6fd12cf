"""Finds what is reachable and what is connected, in a graph of any kind of node."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TypeVar

T = TypeVar("T")


def closure(seeds: Iterable[T], edges: Mapping[T, Iterable[T]]) -> set[T]:
    """Returns the seeds and every node that is reachable from one along `edges`."""
    found = set(seeds)
    pending = list(found)
    while pending:
        for neighbour in edges.get(pending.pop(), ()):
            if neighbour not in found:
                found.add(neighbour)
                pending.append(neighbour)
    return found


class DisjointSets(dict[T, T]):
    """A union-find forest, which maps each member to its parent. A root has no entry, and stands for its whole set."""

    def find(self, member: T) -> T:
        while (parent := self.get(member, member)) != member:
            self[member] = member = self.get(parent, parent)  # which halves the path
        return member

    def join(self, member: T, other: T) -> None:
        """Merges two sets. The root of `other` becomes the root of both."""
        if (root := self.find(member)) != (kept := self.find(other)):
            self[root] = kept
