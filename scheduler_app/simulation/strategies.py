"""Two ways to run a trace, both on the portal's planner. Each yields the jobs as they start."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from heapq import heapify, heappop, heappush
from itertools import islice
from typing import NamedTuple

from scheduler_app.planner import FOREVER, Claim, Cluster, Hold, Plan, Slot
from scheduler_app.rules import turns
from scheduler_app.rules.turns import LATELY, Entry, Held, Member, Planned, Use

from .jobs import Job


class Run(NamedTuple):
    job: Job
    slot: Slot

    @property
    def end(self) -> int:
        return self.slot.start + self.job.runs_for


@dataclass(frozen=True)
class Firmness:
    """A slot is firm once its start is `within` seconds away, or it has waited `after` seconds."""

    within: float
    after: float


def first_come_first_served(cluster: Cluster, jobs: Iterable[Job]) -> Iterator[Run]:
    """Each job starts at its earliest fit, but never before a job that arrived earlier."""
    plan, previous = Plan(cluster), cluster.now
    for job in _by_arrival(jobs):
        plan.advance(max(previous, job.submitted))
        # Nothing is reserved in advance, so only a job's real run time delays the next one.
        slot = plan.add(replace(job.claim, length=job.runs_for))
        assert slot, "a job that can never fit is refused when it is read"
        previous = slot.start
        yield Run(job, slot)


def portal_backfill(
    cluster: Cluster, jobs: Iterable[Job], firmness: Firmness, fair_turns: bool = False
) -> Iterator[Run]:
    queue = (_QueueWithTurns if fair_turns else _Queue)(cluster, firmness)
    for job in _by_arrival(jobs):
        yield from queue.run_until(job.submitted)
        queue.submit(job)
    yield from queue.run_until(FOREVER)


def _by_arrival(jobs: Iterable[Job]) -> list[Job]:
    return sorted(jobs, key=lambda job: job.submitted)


class _Queue:
    """Replans only at an arrival or an early end, since nothing else changes the portal's plan."""

    def __init__(self, cluster: Cluster, firmness: Firmness) -> None:
        self.firmness = firmness
        self.plan = Plan(cluster)
        self.waiting: dict[int, Job] = {}
        self.ranks: dict[int, tuple[float, ...]] = {}
        self.places: dict[int, int] = {}  # in order of turn; empty if there are no turns
        self.running: list[Run] = []
        self.starts: list[tuple[int, int]] = []  # a heap of (start, id)
        self.early_ends: list[int] = []  # a heap; the planner does not know these in advance

    def run_until(self, until: int) -> Iterator[Run]:
        while True:
            early_end = self.early_ends[0] if self.early_ends else FOREVER + 1
            if self.starts and self.starts[0][0] <= min(early_end, until):
                yield self._start(heappop(self.starts)[1])
            elif early_end <= until:
                self._end_early(early_end)
            else:
                return

    def submit(self, job: Job) -> None:
        claim, now = replace(job.claim, place=self.places.get(job.claim.id)), job.submitted
        if any(not self._is_firm(pk, now) for pk in self._behind(claim)):
            self._replan(now, claim)
        else:
            self.plan.advance(now)
            slot = self.plan.add(claim)
            assert slot, "a job that can never fit is refused when it is read"
            heappush(self.starts, (slot.start, claim.id))
        self.waiting[claim.id], self.ranks[claim.id] = job, claim.rank

    def _behind(self, claim: Claim) -> Iterator[int]:
        rank = claim.rank
        return (pk for pk, other in self.ranks.items() if other > rank)

    def _start(self, pk: int) -> Run:
        del self.ranks[pk]
        run = Run(self.waiting.pop(pk), self.plan.slots[pk])
        self.running.append(run)
        if run.end < run.slot.end:
            heappush(self.early_ends, run.end)
        return run

    def _end_early(self, now: int) -> None:
        while self.early_ends and self.early_ends[0] == now:
            heappop(self.early_ends)
        self._replan(now)

    def _replan(self, now: int, *arrivals: Claim) -> None:
        gap = self.plan.cluster.gap
        self.running = [run for run in self.running if run.end + gap > now]
        holds = [
            Hold(node, share, (run.end if run.end <= now else run.slot.end) + gap)
            for run in self.running
            for node, share in run.slot.shares.items()
        ]
        claims = [*(self._current_claim(pk, now) for pk in self.waiting), *arrivals]
        self.plan = Plan(replace(self.plan.cluster, now=now, holds=holds), claims)
        self.starts = [(slot.start, pk) for pk, slot in self.plan.slots.items()]
        heapify(self.starts)

    def _current_claim(self, pk: int, now: int) -> Claim:
        slot, firm = self.plan.slots[pk], self._is_firm(pk, now)
        return replace(
            self.waiting[pk].claim,
            place=self.places.get(pk),
            firm=firm,
            promised=slot.promised if firm else None,
            start=slot.start,
            nodes=frozenset(slot.shares),
        )

    def _is_firm(self, pk: int, now: int) -> bool:
        # No hardware is late here, so a firm slot only moves earlier, and stays firm.
        return self.plan.slots[pk].start - now <= self.firmness.within or self._has_aged(pk, now)

    def _has_aged(self, pk: int, now: int) -> bool:
        return now - self.waiting[pk].submitted >= self.firmness.after


class _QueueWithTurns(_Queue):
    """Projects take turns. A trace names no people, so each project is one person."""

    def __init__(self, cluster: Cluster, firmness: Firmness) -> None:
        super().__init__(cluster, firmness)
        self.uses: dict[int, Use] = {}
        self.ageing: deque[Job] = deque()  # those that have not waited `firmness.after` yet
        self.firm_by_age: set[int] = set()

    def run_until(self, until: int) -> Iterator[Run]:
        while self.ageing and (now := self.ageing[0].submitted + int(self.firmness.after)) <= until:
            yield from super().run_until(now)
            if self.ageing.popleft().claim.id in self.waiting:
                self._make_next_firm(now)
        yield from super().run_until(until)

    def submit(self, job: Job) -> None:
        now = job.submitted
        self._reorder(turns.join(self._entries(now), [_entry(job)], self._held(now)))
        super().submit(job)
        self.ageing.append(job)

    def _start(self, pk: int) -> Run:
        run = super()._start(pk)
        del self.places[pk]
        gpus = sum(share.gpus for share in run.slot.shares.values())
        self.uses[pk] = Use(_entry(run.job).member, gpus, run.slot.start, run.slot.end)
        self._make_next_firm(run.slot.start)
        return run

    def _end_early(self, now: int) -> None:
        for run in self.running:
            if run.end == now < run.slot.end:
                self.uses[run.job.claim.id] = self.uses[run.job.claim.id]._replace(end=now)
                queue, project = self._entries(now), run.job.project
                self._reorder(turns.move_forward(queue, project, self._held(now)))
        super()._end_early(now)

    def _replan(self, now: int, *arrivals: Claim) -> None:
        super()._replan(now, *arrivals)
        self._make_next_firm(now)

    def _behind(self, claim: Claim) -> Iterator[int]:
        return islice(self.places, self.places[claim.id], None)

    def _has_aged(self, pk: int, now: int) -> bool:
        return pk in self.firm_by_age

    def _make_next_firm(self, now: int) -> None:
        oldest = next(iter(self.waiting.values()), None)
        if oldest and now - oldest.submitted >= self.firmness.after:
            planned = (
                Planned(self.plan.slots[pk].start, pk, job.project, job.submitted)
                for pk, job in self.waiting.items()
            )
            self.firm_by_age |= turns.firm_by_age(planned, self.firmness.after, now)

    def _entries(self, now: int) -> list[Entry]:
        return [_entry(self.waiting[pk], self._is_firm(pk, now)) for pk in self.places]

    def _reorder(self, queue: list[Entry]) -> None:
        self.places = {entry.id: place for place, entry in enumerate(queue, 1)}

    def _held(self, now: int) -> Held:
        self.uses = {pk: use for pk, use in self.uses.items() if use.end > now - LATELY}
        return turns.held_lately(self.uses.values(), now)


def _entry(job: Job, firm: bool = False) -> Entry:
    claim, size = job.claim, job.claim.demand.gpus * job.claim.length
    return Entry(claim.id, Member(job.project, None), claim.tier, job.submitted, size, firm)
