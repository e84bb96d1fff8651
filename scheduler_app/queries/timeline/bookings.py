"""Who holds each node's GPUs and when, and how much of that a viewer may see."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

from core_app.models import Person
from scheduler_app.models import Allocation, MaintenanceWindow, Node, Placement, State
from scheduler_app.queries.gpu_hours import given_back_between

KINDS = PAST, RUNNING, FIRM, TENTATIVE = "past", "running", "firm", "tentative"
# The only fields of an allocation and its project that a bar of the timeline needs.
BAR_FIELDS = [
    *["title", "state", "firm", "is_loan"],
    *["starts_at", "ends_at", "stopped_at", "project__name"],
]


class Booking(NamedTuple):
    """The GPUs and times of one allocation on one node."""

    kind: str
    project: str
    gpus: int
    start: datetime
    end: datetime
    ours: bool
    allocation: Allocation | None  # only where the viewer may open it
    is_loan: bool


# A node's id, an allocation, the kind of booking, its number of GPUs and its end
Use = tuple[int, Allocation, str, int, datetime]


def bookings_between(
    nodes: list[Node], since: datetime, until: datetime, viewer: Person, now: datetime
) -> defaultdict[int, list[Booking]]:
    """The bookings that overlap that time, by node and in order of start."""
    projects = viewer.current_projects()
    uses = [*_placed(nodes, since, until, now), *_given_back(nodes, since, until)]
    found = defaultdict(list)
    for node, allocation, kind, gpus, end in uses:
        start, ours = allocation.starts_at, allocation.project_id in projects
        assert start
        opens = allocation if ours or viewer.is_staff else None
        project = allocation.project.name
        found[node].append(
            Booking(kind, project, gpus, start, end, ours, opens, allocation.is_loan)
        )
    for bookings in found.values():
        bookings.sort(key=lambda booking: booking.start)
    return found


def _placed(nodes: list[Node], since: datetime, until: datetime, now: datetime) -> Iterator[Use]:
    placements = (
        Placement.objects.filter(node__in=nodes, allocation__starts_at__lt=until)
        .filter(allocation__ends_at__gt=since)
        .exclude(allocation__stopped_at__lte=since)
        .select_related("allocation__project")
        .only("node", "gpus", *(f"allocation__{name}" for name in BAR_FIELDS))
        .order_by("allocation__starts_at", "-gpus", "pk")
    )
    # The window that stops a job may be outside that time, or on another node.
    cuts = MaintenanceWindow.objects.cuts(now)
    for placement in placements:
        allocation = placement.allocation
        end = allocation.held_until
        assert end
        end = min(end, cuts.get(allocation.pk, end))
        if end > since:
            yield placement.node_id, allocation, _kind(allocation), placement.gpus, end


def _given_back(nodes: list[Node], since: datetime, until: datetime) -> Iterator[Use]:
    """The GPUs that were given back together are one booking."""
    holdings: Any = (
        given_back_between(since, until)
        .filter(gpu__node__in=nodes)
        .select_related("allocation__project", "gpu")
        .only("given_back_at", "gpu__node", *(f"allocation__{name}" for name in BAR_FIELDS))
    )
    counts = Counter((each.gpu.node_id, each.allocation, each.given_back_at) for each in holdings)
    for (node, allocation, end), gpus in counts.items():
        if end > max(since, allocation.starts_at):
            yield node, allocation, PAST, gpus, end


def _kind(allocation: Allocation) -> str:
    if allocation.is_waiting:
        return FIRM if allocation.firm else TENTATIVE
    return PAST if allocation.state == State.ENDED else RUNNING
