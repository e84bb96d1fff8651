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
from itertools import accumulate, groupby
from math import inf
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
    resumes: bool = False  # it was interrupted, and joins ahead of all that was submitted later


class Planned(NamedTuple):
    """A waiting allocation that has a slot."""

    start: int
    id: int
    project: Hashable
    queued: float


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
    arrivals = sorted(arrivals, key=attrgetter("submitted"))
    new: defaultdict[Tier, dict[Member, list[Entry]]] = defaultdict(dict)
    for arrival in arrivals:
        new[arrival.tier].setdefault(arrival.member, []).append(arrival)
    tiers = _by_tier(queue)
    for tier, by_member in new.items():
        ahead = _ahead_of(tier, [*queue, *arrivals], held)
        for group in by_member.values():
            tiers[tier] = _join(tiers.get(tier, []), group, ahead)
    return _as_queue(tiers)


def move_forward(queue: Sequence[Entry], project: Hashable, held: Held) -> list[Entry]:
    """The queue after the project has given up hours that were counted against it."""
    return _weigh_again(queue, project, held, min)


def move_back(queue: Sequence[Entry], project: Hashable, held: Held) -> list[Entry]:
    """The queue after the project has been granted hours that did not wait for a turn."""
    return _weigh_again(queue, project, held, max)


def firm_by_age(planned: Iterable[Planned], firm_after: float, now: float) -> set[int]:
    """The ids of those that have waited `firm_after`, and are the next of their projects to start.

    What a project queued after that wait does not count, or it could keep one tentative for ever.
    """
    firm = set()
    oldest: dict[Hashable, float] = {}  # by project, when the oldest that starts sooner was queued
    for _start, pk, project, queued in sorted(planned):
        sooner = oldest.get(project, inf)
        if queued + firm_after <= min(now, sooner):
            firm.add(pk)
        oldest[project] = min(queued, sooner)
    return firm


def _join(equals: list[Entry], arrivals: list[Entry], ahead: Held) -> list[Entry]:
    """Add one person's arrivals to their tier."""
    own = _among_teammates(_tentative(equals, arrivals[0].member.project), arrivals, ahead)
    others, positions = _without(equals, own)
    due = _due_positions(own, others, _weights([*others, *own], ahead, _PROJECT))
    # An arrival that passes its project's entries gets the turn of the first one. Those then have
    # more hours ahead of them, and move back, or the project would gain a turn.
    at = own.index(arrivals[0])
    passed = [positions[entry.id] for entry in own[at:] if entry.id in positions]
    wanted = [
        *(positions[entry.id] for entry in own[:at]),
        min([due[at], *passed[:1]]),
        *(max(due[n], positions.get(own[n].id, 0)) for n in range(at + 1, len(own))),
    ]
    return _merged(others, own, wanted)


def _among_teammates(own: list[Entry], arrivals: list[Entry], ahead: Held) -> list[Entry]:
    """Add one person's arrivals to their project's entries. Its people take turns."""
    member, submitted = arrivals[0].member, arrivals[0].submitted
    earlier = (n for n, e in enumerate(own, 1) if e.member == member and e.submitted <= submitted)
    after = max(earlier, default=0)  # one person's entries go in order of submission
    weights = _weights([*own[:after], *arrivals, *own[after:]], ahead, _PERSON)
    return _merged(own, arrivals, [max(n, after) for n in _due_positions(arrivals, own, weights)])


def _weigh_again(
    queue: Sequence[Entry], project: Hashable, held: Held, choose: Callable[[int, int], int]
) -> list[Entry]:
    tiers = _by_tier(queue)
    for tier, equals in tiers.items():
        if own := _tentative(equals, project):
            others, positions = _without(equals, own)
            weights = _weights([*others, *own], _ahead_of(tier, queue, held), _PROJECT)
            due = _due_positions(own, others, weights)
            wanted = map(choose, (positions[entry.id] for entry in own), due)
            tiers[tier] = _merged(others, own, wanted)
    return _as_queue(tiers)


def _ahead_of(tier: Tier, queue: Iterable[Entry], held: Held) -> Held:
    """What counts before a tier's turns begin: the time held, firm, or queued in a higher tier."""
    ahead = defaultdict(float, held)
    for entry in queue:
        if entry.firm or entry.tier < tier:
            ahead[entry.member] += entry.size
    return ahead


def _weights(equals: list[Entry], ahead: Held, group: _Group) -> dict[int, Weight]:
    """What the entries of one tier weigh if they go in this order."""
    total: defaultdict[Hashable, float] = defaultdict(float)
    for member, amount in ahead.items():
        total[group(member)] += amount
    weights = {}
    for entry in equals:
        owner = group(entry.member)
        if entry.firm:  # `ahead` has its own size already
            weights[entry.id] = total[owner] - entry.size, entry.submitted
        else:
            weights[entry.id] = total[owner], entry.submitted
            total[owner] += entry.size
    return weights


def _due_positions(
    entries: list[Entry], others: list[Entry], weights: dict[int, Weight]
) -> list[int]:
    """For each entry, how many of `others` go before it.

    It lets as many hours go first as there are in the others that weigh no more than it. If the
    others are in order of weight, those are the ones that go first. But weights change while places
    do not, and one light entry behind a flood must not keep every arrival behind the flood too.

    A firm entry cannot be delayed, so it is owed no hours and makes up for none. Its place only
    decides who is offered hardware that frees up early.
    """
    by_weight = sorted((weights[other.id], other.size) for other in others if not other.firm)
    owed = [0, *accumulate(size for _weight, size in by_weight)]
    queued = [0, *accumulate(0 if other.firm else other.size for other in others)]

    def position(entry: Entry) -> int:
        weight = weights[entry.id]
        due = bisect_left(queued, owed[bisect_right(by_weight, (weight, inf))])
        while due < len(others) and others[due].firm and weights[others[due].id] <= weight:
            due += 1
        if not entry.resumes:
            return due
        return next((n for n in range(due) if others[n].submitted > entry.submitted), due)

    return [position(entry) for entry in entries]


def _tentative(equals: list[Entry], project: Hashable) -> list[Entry]:
    return [entry for entry in equals if entry.member.project == project and not entry.firm]


def _without(equals: list[Entry], own: list[Entry]) -> tuple[list[Entry], dict[int, int]]:
    """The rest of the tier, and how many of those go before each of `own` that is queued."""
    ids = {entry.id for entry in own}
    others: list[Entry] = []
    positions = {}
    for entry in equals:
        if entry.id in ids:
            positions[entry.id] = len(others)
        else:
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


def _by_tier(queue: Iterable[Entry]) -> dict[Tier, list[Entry]]:
    return {tier: list(equals) for tier, equals in groupby(queue, attrgetter("tier"))}


def _as_queue(tiers: dict[Tier, list[Entry]]) -> list[Entry]:
    return [entry for tier in sorted(tiers) for entry in tiers[tier]]
