"""What a node worker and the portal say to each other.

Every time is on the portal's clock, in ISO 8601. A worker learns that clock from each reply, so a
node whose own clock is wrong still files its minutes correctly.
"""

from typing import Literal, NotRequired, TypedDict

REPORT_PATH = "/api/v1/node/report/"
CONTAINER_LABEL = "cluster-portal.allocation"  # whose value is an allocation's number
MAX_READINGS = 2000  # per report; a longer backlog is sent oldest first, in whole minutes
MAX_JOBS = 16  # on one GPU in one minute

# Why something is unknown. Empty when nothing is.
Fault = Literal[
    "",
    "no_library",
    "no_driver",
    "version_mismatch",
    "no_gpus",
    "hung",
    "gpu_lost",
    "not_supported",
    "other",
]
Action = Literal["terminate", "pause", "resume"]


class Host(TypedDict):
    hostname: str
    cpus: int
    ram_gb: int
    driver: str
    user: str  # the account that the worker runs as
    signals_everyone: bool  # otherwise only that account's processes


class Process(TypedDict):
    pid: int
    user: str  # the owner's name, its number where it has none, or "" where it is not known
    protected: bool  # gets no signal: root's, a system account's, in a container, or unidentified
    stopped: bool
    memory_mib: int | None
    container: NotRequired[str]  # the id of its Docker container
    labelled_for: NotRequired[int]  # the allocation that its container's label names
    slurm_job: NotRequired[str]  # its owner can forge this where Slurm uses no cgroups


class GpuState(TypedDict):
    uuid: str
    index: int
    name: str
    memory_mib: int | None  # total
    fault: Fault
    processes: list[Process] | None  # None is a failed listing, which is not an empty one


class SlurmJob(TypedDict):
    id: str
    user: str  # whose process claimed it


class Reading(TypedDict):
    """One finished minute of one GPU."""

    uuid: str
    minute: str  # its start, a multiple of `minute_seconds` since the epoch
    utilization: float | None  # the mean of its valid samples
    samples: int
    memory_mib: int | None  # the most in use
    power_w: float | None
    slurm_jobs: NotRequired[list[SlurmJob]]  # those seen on it in that minute


class Report(TypedDict):
    host: Host
    fault: Fault
    observed_at: str | None  # when the reading of `gpus` began; None until the clock is known
    gpus: list[GpuState]
    readings: list[Reading]


class Order(TypedDict):
    allocation: int
    action: Action
    gpus: list[str]
    users: list[str]
    spared_gpus: list[str]  # other live allocations': a process that also uses one is left alone


class Reply(TypedDict):
    now: str
    minute_seconds: int
    sample_seconds: float
    report_seconds: float  # the longest that the worker should stay quiet
    valid_seconds: float  # the orders expire this long after the report was sent
    kill_seconds: float  # from each process's own TERM to its KILL
    orders: list[Order]
