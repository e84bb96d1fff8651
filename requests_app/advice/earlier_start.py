"""When a request would start, and which changes to it would make it start sooner."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import combinations
from math import ceil

from core_app.rules.working_hours import ANY_TIME, Flexibility
from scheduler_app.models import Allocation, HardwareDemand
from scheduler_app.planner import FOREVER, Claim, Slot
from scheduler_app.queries.node_options import Forecast
from scheduler_app.queries.snapshot import Snapshot, from_timestamp

from .hardware import Hardware

HOUR = 3600
MIN_GAIN_SECONDS = 30 * 60  # seconds; a smaller gain is not suggested
MIN_SHARE_OF_HOURS = 1 / 4  # of the requested hours; less would be a different job
MAX_HARDWARE_OPTIONS = 3


@dataclass(frozen=True)
class Change:
    """One way to start sooner. Only one of `boxes`, `hardware` and `hours` is set."""

    starts_at: datetime
    gain: timedelta | None  # None if the unchanged request has no slot
    boxes: tuple[str, ...] = ()
    hardware: Hardware | None = None
    hours: int | None = None

    @property
    def box_labels(self) -> list[str]:
        return [str(f.verbose_name) for f in HardwareDemand._meta.fields if f.name in self.boxes]

    @property
    def as_fields(self) -> dict[str, object]:
        if self.hardware:
            return self.hardware.as_fields
        return {"hours": self.hours} if self.hours else dict.fromkeys(self.boxes, True)


class StartForecast:
    def __init__(
        self, snapshot: Snapshot, claim: Claim, allocation: Allocation | None = None
    ) -> None:
        self._claim = claim
        self.forecast = Forecast(snapshot, replace(claim, flexibility=ANY_TIME), allocation)
        # A flexibility checkbox also raises the rank, so the forecast needs those claims first.
        unticked = [box for box in Flexibility._fields if not getattr(claim.flexibility, box)]
        self._with_boxes = {
            boxes: self._start(self._ticking(boxes))
            for count in range(len(unticked), 0, -1)
            for boxes in combinations(unticked, count)
        }
        slot = self.forecast.slot(claim)
        self.slot: Slot | None = slot and self.forecast.plan.explain(claim, slot)
        self.by_turns = bool(self.slot and self.forecast.is_delayed_by_turns(claim, self.slot))
        self._by = slot.start - MIN_GAIN_SECONDS if slot else FOREVER - 1

    def changes(self, other_hardware: Iterable[Hardware]) -> list[Change]:
        """The soonest first."""
        found = [*self._flexibility(), *self._hardware(other_hardware), *self._hours()]
        return sorted(found, key=lambda change: change.starts_at)

    def _flexibility(self) -> Iterator[Change]:
        """Suggest an extra checkbox only if it gives an even earlier start."""
        by = self._by
        for boxes, start in sorted(self._with_boxes.items(), key=lambda b: (len(b[0]), b[1])):
            if start <= by:
                yield replace(self._change(start), boxes=boxes)
                by = start - MIN_GAIN_SECONDS

    def _hardware(self, others: Iterable[Hardware]) -> Iterator[Change]:
        starts = []
        for other in others:
            demand = self._claim.demand._replace(
                gpus=other.gpus, gpu_model=other.gpu_model, min_vram_gb=other.vram_gb
            )
            starts.append((self._start(replace(self._claim, demand=demand)), other))
        for start, other in sorted(starts)[:MAX_HARDWARE_OPTIONS]:
            if start <= self._by:
                yield replace(self._change(start), hardware=other)

    def _hours(self) -> Iterator[Change]:
        """The longest run, in whole hours, that starts sooner. Longer runs never start earlier."""

        def start_for(hours: int) -> int:
            return self._start(replace(self._claim, length=hours * HOUR))

        asked = self._claim.length / HOUR
        fewer = range(ceil(asked * MIN_SHARE_OF_HOURS), ceil(asked))
        if sooner := fewer[: bisect_right(fewer, self._by, key=start_for)]:
            yield replace(self._change(start_for(sooner[-1])), hours=sooner[-1])

    def _ticking(self, boxes: tuple[str, ...]) -> Claim:
        flexibility = self._claim.flexibility._replace(**dict.fromkeys(boxes, True))
        return replace(self._claim, flexibility=flexibility)

    def _start(self, claim: Claim) -> int:
        slot = self.forecast.slot(claim)
        return slot.start if slot else FOREVER

    def _change(self, start: int) -> Change:
        gain = timedelta(seconds=self.slot.start - start) if self.slot else None
        return Change(from_timestamp(start), gain)
