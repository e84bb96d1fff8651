"""What is free on each node over time, indexed so that a search skips what cannot hold it."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable, Iterator
from heapq import heappop, heappush
from operator import add, ge, sub

from .values import FOREVER, Machine, Share

# A longest span in which a share is free: (opens, GPUs free then, closes, node). In this order the
# earliest comes first, and of those the fullest node, which keeps whole nodes for large requests.
Opening = tuple[int, int, int, int]


class Timeline:
    """One node: `free[i]` holds from `times[i]` to `times[i + 1]`."""

    def __init__(self, node: int, machine: Machine, now: int) -> None:
        holders = 1 if machine.exclusive else machine.gpus
        self.node = node
        self.times = [now, FOREVER]
        self.free: list[tuple[int, ...]] = [
            (machine.gpus, machine.cpus, machine.ram_gb, machine.storage_gb, holders)
        ]

    def change(self, share: Share, start: int, end: int, take: bool) -> None:
        start, end = max(start, self.times[0]), min(end, FOREVER)
        if start >= end:
            return
        first, last = self._split(start), self._split(end)
        for i in range(first, last):
            self.free[i] = tuple(map(sub if take else add, self.free[i], share))
        for i in (last, first):
            if 0 < i < len(self.free) and self.free[i] == self.free[i - 1]:
                del self.times[i], self.free[i]

    def _split(self, moment: int) -> int:
        i = bisect_left(self.times, moment)
        if self.times[i] != moment:
            self.times.insert(i, moment)
            self.free.insert(i, self.free[i - 1])
        return i

    def openings(self, need: tuple[int, ...], start: int = 0, end: int = FOREVER) -> list[Opening]:
        """Where `need`, a share or the first of its fields, is free between two breakpoints."""
        found: list[Opening] = []
        times, free, gpus = self.times, self.free, need[0]
        opened = None
        for i in range(max(bisect_right(times, start) - 1, 0), bisect_left(times, end)):
            if free[i][0] >= gpus and (len(need) == 1 or all(map(ge, free[i], need))):
                if opened is None:
                    opened = i
            elif opened is not None:
                found.append((times[opened], free[opened][0], times[i], self.node))
                opened = None
        if opened is not None:
            found.append((times[opened], free[opened][0], end, self.node))
        return found


class Index:
    """Every opening for one number of GPUs on interchangeable nodes, sorted."""

    def __init__(self, gpus: int, timelines: Iterable[Timeline]) -> None:
        self.need = (gpus,)
        self.stale = set(timelines)
        self._by_node: dict[int, list[Opening]] = {}
        self._sorted: list[Opening] = []

    def current(self) -> list[Opening]:
        for timeline in self.stale:
            old, new = self._by_node.get(timeline.node, []), timeline.openings(self.need)
            if old != new:
                for opening in set(old).difference(new):
                    del self._sorted[bisect_left(self._sorted, opening)]
                for opening in set(new).difference(old):
                    insort(self._sorted, opening)
                self._by_node[timeline.node] = new
        self.stale.clear()
        return self._sorted


class Board:
    def __init__(self, nodes: dict[int, Machine], now: int) -> None:
        self.machines = nodes
        self.timelines = {node: Timeline(node, machine, now) for node, machine in nodes.items()}
        self.pools: dict[Machine, list[Timeline]] = {}
        for node, machine in sorted(nodes.items()):
            self.pools.setdefault(machine, []).append(self.timelines[node])
        self._indexes: dict[Machine, dict[int, Index]] = {machine: {} for machine in self.pools}

    def change(self, node: int, share: Share, start: int, end: int, take: bool = True) -> None:
        timeline = self.timelines[node]
        timeline.change(share, start, end, take)
        for index in self._indexes[self.machines[node]].values():
            index.stale.add(timeline)

    def openings(
        self, machine: Machine, need: Share, length: int, floor: int, ceiling: int
    ) -> Iterator[Opening]:
        """In order, the openings on nodes of one kind that may hold a start in that range."""
        indexes = self._indexes[machine]
        if need.gpus not in indexes:
            indexes[need.gpus] = Index(need.gpus, self.pools[machine])
        # The index knows GPUs alone. Cores, RAM or storage may open later, so those wait here.
        narrowed: list[Opening] = []
        soonest_end = floor + length
        for opens, _free, closes, node in indexes[need.gpus].current():
            if closes - opens < length or closes < soonest_end:
                continue
            if opens > ceiling:
                break
            for opening in self.timelines[node].openings(need, opens, closes):
                heappush(narrowed, opening)
            while narrowed and narrowed[0][0] <= opens:
                yield heappop(narrowed)
        yield from sorted(narrowed)
