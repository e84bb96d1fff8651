"""The simulation skips the plans that could change nothing. Here none is skipped."""

import random
from dataclasses import replace

import pytest

from core_app.rules.working_hours import ANY_TIME
from scheduler_app.planner import Hold, plan
from scheduler_app.rules import turns
from scheduler_app.rules.turns import Entry, Member, Planned, Use
from scheduler_app.simulation.jobs import Job
from scheduler_app.simulation.strategies import Firmness, portal_backfill
from tests.scheduler_app.planner.scenes import (
    A40,
    A100,
    DAY,
    GAP,
    HOUR,
    NOW,
    OFFICE,
    claim,
    cluster,
    stored,
)

TICK = 4 * HOUR
CLUSTER = cluster(A100, A100, A40)
FIRMNESS = Firmness(within=DAY, after=2 * DAY)


def trace(rng):
    jobs = []
    for number in range(1, 41):
        submitted = NOW + rng.randrange(100) * HOUR
        wanted = claim(
            number,
            gpus=rng.choice([1, 2, 4, 4, 8, 16]),
            hours=rng.choice([2, 8, 30, 60]),
            priority=rng.choice([1, 2, 2, 3]),
            submitted=submitted,
            flexibility=rng.choice([ANY_TIME, ANY_TIME, OFFICE]),
        )
        # Odd seconds, so that no two jobs end at once.
        runs_for = rng.choice([wanted.length, rng.randrange(wanted.length)])
        jobs.append(Job(str(number), submitted, runs_for, wanted, "aabc"[number % 4]))
    return jobs


def planned_at_every_event_and_tick(jobs, fair_turns):
    by_id = {job.claim.id: job for job in jobs}
    now, claims, started = NOW, [], {}

    def end(number):
        return started[number].start + by_id[number].runs_for

    def member(number):
        return Member(by_id[number].project, None)

    def entry(c):
        return Entry(c.id, member(c.id), c.tier, c.submitted, c.demand.gpus * c.length, c.firm)

    def reorder(rule, argument):
        uses = [
            Use(member(n), by_id[n].claim.demand.gpus, s.start, end(n) if end(n) <= now else s.end)
            for n, s in started.items()
        ]
        queue = [entry(c) for c in sorted(claims, key=lambda c: c.rank) if c.place]
        order = [each.id for each in rule(queue, argument, turns.held_lately(uses, now))]
        claims[:] = [replace(c, place=order.index(c.id) + 1) for c in claims]

    def replan(releasing=True):
        holds = [
            Hold(node, share, (end(n) if end(n) < now + releasing else slot.end) + GAP)
            for n, slot in started.items()
            for node, share in slot.shares.items()
        ]
        slots = plan(replace(CLUSTER, now=now, holds=holds), claims)
        started.update({n: slot for n, slot in slots.items() if slot.start == now})
        waiting = [c for c in claims if c.id not in started]
        aged = [c.id for c in waiting if now - c.submitted >= FIRMNESS.after]
        if fair_turns:
            planned = [
                Planned(slots[c.id].start, c.id, by_id[c.id].project, c.submitted) for c in waiting
            ]
            aged = turns.firm_by_age(planned, FIRMNESS.after, now)
        claims[:] = stored(
            waiting, slots, lambda c, slot: slot.start - now <= FIRMNESS.within or c.id in aged
        )

    while len(started) < len(jobs):
        replan(releasing=False)
        for number, slot in started.items():
            if fair_turns and end(number) == now < slot.end:
                reorder(turns.move_forward, by_id[number].project)
        replan()
        for job in jobs:
            if job.submitted == now:
                claims.append(job.claim)
                if fair_turns:
                    reorder(turns.join, [entry(job.claim)])
                replan()
        events = *(job.submitted for job in jobs), *(c.start for c in claims), *map(end, started)
        events += tuple(c.submitted + FIRMNESS.after for c in claims)
        now = min(moment for moment in (now + TICK, *events) if moment > now)
    return {number: (slot.start, slot.shares) for number, slot in started.items()}


@pytest.mark.parametrize(
    ("seed", "fair_turns"), [*((n, False) for n in range(8)), *((n, True) for n in range(4))]
)
def test_the_simulation_equals_a_full_plan_at_every_event(seed, fair_turns):
    jobs = trace(random.Random(seed))
    runs = portal_backfill(CLUSTER, jobs, FIRMNESS, fair_turns)
    found = {run.job.claim.id: (run.slot.start, run.slot.shares) for run in runs}
    assert found == planned_at_every_event_and_tick(jobs, fair_turns)
