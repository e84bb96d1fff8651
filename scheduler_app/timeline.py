"""Lays out nodes against time: one lane a GPU, and a bar for each allocation's share of them."""

from collections.abc import Iterable, Iterator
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
    taken_until: dict[int, datetime] = field(default_factory=dict)  # by lane

    def take_lanes(self, wanted: int, start: datetime, end: datetime) -> Iterator[str]:
        """The style of each piece of a bar. Bars must come in order of start."""
        free = [lane for lane in range(self.gpus) if self.taken_until.get(lane, start) <= start]
        for first, count in _runs(free, wanted):
            self.taken_until |= dict.fromkeys(range(first, first + count), end)
            yield f"top:{100 * first / self.gpus:.2f}%;height:{100 * count / self.gpus:.2f}%"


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
    _mark_windows(laid, scale)
    cuts = _cuts(placements, laid, now)
    for placement in placements:
        allocation = placement.allocation
        start, end = allocation.starts_at, allocation.stopped_at or allocation.ends_at
        assert start and end
        end, mine = min(end, cuts.get(allocation.pk, end)), allocation.project_id in ours
        row, opens = laid[placement.node_id], allocation if mine or viewer.is_staff else None
        kind, project = _kind(allocation), allocation.project.name
        for lanes in row.take_lanes(placement.gpus, start, end):
            style = f"{scale.place(start, end)};{lanes}"
            row.bars.append(Bar(style, kind, project, placement.gpus, start, end, mine, opens))
    return list(laid.values())


def _mark_windows(laid: dict[int, Row], scale: Scale) -> None:
    windows = MaintenanceWindow.objects.ahead(scale.start).filter(starts_at__lt=scale.end)
    for window in windows.prefetch_related("nodes"):
        style = scale.place(window.starts_at, window.ends_at)
        for node in window.nodes.all():
            if node.pk in laid:
                laid[node.pk].windows.append((style, window))


def _cuts(
    placements: Iterable[Placement], laid: dict[int, Row], now: datetime
) -> dict[int, datetime]:
    """By running allocation, when maintenance will stop it."""
    cuts: dict[int, datetime] = {}
    for placement in placements:
        for _style, window in laid[placement.node_id].windows:
            if placement.allocation.is_running and window.ends_at > now:
                sooner = cuts.get(placement.allocation_id, window.starts_at)
                cuts[placement.allocation_id] = min(sooner, window.starts_at)
    return cuts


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
