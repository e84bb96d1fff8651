"""Before approval: where and when an allocation would start, and why other nodes fail."""

from collections import deque
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from django.utils.translation import gettext as _

from core_app.models import Policy
from core_app.utils.formats import format_short_datetime
from scheduler_app.models import Allocation, Node
from scheduler_app.planner import FOREVER, Claim, Machine, Plan, Slot, spans_nodes
from scheduler_app.rules.turn_delays import delayed_by_turns
from scheduler_app.rules.turns import Entry, Held, Tier, join

from .gpu_hours import held_by_member
from .pinning import Pinning, is_on_time
from .queue import as_entry
from .snapshot import Snapshot, from_timestamp, take_snapshot, to_timestamp
from .validation import misfit_message

MAX_OPTIONS_SHOWN = 8
MAX_NODES_NAMED = 3


@dataclass(frozen=True)
class NodeOption:
    node: Node | None  # None means any node that fits
    machine: Machine | None = None
    starts_at: datetime | None = None
    ends_at: datetime | None = None
    problem: str = ""
    lands_on: str = ""
    misses_deadline: bool = False
    takes_a_firm_slot: bool = False  # true only for a pinned start


class Forecast:
    """Predicts the slots of claims that are not in the queue, reusing one plan.

    It plans the queue only down to the rank of the claim that is asked about, so ask from the
    highest rank to the lowest. The claims are variants of the unsaved `allocation`, and each gets
    the place that approval would give it. Without an allocation, they come last among equals.
    """

    def __init__(
        self, snapshot: Snapshot, highest: Claim, allocation: Allocation | None = None
    ) -> None:
        self.snapshot, self._allocation = snapshot, allocation
        self._places: dict[Tier, float] = {}
        self._claims = sorted(snapshot.claims(), key=lambda claim: claim.rank)
        self._rank = self._placed(highest).rank
        self._behind: deque[Claim] = deque()
        booked = []
        for claim in self._claims:
            if claim.rank < self._rank:
                booked.append(claim)
            elif claim.firm:
                # Otherwise it would move into the time of the claims that are not planned yet.
                booked.append(replace(claim, start_sooner=False))
            else:
                self._behind.append(claim)
        self.plan = Plan(snapshot.cluster, booked)

    def slot(self, claim: Claim) -> Slot | None:
        claim = self._placed(claim)
        assert claim.rank >= self._rank
        self._rank = claim.rank
        while self._behind and self._behind[0].rank < claim.rank:
            self.plan.add(self._behind.popleft())
        return self.plan.earliest(claim)

    def is_delayed_by_turns(self, claim: Claim, slot: Slot) -> bool:
        claims, slots = [*self._claims, self._placed(claim)], self.plan.slots | {claim.id: slot}
        return claim.id in delayed_by_turns(self.snapshot.cluster, claims, slots)

    def _placed(self, claim: Claim) -> Claim:
        if not (self._allocation and self.snapshot.places):
            return claim
        if claim.tier not in self._places:
            arrival = as_entry(self._allocation)._replace(tier=claim.tier)
            # Those ahead keep their places, from 1, so it goes between two of the present ones.
            self._places[claim.tier] = join(self._queue, [arrival], self._held).index(arrival) + 0.5
        return replace(claim, place=self._places[claim.tier])

    @cached_property
    def _queue(self) -> list[Entry]:
        return [as_entry(self.snapshot.waiting[pk]) for pk in self.snapshot.places]

    @cached_property
    def _held(self) -> Held:
        return held_by_member(from_timestamp(self.snapshot.cluster.now))


def snapshot_at_approval(allocation: Allocation, policy: Policy, now: datetime) -> Snapshot:
    """Approval cancels a trial that still waits, which has the same requester and submission."""
    snapshot = take_snapshot(policy, now)
    origin = allocation.requester_id, allocation.submitted_at
    snapshot.waiting = {
        pk: each
        for pk, each in snapshot.waiting.items()
        if not (each.is_trial and (each.requester_id, each.submitted_at) == origin)
    }
    return snapshot


def node_options(
    allocation: Allocation, policy: Policy, now: datetime, pinned: datetime | None = None
) -> list[NodeOption]:
    """The options for an unsaved allocation: any node, then each node by start and tightest fit."""
    snapshot = snapshot_at_approval(allocation, policy, now)
    forecast = Forecast(snapshot, snapshot.claim(allocation), allocation)
    return options_from_forecast(forecast, allocation, pinned)


def options_from_forecast(
    forecast: Forecast, allocation: Allocation, pinned: datetime | None = None
) -> list[NodeOption]:
    snapshot = forecast.snapshot
    claim, offered = snapshot.claim(allocation), snapshot.cluster.nodes
    whole = spans_nodes(claim.demand, offered.values())
    problems = {
        machine: misfit_message(claim.demand, machine, whole) for machine in set(offered.values())
    }
    # A pinned start in the past is an error on its own form field, so ignore it here.
    ahead = pinned and is_on_time(snapshot.cluster.now, pinned)
    pinning = Pinning(snapshot, allocation, pinned) if pinned and ahead else None

    def planned(node: Node | None) -> NodeOption:
        machine = offered[node.pk] if node else None
        there = replace(claim, only_on=frozenset([node.pk])) if node else claim
        slot = (pinning or forecast).slot(there)
        if slot is None:
            return NodeOption(
                node, machine, problem=_("unavailable: silent, occupied or out of service")
            )
        if pinning and not pinning.fits(slot):
            problem = _("not free at the pinned start, but from %(time)s")
            return NodeOption(
                node,
                machine,
                problem=problem % {"time": format_short_datetime(from_timestamp(slot.start))},
            )
        end = from_timestamp(slot.end)
        names = snapshot.names(slot.shares)
        late = allocation.deadline is not None and end > allocation.deadline
        takes = pinning is not None and pinning.takes_a_firm_slot(there)
        return NodeOption(node, machine, from_timestamp(slot.start), end, "", names, late, takes)

    fitting, failing = [], []
    for pk, node in snapshot.nodes.items():
        if problem := problems[offered[pk]]:
            failing.append(NodeOption(node, offered[pk], problem=problem))
        elif whole:
            failing.append(
                NodeOption(node, offered[pk], problem=_("only together with other nodes"))
            )
        else:
            fitting.append(planned(node))

    def rank(option: NodeOption) -> tuple[int, bool, int, int]:
        assert option.machine
        start = to_timestamp(option.starts_at) if option.starts_at else FOREVER
        return start, option.takes_a_firm_slot, option.machine.vram_gb, option.machine.gpus

    return [planned(None), *sorted(fitting, key=rank), *failing]


@dataclass(frozen=True)
class Shortlist:
    """The part of the options that fits on a page."""

    choices: list[NodeOption]
    failing: list[tuple[str, list[str], int]]  # a problem, some nodes with it, and how many more
    left_out: int


def shortlist(options: list[NodeOption], chosen: int | None, search: str = "") -> Shortlist:
    """Keep "any node", the best nodes whose name contains `search`, and the chosen node."""
    anywhere, *nodes = options
    found = [option for option in nodes if search.casefold() in str(option.node).casefold()]
    best = [option for option in found if not option.problem][:MAX_OPTIONS_SHOWN]
    kept = [each for each in nodes if each.node and each.node.pk == chosen and each not in best]
    names: dict[str, list[str]] = {}
    for option in found:
        if option.problem and option not in kept:
            names.setdefault(option.problem, []).append(str(option.node))
    failing = [
        (problem, each[:MAX_NODES_NAMED], len(each[MAX_NODES_NAMED:]))
        for problem, each in sorted(names.items(), key=lambda pair: -len(pair[1]))[
            :MAX_OPTIONS_SHOWN
        ]
    ]
    shown = len(best) + len(kept) + sum(len(named) for _problem, named, _more in failing)
    return Shortlist([anywhere, *kept, *best], failing, len(nodes) - shown)
