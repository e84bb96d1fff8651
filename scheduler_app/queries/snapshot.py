"""Reads the database into the plain values that the planner takes.

Loans are left out, as if their GPUs were free: see `loans.capacity`.

Every sweep and most services take a snapshot under the lock. So it makes few queries, and uses
`values_list` for the rows that a large cluster has thousands of.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, NamedTuple

from django.db.models import Count, Exists, F, OuterRef, Q, QuerySet

from core_app.models import Policy
from scheduler_app.backends import BACKENDS
from scheduler_app.backends.gpu_processes import has_early_job
from scheduler_app.models import (
    Allocation,
    EndReason,
    Gpu,
    HealthFinding,
    Holding,
    MaintenanceWindow,
    Node,
    Placement,
    State,
    Wait,
)
from scheduler_app.models.allocations import ROOM_HELD_FOR, WAITING, held_since, room_held_until
from scheduler_app.models.health import PORT_TROUBLE
from scheduler_app.planner import FOREVER, Claim, Cluster, Hold, Machine, Plan, Share, Window
from scheduler_app.rules.gpu_catalog import spellings

NO_NODES: frozenset[int] = frozenset()
SHARE_COLUMNS = ("allocation", "node", "gpus", "cpus", "ram_gb", "storage_gb")
Shares = defaultdict[int, dict[int, Share]]  # by allocation, then by node


def to_timestamp(moment: datetime) -> int:
    return int(moment.timestamp())


def from_timestamp(timestamp: int) -> datetime:
    return datetime.fromtimestamp(timestamp, UTC)


def machines() -> dict[Node, Machine]:
    """The hardware of each node that has confirmed GPUs."""
    return _machines(Node.objects.all())


def _machines(nodes: QuerySet[Any]) -> dict[Any, Machine]:
    confirmed = Count("gpus", filter=Q(gpus__status=Gpu.Status.CONFIRMED))
    nodes = nodes.annotate(size=confirmed).filter(size__gt=0).order_by("name")
    spelling = spellings(node.gpu_model for node in nodes)
    return {
        n: Machine(
            spelling[n.gpu_model],
            *(n.vram_gb, n.size, n.cpus, n.ram_gb, n.storage_gb, n.exclusive, n.backend),
        )
        for n in nodes
    }


def is_unavailable(node: Node, policy: Policy, now: datetime) -> bool:
    silent = node.seen_at is None or now - node.seen_at >= policy.silent_after
    return silent or node.out_of_service_since is not None


@dataclass
class Snapshot:
    cluster: Cluster
    nodes: dict[int, Node]
    waiting: dict[int, Allocation]
    waits: dict[int, datetime]  # until when each person gets no new slot
    # Both are by waiting allocation.
    placed: Shares
    assigned: defaultdict[int, set[int]]
    ended: frozenset[int] = frozenset()  # holders that are in `cluster` only for their gap or room
    faulty: list[Hold] = field(default_factory=list)  # the holds in `cluster` of faulty GPUs
    faulty_held: Counter[tuple[int, int]] = field(default_factory=Counter)  # by holder and node
    fair_turns: bool = False
    waits_in_force: list[Wait] = field(default_factory=list)

    @cached_property
    def places(self) -> dict[int, int]:
        """The waiting allocations in order of turn, numbered from 1. Empty if turns are off."""
        if not self.fair_turns:
            return {}
        queue = sorted(self.waiting.values(), key=lambda allocation: allocation.turn_order)
        return {allocation.pk: place for place, allocation in enumerate(queue, 1)}

    def wait_for(self, allocation: Allocation) -> datetime | None:
        """Until when a termination of its requester holds this allocation back."""
        if allocation.requester_id not in self.waits:
            return None
        own = (wait for wait in self.waits_in_force if wait.person_id == allocation.requester_id)
        return max((wait.until for wait in own if not wait.spares(allocation)), default=None)

    def healthy_part(self, holder: int, node: int, share: Share) -> Share:
        """A holder's share without its faulty GPUs, which have holds of their own."""
        return _less_gpus(share, self.faulty_held[holder, node])

    def names(self, nodes: Iterable[int]) -> str:
        return " + ".join(sorted(self.nodes[pk].name for pk in nodes))

    def claim(self, allocation: Allocation) -> Claim:
        """The planner's view of an allocation, which may be unsaved and then has no place."""
        floors = [allocation.earliest_start, self.wait_for(allocation)]
        return Claim(
            id=allocation.pk or FOREVER,
            demand=allocation.demand,
            length=int(allocation.duration.total_seconds()),
            priority=int(allocation.priority[1]),
            submitted=allocation.submitted_at.timestamp(),
            flexibility=allocation.flexibility,
            not_before=max((to_timestamp(floor) for floor in floors if floor), default=0),
            only_on=frozenset(self.assigned.get(allocation.pk, ())),
            start_sooner=allocation.start_sooner,
            pinned=allocation.pinned,
            firm=allocation.firm,
            promised=to_timestamp(allocation.promised_at) if allocation.promised_at else None,
            start=to_timestamp(allocation.starts_at) if allocation.starts_at else None,
            nodes=frozenset(self.placed.get(allocation.pk, ())),
            place=self.places.get(allocation.pk),
        )

    def claims(self, but: Allocation | None = None) -> list[Claim]:
        return [self.claim(each) for each in self.waiting.values() if each != but]

    def as_it_stands(self, firm_only: bool, but: Allocation | None = None) -> Plan:
        """The current plan with no slot moved, to see what fits around the slots."""
        fixed = []
        for claim in self.claims(but):
            end = self.waiting[claim.id].ends_at  # maintenance may cut a late start short
            if claim.start and end and (claim.firm or not firm_only):
                claim = replace(claim, promised=claim.start, length=to_timestamp(end) - claim.start)
                fixed.append(replace(claim, firm=True, start_sooner=False))
        return Plan(self.cluster, fixed)

    @cached_property
    def empty(self) -> Plan:
        """The plan if every node were up and free, to see what could ever fit."""
        return Plan(replace(self.cluster, holds=(), maintenance=(), port_trouble=NO_NODES))

    @cached_property
    def with_healthy_ports(self) -> Plan:
        return Plan(replace(self.cluster, port_trouble=NO_NODES))

    @cached_property
    def with_healthy_gpus(self) -> Plan:
        holds = Counter(self.cluster.holds) - Counter(self.faulty)
        return Plan(replace(self.cluster, holds=list(holds.elements()), port_trouble=NO_NODES))


def take_snapshot(policy: Policy, now: datetime, as_free: Container[int] = ()) -> Snapshot:
    """The GPUs in `as_free` count as free, even if they are in use with no holder."""
    troubled = HealthFinding.objects.filter(cleared_at=None, code__in=PORT_TROUBLE).values("node")
    offered = _machines(Node.objects.annotate(has_port_trouble=Q(pk__in=troubled)))
    nodes = {node.pk: node for node in offered}
    waiting = list(Allocation.objects.planned().select_related("project", "requester"))
    placed, assigned = _shares_of_waiting(), _assigned_nodes()
    maintenance = MaintenanceWindow.objects.ahead(now)
    windows = [
        Window(node, to_timestamp(start), to_timestamp(end))
        for node, start, end in maintenance.values_list("nodes", "starts_at", "ends_at")
        if node in nodes
    ]
    obstacles = [
        backend.obstacles(own, policy, now)
        for name, backend in BACKENDS.items()
        if (own := [node for node in offered if node.backend == name])
    ]
    explained = {pk for each in obstacles for pk in each.explained}
    holders = _holders(policy, now)
    doubtful = list(_faulty_or_not_seen_free(policy, now))
    faulty = [gpu for gpu in doubtful if gpu.faulty_since]
    faulty_holds = list(_holds_of_faulty_gpus(faulty, offered))
    faulty_held = _count_by_holder(faulty, now) if faulty else Counter()
    for holder, shares in holders.items() if faulty_held else ():
        shares |= {n: _less_gpus(share, faulty_held[holder.id, n]) for n, share in shares.items()}
    busy = [gpu for gpu in doubtful if not gpu.faulty_since and gpu.pk not in as_free]
    holds = [
        *faulty_holds,
        *_holds_of_allocations(holders, policy, now, windows),
        *_holds_of_busy_gpus(busy, nodes, policy, now, waiting, placed, explained),
        *(hold for each in obstacles for hold in each.holds),
        *(
            Hold(node.pk, Share(machine.gpus), FOREVER)
            for node, machine in offered.items()
            if is_unavailable(node, policy, now)
        ),
    ]
    cluster = Cluster(
        now=to_timestamp(now),
        nodes={node.pk: machine for node, machine in offered.items()},
        working_hours=policy.working_hours,
        gap=int(policy.holder_gap.total_seconds()),
        holds=[hold for hold in holds if hold.node in nodes],
        maintenance=[*windows, *(window for each in obstacles for window in each.windows)],
        late_from=policy.minute_seconds,
        late_within=int(policy.occupied_after.total_seconds()),
        port_trouble=frozenset(node.pk for node in offered if node.has_port_trouble),
    )
    waits = list(Wait.objects.in_force(now).select_related("allocation").order_by("until"))
    return Snapshot(
        cluster,
        nodes,
        waiting={each.pk: each for each in waiting},
        waits={wait.person_id: wait.until for wait in waits},
        placed=placed,
        assigned=assigned,
        ended=frozenset(holder.id for holder in holders if holder.state == State.ENDED),
        faulty=faulty_holds,
        faulty_held=faulty_held,
        fair_turns=policy.fair_turns,
        waits_in_force=waits,
    )


def _shares_of_waiting() -> Shares:
    shares: Shares = defaultdict(dict)
    placements = Placement.objects.filter(allocation__state__in=WAITING)
    for pk, node, *share in placements.values_list(*SHARE_COLUMNS):
        shares[pk][node] = Share(*share)
    return shares


def _assigned_nodes() -> defaultdict[int, set[int]]:
    assigned = defaultdict(set)
    rows = Allocation.objects.waiting().filter(assigned_nodes__isnull=False).order_by()
    for pk, node in rows.values_list("pk", "assigned_nodes"):
        assigned[pk].add(node)
    return assigned


class _Holder(NamedTuple):
    """The columns of an allocation that decide until when its hardware is taken."""

    id: int
    state: str
    backend: str
    stopped_at: datetime | None
    ends_at: datetime
    end_reason: str
    is_trial: bool
    requeued_as: int | None


def _holders(policy: Policy, now: datetime) -> dict[_Holder, dict[int, Share]]:
    """The allocations that hold GPUs or have just left them, each with its share of each node."""
    may_return = Q(end_reason=EndReason.NODE_FAILURE, ended_at__gt=now - ROOM_HELD_FOR)
    holders = Allocation.objects.filter(
        held_since(now - policy.holder_gap) | may_return, is_loan=False
    )
    columns = [*_Holder._fields, *(f"placements__{name}" for name in SHARE_COLUMNS[1:])]
    shares: defaultdict[_Holder, dict[int, Share]] = defaultdict(dict)
    # With an order, SQLite would read every allocation that there has ever been.
    for *holder, node, gpus, cpus, ram, storage in holders.order_by().values_list(*columns):
        if node is not None:  # a cancelled allocation has no placement
            shares[_Holder(*holder)][node] = Share(gpus, cpus, ram, storage)
    return dict(sorted(shares.items(), reverse=True))


def _holds_of_allocations(
    holders: dict[_Holder, dict[int, Share]], policy: Policy, now: datetime, windows: list[Window]
) -> Iterator[Hold]:
    """The hardware that allocations hold, until their end plus the gap between holders.

    An allocation that an outage has just stopped counts as running, so that it can be re-queued
    on the same hardware.
    """
    gap, current = int(policy.holder_gap.total_seconds()), to_timestamp(now)
    soonest = to_timestamp(policy.ceil_minute(now + policy.minute))
    closes: dict[int, int] = {}
    for window in windows:
        closes[window.node] = min(window.start, closes.get(window.node, FOREVER))
    for holder, shares in holders.items():
        pk, state, backend, stopped_at, ends_at, end_reason, is_trial, requeued_as = holder
        kept = not requeued_as and room_held_until(end_reason, is_trial, stopped_at, ends_at, now)
        held_until = stopped_at or ends_at
        leaves = to_timestamp(ends_at if kept else held_until)
        if state == State.ENDED and not kept:
            end = leaves + gap
        elif state == State.STOPPING and now - held_until >= policy.occupied_after:
            end = FOREVER
        else:
            end = min(leaves, *(closes.get(node, FOREVER) for node in shares)) + gap
            # If the backend would start the next holder's jobs by itself, delay them in advance.
            early = state == State.STOPPING and BACKENDS[backend].STARTS_UNATTENDED
            end = end if end > (soonest if early else current) else soonest
        if end > current:
            yield from (Hold(node, share, end, pk) for node, share in shares.items())


def _holds_of_faulty_gpus(gpus: list[Gpu], offered: dict[Node, Machine]) -> Iterator[Hold]:
    """Where the backend picks each job's GPUs, one faulty GPU closes its whole node."""
    counts = Counter(gpu.node_id for gpu in gpus)
    for node, machine in offered.items():
        if count := counts[node.pk]:
            closed = machine.gpus if BACKENDS[node.backend].HAS_JOBS else count
            yield Hold(node.pk, Share(closed, holders=0), FOREVER)


def _count_by_holder(gpus: list[Gpu], now: datetime) -> Counter[tuple[int, int]]:
    """How many of these GPUs each allocation holds on each node, or held until its recent end."""
    until_its_end = Q(released_at__gt=now - ROOM_HELD_FOR, released_at=F("allocation__ended_at"))
    holdings = Holding.objects.kept().filter(Q(released_at=None) | until_its_end, gpu__in=gpus)
    return Counter(holdings.values_list("allocation", "gpu__node"))


def _less_gpus(share: Share, gpus: int) -> Share:
    return share._replace(gpus=max(share.gpus - gpus, 0)) if gpus else share


def _faulty_or_not_seen_free(policy: Policy, now: datetime) -> Iterable[Gpu]:
    """Every faulty GPU, and the unheld ones that are in use or have no recent reading."""
    since = now - policy.holder_gap
    stopped = Allocation.objects.filter(held_since(since), stopped_at__gt=since, is_loan=False)
    just_left = Holding.objects.kept().filter(allocation__in=stopped).values("gpu")
    live = Holding.objects.live().filter(gpu=OuterRef("pk"))
    held, lent = live.filter(allocation__is_loan=False), live.filter(allocation__is_loan=True)
    doubtful = (Q(busy_since__isnull=False) & ~Exists(lent)) | Q(processes__isnull=True)
    doubtful |= Q(observed_at__lte=now - policy.fresh_for) | Q(observed_at__gt=now)
    wanted = (doubtful & ~Exists(held) & ~Q(pk__in=just_left)) | Q(faulty_since__isnull=False)
    return Gpu.objects.filter(wanted, status=Gpu.Status.CONFIRMED)


def _holds_of_busy_gpus(
    gpus: list[Gpu],
    nodes: dict[int, Node],
    policy: Policy,
    now: datetime,
    waiting: list[Allocation],
    placed: Shares,
    explained: set[int],
) -> Iterator[Hold]:
    """GPUs that nobody holds, but that are in use or have no recent reading.

    At first they count as late. If that lasts, they count as unavailable.
    """
    soonest = to_timestamp(policy.ceil_minute(now + max(policy.holder_gap, policy.minute)))
    # If an allocation is due and its team has already launched the job, that job is no block.
    due: defaultdict[int, list[Allocation]] = defaultdict(list)  # by node, once for each GPU
    for allocation in waiting:
        if allocation.promised_at and allocation.promised_at <= now:
            for node in placed[allocation.pk].keys() & nodes.keys():
                due[node] += [allocation] * placed[allocation.pk][node].gpus

    for gpu in gpus:
        if not gpu.seen_after(now - policy.fresh_for):
            gone = gpu.observed_at is None or now - gpu.observed_at >= policy.silent_after
        elif gpu.pk in explained or gpu.busy_since is None:  # or free, and reported after `now`
            continue
        else:
            here = due[gpu.node_id]
            if owner := next((a for a in here if has_early_job(gpu, nodes[gpu.node_id], a)), None):
                here.remove(owner)
                continue
            gone = gpu.busy_since is not None and now - gpu.busy_since >= policy.occupied_after
        yield Hold(gpu.node_id, Share(1, holders=0), FOREVER if gone else soonest)
