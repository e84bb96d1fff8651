"""Lays out nodes against time: one lane a GPU, and a bar for each allocation's share of them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property
from itertools import groupby

from django.db.models.functions import Coalesce
from django.utils import timezone
from django.utils.dateformat import format as format_date

from cluster_portal.core.models import Person, Policy, Project

from .models import Allocation, MaintenanceWindow, Node, Placement, State
from .planner import Machine
from .snapshot import is_unavailable

SPANS = {"day": 1, "week": 7, "month": 30}


@dataclass(frozen=True)
class Scale:
    first_day: date
    days: int

    def midnight(self, days_on: int, hour: int = 0) -> datetime:
        local = datetime.combine(self.first_day + timedelta(days=days_on), time(hour))
        return timezone.make_aware(local).astimezone(UTC)

    @cached_property
    def start(self) -> datetime:
        return self.midnight(0)

    @cached_property
    def end(self) -> datetime:
        return self.midnight(self.days)

    def at(self, moment: datetime) -> float:
        return min(max((moment - self.start) / (self.end - self.start), 0), 1) * 100

    def place(self, start: datetime, end: datetime) -> str:
        return f"left:{self.at(start):.3f}%;width:{self.at(end) - self.at(start):.3f}%"

    def ticks(self) -> Iterator[tuple[str, str]]:
        if self.days == 1:
            marks = [(self.midnight(0, hour), "H:i") for hour in range(0, 24, 2)]
        else:
            style = "D j" if self.days <= 7 else "j M"
            marks = [
                (self.midnight(day), style) for day in range(0, self.days, 1 + self.days // 15)
            ]
        for moment, style in marks:
            yield f"left:{self.at(moment):.3f}%", format_date(timezone.localtime(moment), style)


@dataclass(frozen=True)
class Bar:
    style: str
    kind: str  # past, running, firm or tentative
    project: str
    gpus: int
    start: datetime
    end: datetime
    ours: bool
    allocation: Allocation | None  # only where the viewer may open it


@dataclass
class Row:
    node: Node
    gpus: int
    unavailable: bool
    bars: list[Bar] = field(default_factory=list)
    windows: list[tuple[str, MaintenanceWindow]] = field(default_factory=list)


def rows(
    nodes: dict[Node, Machine], scale: Scale, viewer: Person, policy: Policy, now: datetime
) -> list[Row]:
    laid = {n.pk: Row(n, m.gpus, is_unavailable(n, policy, now)) for n, m in nodes.items()}
    ours = set(Project.objects.with_member(viewer).values_list("pk", flat=True))
    placements = (
        Placement.objects.filter(node__in=laid, allocation__starts_at__lt=scale.end)
        .annotate(until=Coalesce("allocation__stopped_at", "allocation__ends_at"))
        .filter(until__gt=scale.start)
        .select_related("allocation__project")
        .order_by("allocation__starts_at", "-gpus", "pk")
    )
    taken: dict[int, dict[int, datetime]] = defaultdict(dict)  # until when, by node and lane
    for placement in placements:
        allocation, row = placement.allocation, laid[placement.node_id]
        start, end = allocation.starts_at, allocation.stopped_at or allocation.ends_at
        assert start and end
        free = [lane for lane in range(row.gpus) if taken[row.node.pk].get(lane, start) <= start]
        mine = allocation.project_id in ours
        for first, count in _runs(free, placement.gpus):
            taken[row.node.pk] |= dict.fromkeys(range(first, first + count), end)
            lanes = f"top:{100 * first / row.gpus:.2f}%;height:{100 * count / row.gpus:.2f}%"
            row.bars.append(
                Bar(
                    f"{scale.place(start, end)};{lanes}",
                    _kind(allocation),
                    allocation.project.name,
                    placement.gpus,
                    start,
                    end,
                    mine,
                    allocation if mine or viewer.is_staff else None,
                )
            )
    windows = MaintenanceWindow.objects.ahead(scale.start).filter(starts_at__lt=scale.end)
    for window in windows.prefetch_related("nodes"):
        for node in window.nodes.all():
            if node.pk in laid:
                laid[node.pk].windows.append(
                    (scale.place(window.starts_at, window.ends_at), window)
                )
    return list(laid.values())


def _runs(free: list[int], wanted: int) -> list[tuple[int, int]]:
    """(first lane, lanes): one piece if some run of free lanes is long enough, or else several."""
    runs = [
        (lanes[0], len(lanes))
        for _offset, group in groupby(enumerate(free), lambda pair: pair[1] - pair[0])
        for lanes in [[lane for _index, lane in group]]
    ]
    pieces = []
    for first, count in sorted(runs, key=lambda run: run[1] < wanted):
        if wanted:
            pieces.append((first, min(count, wanted)))
            wanted -= pieces[-1][1]
    return pieces


def _kind(allocation: Allocation) -> str:
    if allocation.is_waiting:
        return "firm" if allocation.firm else "tentative"
    return "past" if allocation.state == State.ENDED else "running"
