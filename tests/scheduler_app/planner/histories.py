"""Seeded histories of a small cluster, planned after each event as the live system does."""

import random
from dataclasses import dataclass, replace
from itertools import count, product

from core_app.rules.working_hours import ANY_TIME, Flexibility
from scheduler_app.planner import FOREVER, Claim, Cluster, Demand, Hold, Plan, Share, Window, plan
from scheduler_app.rules import turns
from scheduler_app.rules.turns import Entry, Member, Planned, Use
from tests.scheduler_app.planner.oracle import STEP
from tests.scheduler_app.planner.scenes import A40, A100, DAY, at, cluster, stored

# Just before Good Friday, the clocks' going back, their going forward, and Independence Day.
BEGINNINGS = ["2027-03-24 16:00", "2027-04-02 11:00", "2027-09-03 15:00", "2027-09-16 08:00"]
MACHINES = [A100, A100, A100._replace(gpus=4, cpus=48), A40, A40._replace(exclusive=True)]
FLEXIBILITIES = [ANY_TIME] * 4 + [Flexibility(*boxes) for boxes in product([False, True], repeat=3)]
# The first person floods the queue.
MEMBERS = [Member("a", 1)] * 4 + [Member("a", 2)] * 2 + [Member("b", 3), Member("c", 4)]
# How often each happens.
EVENTS = {
    "arrival": 10,
    "time": 5,
    "release": 2,
    "cancellation": 1,
    "pin": 1,
    "overrun": 2,
    "maintenance": 2,
    "failure": 1,
    "repair": 1,
}


@dataclass
class Step:
    event: str
    nodes: set[int]  # whose hardware the event made late or unavailable
    cluster: Cluster
    claims: list[Claim]
    before: dict
    slots: dict
    members: dict  # by claim

    def placed(self):
        return [(claim, self.slots[claim.id]) for claim in self.claims if claim.id in self.slots]

    def ahead_of(self, claim):
        """The slots that it must not delay."""
        return [s for c, s in self.placed() if c.id != claim.id and (c.firm or c.rank < claim.rank)]


def history(seed, events=40):
    late_within = [STEP, 4 * STEP, FOREVER][seed % 3]
    return list(_History(random.Random(seed), late_within).steps(events))


def history_with_turns(seed, events=40):
    return list(_HistoryWithTurns(random.Random(seed)).steps(events))


def history_with_ports(seed, events=30):
    return list(_HistoryWithPorts(random.Random(seed)).steps(events))


class _History:
    events = EVENTS

    def __init__(self, rng, late_within):
        self.rng = rng
        machines = rng.choices(MACHINES, k=rng.randint(1, 4))
        now, gap = at(rng.choice(BEGINNINGS)), rng.choice([0, STEP])
        self.cluster = cluster(*machines, now=now, gap=gap, late_within=late_within)
        self.claims, self.slots, self.numbers = [], {}, count(1)
        self.members = {}

    def steps(self, events):
        for event in self.rng.choices(list(self.events), list(self.events.values()), k=events):
            nodes = getattr(self, event)() or set()
            before, self.slots = self.slots, plan(self.cluster, self.claims)
            yield Step(event, nodes, self.cluster, self.claims, before, self.slots, self.members)
            self.claims = stored(self.claims, self.slots, self._turns_firm)

    def _turns_firm(self, claim, slot):
        # Two days' wait stands for the policy's seven, which few histories would reach.
        now = self.cluster.now
        return slot.start - now <= DAY or now - claim.submitted >= 2 * DAY

    def _soon(self, steps):
        return self.cluster.now + self.rng.randint(1, steps) * STEP

    def _claim(self):
        rng = self.rng
        gpus = rng.choice([1, 2, 2, 3, 4, 4, 4, 8, 8, 12])
        demand = Demand(gpus, rng.choice([""] * 6 + ["a100", "A40"]), rng.choice([0, 0, 0, 80]))
        if rng.random() < 0.4:
            sizes = rng.choice([4, 16, 30]), rng.choice([32, 200]), rng.choice([0, 1500])
            demand = Demand(*demand[:3], *sizes)
        return Claim(
            next(self.numbers),
            demand,
            rng.choice([1, 3, 8, 20, 48, 90]) * STEP,
            priority=rng.randint(1, 3),
            submitted=self.cluster.now,
            flexibility=rng.choice(FLEXIBILITIES),
            not_before=self._soon(100) if rng.random() < 0.15 else 0,
            only_on=frozenset([self._node()] if rng.random() < 0.15 else []),
            start_sooner=rng.random() < 0.7,
        )

    def _node(self):
        return self.rng.choice(list(self.cluster.nodes))

    def _hold(self, holds):
        self.cluster = replace(self.cluster, holds=holds)

    def arrival(self):
        self.claims = [*self.claims, self._claim()]

    def pin(self):
        claim = self._claim()
        wanted = replace(claim, not_before=self._soon(100), flexibility=ANY_TIME)
        if slot := Plan(self.cluster, self.claims).earliest(wanted):
            claim = replace(claim, firm=True, pinned=True, not_before=0)
            self.claims = [*self.claims, *stored([claim], {claim.id: slot})]

    def cancellation(self):
        gone = self.claims and self.rng.choice(self.claims)
        self.claims = [claim for claim in self.claims if claim is not gone]

    def time(self):
        """What is due starts on time."""
        now, gap = self._soon(30), self.cluster.gap
        started = {number: slot for number, slot in self.slots.items() if slot.start < now}
        holds = [
            Hold(node, share, slot.end + gap, number)
            for number, slot in started.items()
            for node, share in slot.shares.items()
        ]
        self.cluster = replace(
            self.cluster,
            now=now,
            holds=[hold for hold in (*self.cluster.holds, *holds) if hold.end > now],
            maintenance=[window for window in self.cluster.maintenance if window.end > now],
        )
        self.claims = [claim for claim in self.claims if claim.id not in started]

    def _move_an_end(self, new_end):
        holds = self.cluster.holds
        holder = self.rng.choice([hold.holder for hold in holds if hold.holder] or [0])
        self._hold([h._replace(end=new_end(h.end)) if h.holder == holder else h for h in holds])
        return {hold.node for hold in holds if hold.holder == holder}

    def release(self):
        self._move_an_end(lambda end: min(end, self.cluster.now + self.cluster.gap))

    def overrun(self):
        late = self.rng.randint(1, 12) * STEP
        return self._move_an_end(lambda end: end + late)

    def maintenance(self):
        start = self._soon(150)
        window = Window(self._node(), start, start + self.rng.randint(2, 30) * STEP)
        self.cluster = replace(self.cluster, maintenance=[*self.cluster.maintenance, window])
        return {window.node}

    def failure(self):
        lost = Hold(self._node(), Share(self.rng.choice([1, 1, 8]), holders=0), FOREVER)
        self._hold([*self.cluster.holds, lost])
        return {lost.node}

    def repair(self):
        self._hold([hold for hold in self.cluster.holds if hold.end < FOREVER])


class _HistoryWithTurns(_History):
    """Three projects that take turns. Most claims are equals, so that turns decide their order."""

    events = EVENTS | {"arrival": 16, "cancellation": 2}

    def __init__(self, rng):
        super().__init__(rng, 4 * STEP)
        self.uses = {}

    def _claim(self):
        claim = super()._claim()
        self.members[claim.id] = self.rng.choice(MEMBERS)
        return replace(claim, priority=2, flexibility=ANY_TIME) if claim.id % 4 else claim

    def _turns_firm(self, claim, slot):
        now = self.cluster.now
        planned = (
            Planned(self.slots[c.id].start, c.id, self.members[c.id].project, c.submitted)
            for c in self.claims
            if c.id in self.slots
        )
        return slot.start - now <= DAY or claim.id in turns.firm_by_age(planned, DAY, now)

    def _entry(self, claim):
        size = claim.demand.gpus * claim.length
        return Entry(
            claim.id, self.members[claim.id], claim.tier, claim.submitted, size, claim.firm
        )

    def _reorder(self, rule, argument):
        placed = sorted((c for c in self.claims if c.place), key=lambda claim: claim.rank)
        held = turns.held_lately(self.uses.values(), self.cluster.now)
        queue = [entry.id for entry in rule([*map(self._entry, placed)], argument, held)]
        self.claims = [replace(claim, place=queue.index(claim.id) + 1) for claim in self.claims]

    def _join(self):
        self._reorder(turns.join, [self._entry(c) for c in self.claims if not c.place])

    def arrival(self):
        super().arrival()
        self._join()

    def pin(self):
        super().pin()
        self._join()

    def cancellation(self):
        before = {claim.id for claim in self.claims}
        super().cancellation()
        for gone in before - {claim.id for claim in self.claims}:
            self._reorder(turns.move_forward, self.members[gone].project)

    def time(self):
        waiting = self.claims
        super().time()
        for claim in set(waiting) - set(self.claims):
            start, end, *_ = self.slots[claim.id]
            self.uses[claim.id] = Use(self.members[claim.id], claim.demand.gpus, start, end)


class _HistoryWithPorts(_History):
    """Equal nodes whose ports fail and recover, and many claims that span two of them."""

    events = EVENTS | {"port": 4}

    def __init__(self, rng):
        super().__init__(rng, FOREVER)
        self.cluster = replace(self.cluster, nodes=dict.fromkeys(range(1, 5), A100))

    def _claim(self):
        claim = super()._claim()
        return replace(claim, demand=Demand(16)) if self.rng.random() < 0.4 else claim

    def port(self):
        changed = {self._node()}
        self.cluster = replace(self.cluster, port_trouble=self.cluster.port_trouble ^ changed)
        return changed
