"""The timeline's nodes, each with its bookings and its maintenance."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import Count, F, QuerySet

from core_app.models import Person, Policy
from core_app.queries.search import search_filter
from scheduler_app.models import Gpu, MaintenanceWindow, Node
from scheduler_app.queries.occupancy import nodes_with_gpus
from scheduler_app.queries.snapshot import is_unavailable

from .bookings import Booking, bookings_between


@dataclass(frozen=True)
class Schedule:
    node: Node
    gpus: int
    unavailable: bool
    bookings: list[Booking]
    maintenance: list[MaintenanceWindow]


def nodes_matching(text: str) -> QuerySet[Node]:
    return nodes_with_gpus().filter(search_filter(Node, ["name", "gpu_model"], text.split()))


def schedules_of(
    nodes: list[Node],
    since: datetime,
    until: datetime,
    viewer: Person,
    policy: Policy,
    now: datetime,
) -> list[Schedule]:
    confirmed = Gpu.objects.filter(node__in=nodes, status=Gpu.Status.CONFIRMED).order_by()
    sizes = dict(confirmed.values_list("node").annotate(Count("pk")))
    bookings = bookings_between(nodes, since, until, viewer, now)
    windows = _windows_between(nodes, since, until)
    return [
        Schedule(
            node,
            sizes.get(node.pk, 0),
            is_unavailable(node, policy, now),
            bookings[node.pk],
            windows[node.pk],
        )
        for node in nodes
    ]


def _windows_between(
    nodes: list[Node], since: datetime, until: datetime
) -> defaultdict[int, list[MaintenanceWindow]]:
    windows = MaintenanceWindow.objects.ahead(since).filter(starts_at__lt=until)
    by_node: Any = windows.filter(nodes__in=nodes).annotate(on=F("nodes"))
    found = defaultdict(list)
    for window in by_node:
        found[window.on].append(window)
    return found
