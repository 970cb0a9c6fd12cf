"""Sorting networks for a fixed number of elements, as lists of comparators."""

from collections.abc import Iterator, Sequence

Comparator = tuple[int, int]  # the smaller element goes to the first place

# Green's 60 comparators, the fewest known for 16 (Knuth, The Art of Computer Programming 3, section 5.3.4).
_CUBE = [(i, i + bit) for bit in (1, 2, 4, 8) for i in range(16) if not i & bit]
_GREEN = [
    *_CUBE,
    *[(5, 10), (6, 9), (3, 12), (13, 14), (7, 11), (1, 2), (4, 8)],
    *[(1, 4), (7, 13), (2, 8), (11, 14), (5, 6), (9, 10), (2, 4), (11, 13), (3, 8), (7, 12)],
    *[(6, 8), (10, 12), (3, 5), (7, 9), (3, 4), (5, 6), (7, 8), (9, 10), (11, 12), (6, 7), (8, 9)],
]


def _merge(places: Sequence[int]) -> Iterator[Comparator]:
    """Yields Batcher's odd-even merge of two sorted halves, whose total length is a power of two."""
    if len(places) == 2:
        yield places[0], places[1]
        return
    yield from _merge(places[::2])
    yield from _merge(places[1::2])
    yield from zip(places[1:-1:2], places[2::2], strict=True)


def _sort(n: int) -> list[Comparator]:
    """Returns a short network for n elements: Batcher's merge sort, or part of Green's network if that is shorter."""
    if n < 2:
        return []
    low, room = n // 2, 1 << (n - n // 2 - 1).bit_length()
    # Places below 0 and from n on count as holding the extreme values, so their comparators can be dropped.
    merge = [(a, b) for a, b in _merge(range(low - room, low + room)) if a >= 0 and b < n]
    choices = [[*_sort(low), *((a + low, b + low) for a, b in _sort(n - low)), *merge]]
    if n <= 16:
        choices.append([(a, b) for a, b in _GREEN if b < n])
    return min(choices, key=len)


def depth_first(comparators: Sequence[Comparator]) -> list[Comparator]:
    """Reorders a network so that it works on a few elements for as long as it can, which keeps them in registers."""
    left, ordered, last_used = list(comparators), list[Comparator](), dict[int, int]()
    while left:
        blocked, ready = set[int](), []
        for comparator in left:
            if blocked.isdisjoint(comparator):
                ready.append(comparator)
            blocked.update(comparator)
        chosen = max(ready, key=lambda comparator: min(last_used.get(place, -1) for place in comparator))
        left.remove(chosen)
        last_used.update(dict.fromkeys(chosen, len(ordered)))
        ordered.append(chosen)
    return ordered


def network(n: int) -> list[Comparator]:
    return depth_first(_sort(n))


def bitonic_levels(n: int, is_mirrored: bool) -> list[Comparator]:
    """Returns a bitonic merge of n elements, a power of two. A mirrored one starts by pairing i with n - 1 - i."""
    distances = [n >> level for level in range(1, n.bit_length())]
    masks = [n - 1 if is_mirrored and distance == n // 2 else distance for distance in distances]
    return depth_first([(i, i ^ mask) for mask in masks for i in range(n) if i < i ^ mask])
