"""Models cycles on a board: the core's own timing, delayed wherever code or data has to wait for flash.

docs/boards.md lists the rules, and compares them with figures from silicon.
"""

from __future__ import annotations

from collections import OrderedDict, deque
from collections.abc import Sequence
from itertools import pairwise

from kernloom.generation.board import Board, FlashInterface
from kernloom.machine.memory_map import RAM
from kernloom.machine.target import Issued, Pipeline

_FETCH_TO_EXECUTE = 2  # cycles from asking for a word until it can execute, which is also what a branch costs
_BETWEEN_CALLS = 100  # cycles, enough for the flash to come to rest
_DIRECT_BRANCHES = ("b", "bl", "cbz", "cbnz")
_CALLER = RAM - 0x100  # somewhere else in flash
_SYSTEM_BUS_FETCH = 2  # cycles for each word of code in RAM


class _Cache:
    """A fully associative cache that evicts the least recently used line."""

    def __init__(self, lines: int) -> None:
        self._capacity, self.lines = lines, OrderedDict[int, None]()

    def use(self, line: int) -> None:
        self.lines[line] = None
        self.lines.move_to_end(line)
        if len(self.lines) > self._capacity:
            self.lines.popitem(last=False)


class _Flash:
    """A flash memory that reads one line at a time, and prefetches the next line of code."""

    def __init__(self, interface: FlashInterface) -> None:
        self._interface = interface
        self._code, self._data = _Cache(interface.instruction_cache_lines), _Cache(interface.data_cache_lines)
        self._free_at = 0
        self._buffers: dict[int, int] = {}  # the current line and the next, with the time at which each is there

    def _read(self, time: int) -> int:
        arrival = max(time, self._free_at) + self._interface.wait_states
        self._free_at = arrival + 1
        return arrival

    def fetch(self, address: int, time: int) -> int:
        line, offset = divmod(address, self._interface.line_bytes)
        if line in self._buffers or line not in self._code.lines:
            if line not in self._buffers:
                self._buffers = {line: self._read(time)}
            time = max(time, self._buffers[line])
            is_due = offset >= self._interface.prefetch_from_byte
            if is_due and line + 1 not in self._buffers and line + 1 not in self._code.lines:
                self._buffers = {line: time, line + 1: self._read(time)}
        self._code.use(line)
        return time

    def load(self, address: int, time: int) -> int:
        line = address // self._interface.line_bytes
        arrival = time if line in self._data.lines else self._read(time)
        self._data.use(line)
        return arrival


class _Core:
    """A core that fetches words into a queue. The flash's caches stay warm from one call to the next."""

    def __init__(self, interface: FlashInterface, queue: int) -> None:
        self._flash, self._queue = _Flash(interface), queue
        self._now = 0  # when the next instruction could start
        self._last_start, self._decoded_at = 0, 0  # of the latest instruction
        self._next_word, self._can_fetch_at = 0, 0
        self._held_until = 0  # no fetch starts while an instruction holds the pipeline, until its last cycle
        self._wanted: deque[tuple[int, int]] = deque()  # words that there is room for, and since when
        self._ready: dict[int, int] = {}  # when each word fetched since the last jump can execute

    def _next_fetch_at(self) -> int:
        return max(self._wanted[0][1], self._can_fetch_at, self._held_until)

    def _fetch(self) -> None:
        start, (address, _) = self._next_fetch_at(), self._wanted.popleft()
        arrival = self._flash.fetch(address, start) if address < RAM else start + _SYSTEM_BUS_FETCH - 1
        self._ready[address], self._can_fetch_at = arrival + _FETCH_TO_EXECUTE, arrival + 1

    def _want(self, end: int, time: int) -> None:
        while self._next_word < end + self._queue:
            self._wanted.append((self._next_word, time))
            self._next_word += 4

    def _ready_at(self, word: int) -> int:
        while word not in self._ready:
            self._fetch()
        return self._ready[word]

    def _jump(self, address: int, is_known_early: bool) -> None:
        """A direct branch asks for its target as soon as it is decoded, while the instruction before it runs."""
        self._ready.clear()
        self._held_until = 0
        self._wanted.clear()
        self._next_word = address & ~3
        self._want(address, min(self._now, self._decoded_at + 1) if is_known_early else self._now)
        self._now += _FETCH_TO_EXECUTE

    def _execute(self, issued: Issued, fetches_on: bool) -> None:
        end = issued.address + issued.size
        ready = self._ready_at(end - 1 & ~3)
        start = max(self._now, ready)
        self._decoded_at, self._last_start = max(self._last_start, ready - 1), start
        while not issued.jumps and self._wanted and self._next_fetch_at() < start:
            self._fetch()
        for address in issued.accesses:
            if address < RAM:
                start = self._flash.load(address, start)
            elif issued.address >= RAM:  # data goes first on the bus that it shares with this code
                self._can_fetch_at = max(self._can_fetch_at, start) + 1
        self._now = start + issued.cycles
        if issued.cycles > 1:
            self._held_until = self._now - 1
        if fetches_on:
            self._want(end, self._now)

    def call(self, timeline: Sequence[Issued]) -> list[int]:
        """Returns the cycle at which each instruction ends. The last includes the fetch at the return address."""
        self._jump(timeline[0].address, False)
        begin, ends = self._now, []
        branches_early = [issued.jumps and issued.mnemonic in _DIRECT_BRANCHES for issued in timeline]
        for position, issued in enumerate(timeline):
            following = timeline[position + 1].address if position + 1 < len(timeline) else _CALLER
            self._execute(issued, not (issued.jumps or branches_early[position + 1]))
            if issued.jumps:
                self._jump(following, branches_early[position])
            ends.append(self._now - begin)
        ends[-1] = max(self._now, self._ready_at(_CALLER)) - begin
        self._now += _BETWEEN_CALLS
        return ends


class _CoreWithoutQueue:
    """A core that stalls for as long as the flash takes."""

    def __init__(self, interface: FlashInterface, pipeline: Pipeline) -> None:
        self._flash, self._pipeline, self._now = _Flash(interface), pipeline, 0

    def call(self, timeline: Sequence[Issued]) -> list[int]:
        begin, ends = self._now, []
        for issued in timeline:
            if issued.address < RAM:
                self._now = self._flash.fetch(issued.address + issued.size - 1, self._now)
            for address in (address for address in issued.accesses if address < RAM):
                self._now = self._flash.load(address, self._now)
            self._now += self._pipeline.cycles_of(issued)
            ends.append(self._now - begin)
        self._now += _BETWEEN_CALLS
        return ends


def cycles_of_each(timeline: Sequence[Issued], pipeline: Pipeline, flash: FlashInterface | None) -> list[int]:
    """Returns each instruction's cycles, with warm caches. Without wait states, the core's own timing holds."""
    if flash is None or not flash.wait_states:
        return [pipeline.cycles_of(issued) for issued in timeline]
    core = _Core(flash, pipeline.fetch_queue) if pipeline.fetch_queue else _CoreWithoutQueue(flash, pipeline)
    core.call(timeline)
    return [end - start for start, end in pairwise([0, *core.call(timeline)])]


def cycles_on(board: Board, timeline: Sequence[Issued]) -> int:
    return sum(cycles_of_each(timeline, board.core.pipeline, board.flash_interface))
