"""Advice on a request, for its author and its reviewer. It never blocks the request."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from math import ceil

from requests_app.models import GpuRequest, Method
from scheduler_app.models import Allocation
from scheduler_app.planner import Machine, Reason
from scheduler_app.queries.node_options import Forecast
from scheduler_app.queries.snapshot import Snapshot, from_timestamp
from scheduler_app.queries.validation import describe_cluster
from scheduler_app.queries.wait_reasons import UNAVAILABLE, wait_explained, wait_reason

from . import vram
from .earlier_start import Change, StartForecast
from .hardware import Hardware, Verdict, compare_with_estimate, matching_hardware, smallest_hardware


@dataclass(frozen=True)
class MemoryNeed:
    method: Method
    estimate: vram.Estimate
    smallest: Hardware | None


@dataclass(frozen=True)
class Start:
    priority: str
    at: datetime | None
    until: datetime | None
    reason: str
    misses_deadline: bool
    sooner: list[Change]


class Advice:
    """The advice that the request's filled-in fields allow. Call `plan` to add the start time."""

    assumed = vram.ASSUMPTIONS
    start: Start | None = None

    def __init__(self, request: GpuRequest, machines: Collection[Machine]) -> None:
        self.request, self._machines = request, machines
        size = request.parameters_b
        estimates = [vram.estimate(size, workload) for workload in vram.Workload] if size else []
        self.needs = [
            MemoryNeed(Method(e.workload), e, smallest_hardware(e, machines)) for e in estimates
        ]
        chosen = vram.workload_of(request.method)
        self.need = next((need for need in self.needs if need.estimate.workload == chosen), None)
        self.asked = matching_hardware(request.demand, machines) if request.gpus else []

    @property
    def is_impossible(self) -> bool:
        return bool(self.request.gpus and not self.asked)

    @property
    def cluster(self) -> str:
        return describe_cluster(list(self._machines))

    @property
    def verdict(self) -> Verdict | None:
        if not (self.need and self.asked):
            return None
        return compare_with_estimate(self.need.estimate, self.asked, self.need.smallest)

    @property
    def per_gpu_gb(self) -> int:
        assert self.need
        return ceil(self.need.estimate.per_gpu_gb(self.request.gpus))

    def plan(self, allocation: Allocation, snapshot: Snapshot) -> Forecast:
        """Plan the unsaved allocation that approval would queue. Return the forecast for reuse."""
        outlook = StartForecast(snapshot, snapshot.claim(allocation), allocation)
        slot, deadline = outlook.slot, allocation.deadline
        until = from_timestamp(slot.end) if slot else None
        self.start = Start(
            priority=allocation.priority,
            at=from_timestamp(slot.start) if slot else None,
            until=until,
            reason=_reason(outlook, allocation, snapshot),
            misses_deadline=bool(until and deadline and until > deadline),
            sooner=outlook.changes(self._other_hardware()),
        )
        return outlook.forecast

    def _other_hardware(self) -> set[Hardware]:
        """Alternatives: the same number of GPUs of another model, and the smallest that fits."""
        if not self.asked:
            return set()
        enough = self.asked[0].vram_gb
        if self.need:
            enough = min(enough, self.per_gpu_gb)
        elif self.request.min_vram_gb:
            enough = self.request.min_vram_gb
        others = {
            Hardware(self.request.gpus, machine.vram_gb, machine.gpu_model)
            for machine in self._machines
            if machine.vram_gb >= enough
        }
        if self.need and self.need.smallest:
            others.add(self.need.smallest)
        return others - set(self.asked)


def _reason(outlook: StartForecast, allocation: Allocation, snapshot: Snapshot) -> str:
    """The wait reason as the queue shows it, but without the name of the project ahead."""
    slot = outlook.slot
    reason = wait_reason(allocation, slot, snapshot, outlook.by_turns) if slot else UNAVAILABLE
    if reason == Reason.NOW:
        return ""
    return wait_explained(Allocation(wait_reason=reason))
