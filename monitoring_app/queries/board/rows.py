"""What the board shows. A figure that is None is unknown or too old, and is never zero."""

from dataclasses import dataclass, field
from datetime import datetime
from statistics import fmean

from django.db import models
from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy

from monitoring_app.models.unbooked import stop_query
from scheduler_app.queries.occupancy import GpuCounts


class GpuState(models.TextChoices):
    """The fields of `GpuCounts`."""

    FREE = "free", pgettext_lazy("a GPU", "Free")
    HELD = "held", pgettext_lazy("a GPU", "Allocated")
    OCCUPIED = "occupied", pgettext_lazy("a GPU", "Occupied")
    UNAVAILABLE = "unavailable", pgettext_lazy("a GPU", "Unavailable")


class Health(models.TextChoices):
    OK = "ok", pgettext_lazy("a GPU", "Healthy")
    WARNING = "warning", _("Trouble")
    FAULTY = "faulty", pgettext_lazy("a GPU", "Faulty")  # it needs a reset or a repair
    ACCEPTED = "accepted", _("Fault accepted")  # a sysadmin overruled a finding that still shows
    UNKNOWN = "unknown", pgettext_lazy("a GPU's health", "Unknown")


class Advice(models.TextChoices):
    """The fields of `WasteWatch`."""

    STUCK = "stuck", pgettext_lazy("a GPU's job", "Looks stuck")
    UNUSED = "unused", pgettext_lazy("a GPU", "Unused")


@dataclass(frozen=True)
class Finding:
    code: str
    subject: str
    since: datetime
    text: str


@dataclass(frozen=True)
class Holder:
    project: str
    is_loan: bool
    until: datetime
    ours: bool
    # Only where the viewer may open the allocation
    allocation: int | None = None
    code: str = ""
    title: str = ""
    requester: str = ""
    state: str = ""


@dataclass
class Process:
    pid: int
    user: str
    name: str
    memory_mib: int | None
    stopped: bool
    container: str
    slurm_job: str
    background: bool  # too small to occupy the GPU, as a display manager is
    unbooked: bool
    started: float | None  # in seconds since its node's boot
    started_at: datetime | None = None

    @property
    def part_of(self) -> str:
        """Its container and its job, if it has them."""
        names = {"Docker": self.container[:12], "Slurm": self.slurm_job}
        return " · ".join(f"{kind} {name}" for kind, name in names.items() if name)

    @property
    def stop_query(self) -> str:
        return stop_query(vars(self))


@dataclass
class GpuRow:
    id: int
    uuid: str
    index: int
    state: GpuState
    holder: Holder | None
    advice: Advice | None  # only where the viewer may open the allocation
    processes: list[Process] | None
    memory_used_mib: int | None
    memory_total_mib: int | None
    leftover_mib: int | None
    fault: str  # why it cannot be read
    faulty_since: datetime | None
    findings: list[Finding]
    has_accepted_finding: bool
    in_trouble: bool
    mine: bool
    # `Board.complete` fills in the rest.
    health: Health = Health.UNKNOWN
    utilization: float | None = None  # of its last minute
    last_hour: list[float | None] = field(default_factory=list)  # by minute, oldest first
    power_w: float | None = None
    power_limit_w: float | None = None
    temperature_c: float | None = None

    @property
    def last_hour_mean(self) -> float | None:
        known = [value for value in self.last_hour if value is not None]
        return fmean(known) if known else None

    @property
    def fault_is_a_finding(self) -> bool:
        return any(finding.code == self.fault for finding in self.findings)

    @property
    def unbooked(self) -> bool:
        return any(process.unbooked for process in self.processes or [])


@dataclass(frozen=True)
class Disk:
    mount: str
    used_mib: float | None
    free_mib: float | None

    @property
    def percent(self) -> float | None:
        """As `df` shows it."""
        if self.used_mib is None or self.free_mib is None or not self.used_mib + self.free_mib:
            return None
        return 100 * self.used_mib / (self.used_mib + self.free_mib)


@dataclass
class NodeRow:
    id: int
    name: str
    gpu_model: str
    vram_gb: int
    counts: GpuCounts
    lending: bool
    out_of_service: bool
    seen_at: datetime | None
    # A visitor gets none of the rest.
    silent: bool | None = None
    fault: str = ""  # why its GPUs cannot be read
    findings: list[Finding] = field(default_factory=list)  # without those of its GPUs
    has_gpu_in_trouble: bool = False
    gpus: list[GpuRow] | None = None
    cpu_percent: float | None = None
    ram_used_mib: float | None = None
    ram_total_mib: float | None = None
    disks: list[Disk] | None = None

    @property
    def has_own_trouble(self) -> bool:
        return bool(self.silent or self.fault or self.findings)

    @property
    def in_trouble(self) -> bool:
        return self.has_own_trouble or self.has_gpu_in_trouble
