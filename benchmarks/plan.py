"""Times the planner on a seeded, made-up cluster. Arguments: none, or ALLOCATIONS NODES."""

import random
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from datetime import time as clock
from functools import partial
from typing import TypeVar
from zoneinfo import ZoneInfo

import holidays

from core_app.rules.working_hours import ANY_TIME, Flexibility, WorkingHours
from scheduler_app.planner import Claim, Cluster, Demand, Hold, Machine, Slot, Window, plan, share
from scheduler_app.rules.turn_delays import delayed_by_turns
from scheduler_app.rules.turns import Entry, Held, Member, Planned, firm_by_age, join

SIZES = [(1_000, 128), (10_000, 1_280)]
RUNS = 3
PROJECTS = 20
T = TypeVar("T")
MINUTE, HOUR, DAY = 60, 3600, 86_400
# A Monday morning, with Independence Day and a weekend ahead.
NOW = int(datetime(2027, 9, 13, 14, tzinfo=UTC).timestamp())
HOURS = WorkingHours(
    ZoneInfo("America/Santiago"), clock(9), clock(18), holidays.country_holidays("CL")
)
KINDS = [
    *[Machine("A100", 80, 8, 128, 1024, 8000)] * 3,
    *[Machine("A100", 40, 8, 64, 512, 4000)] * 2,
    Machine("H100", 80, 8, 192, 2048, 16000, exclusive=True),
    Machine("A40", 48, 4, 48, 256, 2000),
    Machine("RTX 4090", 24, 2, 32, 128, 2000),
]
FLEXIBILITIES = [
    *[ANY_TIME] * 3,
    Flexibility(nights=True, weekends=True),
    Flexibility(nights=True),
    Flexibility(),
]


def made_up_cluster(size: int, rng: random.Random) -> Cluster:
    """Nearly full, and a quarter of its nodes have maintenance within two weeks."""
    nodes = {node: KINDS[node % len(KINDS)] for node in range(size)}
    holds, windows = [], []
    for node, machine in nodes.items():
        free = machine.gpus
        while free and rng.random() < 0.95:
            gpus = rng.choice([n for n in (1, 2, 4, 8) if n <= free])
            end = NOW + rng.randrange(10, 72 * 60) * MINUTE
            holds.append(Hold(node, share(Demand(gpus), machine), end))
            free = 0 if machine.exclusive else free - gpus
        if rng.random() < 0.25:
            start = NOW + rng.choice([4, 8, 12]) * DAY
            windows.append(Window(node, start, start + 8 * HOUR))
    return Cluster(NOW, nodes, HOURS, holds=holds, maintenance=windows)


def made_up_claim(number: int, rng: random.Random) -> Claim:
    gpus = rng.choices([1, 2, 4, 8, 16, 32], [40, 20, 20, 14, 4, 2])[0]
    models = ["", "", "A100", "H100", *["A40"] * (gpus <= 4)]
    model = rng.choices(models, [30, 30, 25, 5, 10][: len(models)])[0]
    demand = Demand(gpus, model, 0 if model else rng.choice([0, 24, 40, 80]))
    if rng.random() < 0.4:
        demand = demand._replace(
            cpus=rng.randint(2, 12) * gpus,
            ram_gb=rng.choice([16, 32, 48, 64]) * gpus,
            storage_gb=rng.choice([0, 100, 500, 1000]),
        )
    return Claim(
        id=number,
        demand=demand,
        length=min(round(rng.lognormvariate(2.8, 1.2) * 4) + 1, 720 * 4) * 15 * MINUTE,
        priority=rng.choices([1, 2, 3], [1, 6, 3])[0],
        submitted=NOW - rng.randrange(8 * DAY),
        flexibility=rng.choice(FLEXIBILITIES),
        not_before=NOW + rng.randrange(7 * 24) * HOUR if rng.random() < 0.05 else 0,
        start_sooner=rng.random() < 0.8,
    )


def project_of(claim: Claim) -> int:
    """The first project floods the queue with every other claim."""
    return claim.id % 2 and 1 + claim.id % (PROJECTS - 1)


def as_entry(claim: Claim) -> Entry:
    member, size = Member(project_of(claim), None), claim.demand.gpus * claim.length
    return Entry(claim.id, member, claim.tier, claim.submitted, size, claim.firm)


def take_turns(queued: list[Claim], arrivals: list[Claim], held: Held) -> list[Claim]:
    """All the claims in order of rank, each with its place. `queued` is in that order."""
    claims = {claim.id: claim for claim in (*queued, *arrivals)}
    queue = join([*map(as_entry, queued)], map(as_entry, arrivals), held)
    return [replace(claims[entry.id], place=place) for place, entry in enumerate(queue, 1)]


def as_stored(claim: Claim, slot: Slot, by_age: bool) -> Claim:
    """The claim as the portal would store it, firm by the policy's defaults."""
    firm = slot.start - NOW <= DAY or by_age
    promised = slot.promised if firm else None
    return replace(
        claim, firm=firm, promised=promised, start=slot.start, nodes=frozenset(slot.shares)
    )


def timed(work: Callable[[], T]) -> tuple[float, T]:
    """The median of the CPU time, which other work on the machine disturbs least."""
    times = []
    for _ in range(RUNS):
        began = time.process_time()
        result = work()
        times.append(time.process_time() - began)
    return sorted(times)[RUNS // 2], result


def timed_plan(cluster: Cluster, claims: list[Claim]) -> tuple[float, dict[int, Slot]]:
    seconds, slots = timed(partial(plan, cluster, claims))
    assert len(slots) == len(claims), "every allocation must get a slot"
    return seconds, slots


def measure(allocations: int, nodes: int) -> Iterator[str]:
    rng = random.Random(1)
    cluster = made_up_cluster(nodes, rng)
    claims = [made_up_claim(number, rng) for number in range(1, allocations + 1)]
    held = {Member(project, None): rng.randrange(nodes * 8 * DAY) for project in range(PROJECTS)}
    claims = take_turns([], claims, held)
    seconds, first = timed_plan(cluster, claims)
    planned = (Planned(first[c.id].start, c.id, project_of(c), c.submitted) for c in claims)
    aged = firm_by_age(planned, 7 * DAY, NOW)
    claims = [as_stored(claim, first[claim.id], claim.id in aged) for claim in claims]
    firm = sum(claim.firm for claim in claims)
    yield f"{allocations:,} allocations on {nodes:,} nodes ({firm:,} turn firm)"
    yield f"  {'from nothing':<32}{seconds:6.2f} s"

    longest = max(cluster.holds, key=lambda hold: (hold.share.gpus, hold.end))
    released = replace(cluster, holds=[hold for hold in cluster.holds if hold is not longest])
    urgent = Claim(allocations + 1, Demand(32), 72 * HOUR, priority=1, submitted=NOW)
    placing, with_urgent = timed(partial(take_turns, claims, [urgent], held))
    for name, changed, queued in [
        ("replan, nothing changed", cluster, claims),
        ("replan after a P1 arrival", cluster, with_urgent),
        ("replan after a release", released, claims),
    ]:
        seconds, slots = timed_plan(changed, queued)
        moved = sum(slots[number].start != slot.start for number, slot in first.items())
        yield f"  {name:<32}{seconds:6.2f} s   {moved:,} slots moved"
    yield f"  {'give that arrival its place':<32}{placing:6.2f} s"
    seconds, delayed = timed(partial(delayed_by_turns, cluster, claims, first))
    yield f"  {'find who waits for a turn':<32}{seconds:6.2f} s   {len(delayed):,} slots"


if __name__ == "__main__":
    for size in [(int(sys.argv[1]), int(sys.argv[2]))] if sys.argv[1:] else SIZES:
        for line in measure(*size):
            sys.stdout.write(f"{line}\n")
