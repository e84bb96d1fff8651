"""Lays out the timeline: a row for each node, a lane for each GPU, and bars for allocations."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property
from itertools import groupby

from django.utils import timezone

from core_app.models import Person, Policy
from core_app.utils.formats import format_day
from scheduler_app.models import Allocation, MaintenanceWindow, Node
from scheduler_app.queries.timeline.bookings import Booking
from scheduler_app.queries.timeline.schedules import schedules_of

SPANS = {"day": 1, "week": 7, "month": 30}
# In pixels
LANE, COMPACT_LANE, LOWEST_ROW = 15, 4, 28
LABEL_HEIGHT = 13
# In per cent of the axis
LETTER_WIDTH, THINNEST = 0.65, 0.25


@dataclass(frozen=True)
class Span:
    """A position and a width on the time axis, as SVG percentages."""

    x: str
    width: str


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

    def place(self, start: datetime, end: datetime) -> Span:
        left = self.at(start)
        return Span(f"{left:.3f}%", f"{max(self.at(end) - left, THINNEST):.3f}%")

    def ticks(self) -> Iterator[tuple[str, str]]:
        if self.days == 1:
            marks = [(self.midnight(0, hour), "H:i") for hour in range(0, 24, 2)]
        else:
            style = "D j" if self.days <= 7 else "j M"
            marks = [
                (self.midnight(day), style) for day in range(0, self.days, 1 + self.days // 15)
            ]
        for moment, style in marks:
            yield f"{self.at(moment):.3f}%", format_day(timezone.localtime(moment), style)


@dataclass(frozen=True)
class Bar:
    x: str
    width: str
    y: str
    height: str
    label: str
    kind: str
    project: str
    gpus: int
    start: datetime
    end: datetime
    ours: bool
    allocation: Allocation | None  # only where the viewer may open it
    is_loan: bool = False


@dataclass
class Row:
    node: Node
    gpus: int
    height: int
    unavailable: bool
    bars: list[Bar] = field(default_factory=list)
    windows: list[tuple[Span, MaintenanceWindow]] = field(default_factory=list)
    taken_until: dict[int, datetime] = field(default_factory=dict)  # by lane
    extra_lanes: int = 0  # for bookings beyond its GPUs, as when some have been retired since

    def take_lanes(
        self, wanted: int, start: datetime, end: datetime
    ) -> Iterator[tuple[float, float]]:
        """The top and height of each piece of a bar, from 0 to 1. Call it in order of start."""
        lanes = self.gpus + self.extra_lanes
        free = [lane for lane in range(lanes) if self.taken_until.get(lane, start) <= start]
        for first, count in _runs(free, wanted):
            self.taken_until |= dict.fromkeys(range(first, first + count), end)
            yield first / lanes, count / lanes


def timeline_rows(
    nodes: list[Node],
    scale: Scale,
    viewer: Person,
    policy: Policy,
    now: datetime,
    compact: bool = False,
) -> list[Row]:
    rows, lane = [], COMPACT_LANE if compact else LANE
    for schedule in schedules_of(nodes, scale.start, scale.end, viewer, policy, now):
        gpus = schedule.gpus
        lanes = max(gpus, _most_at_once(schedule.bookings))
        height = max(lanes * lane, LOWEST_ROW)
        row = Row(schedule.node, gpus, height, schedule.unavailable, extra_lanes=lanes - gpus)
        for booking in schedule.bookings:
            row.bars += _bars(booking, row, scale)
        row.windows = [(scale.place(w.starts_at, w.ends_at), w) for w in schedule.maintenance]
        rows.append(row)
    return rows


def _most_at_once(bookings: list[Booking]) -> int:
    most = 0
    current: list[Booking] = []
    for booking in bookings:
        current = [*(each for each in current if each.end > booking.start), booking]
        most = max(most, sum(each.gpus for each in current))
    return most


def _bars(booking: Booking, row: Row, scale: Scale) -> Iterator[Bar]:
    kind, project, gpus, start, end, ours, allocation, is_loan = booking
    span, name = scale.place(start, end), _truncate(project, scale.at(end) - scale.at(start))
    for top, part in row.take_lanes(gpus, start, end):
        label = name if part * row.height >= LABEL_HEIGHT else ""
        box = span.x, span.width, f"{top:.2%}", f"{part:.2%}"
        yield Bar(*box, label, kind, project, gpus, start, end, ours, allocation, is_loan)


def _truncate(name: str, width: float) -> str:
    """Truncate the name, because SVG text has no automatic ellipsis."""
    room = int(width / LETTER_WIDTH)
    if len(name) < room:
        return name
    return f"{name[: room - 2]}…" if room > 4 else ""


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
