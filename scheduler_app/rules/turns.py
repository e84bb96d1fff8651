"""Fair turns: the order of the queue among equals in priority and flexibility.

An entry's *weight* is the GPU time that its project has lately held, plus what the project has
queued ahead of it. Its own size is no part of it, so the first piece of a split job weighs what
the whole job would, and the other pieces weigh more.

Only the order is kept, never a weight. An arrival is compared with what the others weigh at that
moment, so it does not matter when they arrived. No function here reorders the entries of other
projects.

Times are seconds since the epoch, and amounts are GPU-seconds.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import accumulate
from operator import attrgetter
from typing import NamedTuple

LATELY = 7 * 24 * 3600

Tier = tuple[int, int]  # the part of `Claim.rank` that comes before turns
Weight = tuple[float, float]  # the earlier submission breaks a tie


class Member(NamedTuple):
    project: Hashable
    person: Hashable


class Use(NamedTuple):
    """GPUs that were held. If they still are, `end` is the end that was granted."""

    member: Member
    gpus: int
    start: float
    end: float


class Entry(NamedTuple):
    """A waiting allocation. A queue is a list of these, by tier and then by turn."""

    id: int
    member: Member
    tier: Tier
    submitted: float
    size: int
    firm: bool = False  # its time is promised, so it counts as held
    resumes: bool = False  # it was interrupted, and stays ahead of all that was submitted later


Held = Mapping[Member, float]
_Group = Callable[[Member], Hashable]
_PROJECT: _Group = attrgetter("project")
_PERSON: _Group = attrgetter("project", "person")


def held_lately(uses: Iterable[Use], now: float) -> Held:
    held: defaultdict[Member, float] = defaultdict(float)
    since = now - LATELY
    for member, gpus, start, end in uses:
        if end > since:
            held[member] += gpus * (end - max(start, since))
    return held


def join(queue: Sequence[Entry], arrivals: Iterable[Entry], held: Held) -> list[Entry]:
    """The queue with these arrivals in their places. Nothing that ranks ahead of them moves."""
    groups = defaultdict(list)
    for arrival in sorted(arrivals, key=attrgetter("submitted")):
        groups[arrival.tier, arrival.member].append(arrival)
    joined = list(queue)
    for _key, group in sorted(groups.items(), key=lambda item: item[0][0]):
        joined = _join(joined, group, held)
    return joined


def move_forward(queue: Sequence[Entry], project: Hashable, held: Held) -> list[Entry]:
    """The queue after the project has given up hours that were counted against it."""
    return _weigh_again(queue, project, held, min)


def move_back(queue: Sequence[Entry], project: Hashable, held: Held) -> list[Entry]:
    """The queue after the project has been granted hours that did not wait for a turn."""
    return _weigh_again(queue, project, held, max)


def next_of_each_project(starts: Iterable[tuple[Hashable, int, int]]) -> set[int]:
    """From rows of (project, start, id), the id that starts first in each project."""
    first: dict[Hashable, tuple[int, int]] = {}
    for project, start, pk in starts:
        first[project] = min((start, pk), first.get(project, (start, pk)))
    return {pk for _start, pk in first.values()}


def _join(queue: list[Entry], arrivals: list[Entry], held: Held) -> list[Entry]:
    """Add one person's arrivals of one tier."""
    first = arrivals[0]
    own = _among_teammates(queue, arrivals, held)
    others, positions = _without(queue, own)
    due = _due_positions(own, others, _weights(queue, [*others, *own], held, _PROJECT))
    # An arrival that passes its project's entries gets the turn of the first one. Those then have
    # more hours ahead of them, and move back, or the project would gain a turn.
    at = own.index(first)
    passed = [positions[entry.id] for entry in own[at:] if entry.id in positions]
    wanted = [
        *(positions[entry.id] for entry in own[:at]),
        min(due[at], *passed[:1], len(others)),
        *(max(due[n], positions.get(own[n].id, 0)) for n in range(at + 1, len(own))),
    ]
    return _with_tier(queue, _merged(others, own, wanted))


def _among_teammates(queue: list[Entry], arrivals: list[Entry], held: Held) -> list[Entry]:
    """The project's tentative entries of that tier, with the arrivals. Its people take turns."""
    member, submitted = arrivals[0].member, arrivals[0].submitted
    own = _tentative(queue, member.project, arrivals[0].tier)
    earlier = (n for n, e in enumerate(own, 1) if e.member == member and e.submitted <= submitted)
    after = max(earlier, default=0)  # one person's entries go in order of submission
    weights = _weights(queue, [*own[:after], *arrivals, *own[after:]], held, _PERSON)
    return _merged(own, arrivals, [max(n, after) for n in _due_positions(arrivals, own, weights)])


def _weigh_again(
    queue: Sequence[Entry], project: Hashable, held: Held, choose: Callable[[int, int], int]
) -> list[Entry]:
    moved = list(queue)
    for tier in sorted({entry.tier for entry in queue}):
        if own := _tentative(moved, project, tier):
            others, positions = _without(moved, own)
            due = _due_positions(own, others, _weights(moved, [*others, *own], held, _PROJECT))
            wanted = map(choose, (positions[entry.id] for entry in own), due)
            moved = _with_tier(moved, _merged(others, own, wanted))
    return moved


def _weights(
    queue: list[Entry], equals: list[Entry], held: Held, group: _Group
) -> dict[int, Weight]:
    """What the entries of one tier weigh if they go in the order of `equals`."""
    tier, ids = equals[0].tier, {entry.id for entry in equals}
    ahead = [e for e in queue if (e.firm or e.tier < tier) and e.id not in ids]
    total: defaultdict[Hashable, float] = defaultdict(float)
    for member, amount in [*held.items(), *((entry.member, entry.size) for entry in ahead)]:
        total[group(member)] += amount
    weights = {}
    for entry in sorted(equals, key=lambda entry: not entry.firm):
        weights[entry.id] = total[group(entry.member)], entry.submitted
        total[group(entry.member)] += entry.size
    return weights


def _due_positions(
    entries: list[Entry], others: list[Entry], weights: dict[int, Weight]
) -> list[int]:
    """For each entry, how many of `others` go before it.

    It lets as many hours go first as there are in the others that weigh no more than it. If the
    others are in order of weight, those are the ones that go first. But weights change while places
    do not, and one light entry behind a flood must not keep every arrival behind the flood too.
    """
    by_weight = sorted(others, key=lambda other: weights[other.id])
    owed = [0, *accumulate(other.size for other in by_weight)]
    queued = [0, *accumulate(other.size for other in others)]

    def position(entry: Entry) -> int:
        lighter = bisect_right(by_weight, weights[entry.id], key=lambda other: weights[other.id])
        due = bisect_left(queued, owed[lighter])
        if not entry.resumes:
            return due
        return next((n for n in range(due) if others[n].submitted > entry.submitted), due)

    return [position(entry) for entry in entries]


def _tentative(queue: list[Entry], project: Hashable, tier: Tier) -> list[Entry]:
    return [e for e in queue if e.tier == tier and e.member.project == project and not e.firm]


def _without(queue: list[Entry], own: list[Entry]) -> tuple[list[Entry], dict[int, int]]:
    """The rest of their tier, and how many of those go before each of `own` that is queued."""
    ids = {entry.id for entry in own}
    others: list[Entry] = []
    positions = {}
    for entry in queue:
        if entry.id in ids:
            positions[entry.id] = len(others)
        elif entry.tier == own[0].tier:
            others.append(entry)
    return others, positions


def _merged(others: list[Entry], entries: list[Entry], positions: Iterable[int]) -> list[Entry]:
    """Put each entry after that many others, and never before the entry that precedes it."""
    merged = list(others)
    for added, (entry, position) in enumerate(
        zip(entries, accumulate(positions, max), strict=True)
    ):
        merged.insert(position + added, entry)
    return merged


def _with_tier(queue: list[Entry], equals: list[Entry]) -> list[Entry]:
    rest = [entry for entry in queue if entry.tier != equals[0].tier]
    return sorted([*rest, *equals], key=attrgetter("tier"))
