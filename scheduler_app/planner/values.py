"""The planner's input and output types."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from core_app.rules.working_hours import ANY_TIME, Flexibility, WorkingHours

FOREVER = 2**40


class Machine(NamedTuple):
    """What a node offers. Equal machines are interchangeable."""

    gpu_model: str
    vram_gb: int
    gpus: int
    cpus: int
    ram_gb: int
    storage_gb: int
    exclusive: bool = False
    backend: str = "direct"  # one slot never spans two backends


class Demand(NamedTuple):
    gpus: int
    gpu_model: str = ""  # empty for any
    min_vram_gb: int = 0
    cpus: int | None = None  # None for the GPUs' share of the node
    ram_gb: int | None = None
    storage_gb: int = 0


class Share(NamedTuple):
    """The part of one node that a booking takes."""

    gpus: int
    cpus: int = 0
    ram_gb: int = 0
    storage_gb: int = 0
    holders: int = 1  # an exclusive node has room for one


class Hold(NamedTuple):
    """Hardware that is taken from now until `end`, whatever the plan says."""

    node: int
    share: Share
    end: int
    holder: int | None = None


class Window(NamedTuple):
    """A node's maintenance."""

    node: int
    start: int
    end: int


@dataclass(frozen=True)
class Cluster:
    now: int
    nodes: dict[int, Machine]
    working_hours: WorkingHours
    gap: int = 300  # between successive holders
    holds: Sequence[Hold] = ()
    maintenance: Sequence[Window] = ()
    late_from: int = 0  # a smaller slip is only the wait for the next sweep
    late_within: int = FOREVER  # after a longer slip, the claim's flexibility applies
    port_trouble: frozenset[int] = frozenset()  # nodes that no multi-node slot may use


def tier_of(priority: int, flexibility: Flexibility) -> tuple[int, int]:
    """Priority, then more flexibility. Lower goes first, and claims of one tier are equals."""
    return priority, -sum(flexibility)


@dataclass(frozen=True, slots=True)
class Claim:
    """A waiting allocation."""

    id: int
    demand: Demand
    length: int
    priority: int = 2
    submitted: float = 0
    flexibility: Flexibility = ANY_TIME
    not_before: int = 0
    only_on: frozenset[int] = frozenset()  # empty for any node that fits
    start_sooner: bool = True
    pinned: bool = False
    firm: bool = False
    promised: int | None = None  # a firm claim's start, before any slip
    start: int | None = None  # its start in the previous plan
    nodes: frozenset[int] = frozenset()
    place: float | None = None  # by fair turns; either every claim has one, or none does

    @property
    def tier(self) -> tuple[int, int]:
        return tier_of(self.priority, self.flexibility)

    @property
    def rank(self) -> tuple[int, int, float, int]:
        """The tier, then the place or else the earlier submission. Lower goes first."""
        among_equals = self.submitted if self.place is None else self.place
        return *tier_of(self.priority, self.flexibility), among_equals, self.id


class Reason(StrEnum):
    """Why a slot starts no sooner."""

    NOW = "now"
    LATE = "late"
    PINNED = "pinned"
    NOT_BEFORE = "not_before"
    MAINTENANCE = "maintenance"
    BUSY = "busy"
    HOURS = "hours"
    BUSY_THEN_HOURS = "busy_then_hours"
    KEPT = "kept"
    PORT_TROUBLE = "port_trouble"


class Slot(NamedTuple):
    start: int
    end: int
    shares: dict[int, Share]  # by node
    promised: int  # earlier than `start` only where it has slipped
    reason: Reason = Reason.NOW
    behind: int | None = None  # the allocation whose end it waits for
