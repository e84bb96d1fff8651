"""Who holds the board's GPUs, and whose processes belong on them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import F, OuterRef, Subquery

from core_app.models import Person
from monitoring_app.queries.teams import members_of, team_accounts
from scheduler_app.backends import BACKENDS
from scheduler_app.backends.gpu_processes import is_labelled_for
from scheduler_app.models import Allocation, MaintenanceWindow, State

from .rows import Advice, Holder

FIELDS = [
    *["title", "state", "is_loan", "ends_at", "stopped_at", "ordered_accounts"],
    *["random_serial", "queued_at", "project__name"],
    *["requester__username", "requester__unix_name"],
]


@dataclass(frozen=True)
class Booking:
    allocation: Allocation
    accounts: set[str]  # as in `Allocation.unix_names`
    advice: dict[str, Advice]  # by UUID
    holder: Holder


def is_unbooked(process: Mapping[str, Any], booking: Booking | None, backend: str) -> bool:
    """The one definition of use without a booking. `booking` is the holder of the process's GPU."""
    if process.get("slurm_job") and BACKENDS[backend].HAS_JOBS:
        return False  # Slurm gave it the GPU
    if booking is None:
        return True
    if is_labelled_for(process, booking.allocation):
        return False
    if not process["user"]:  # the driver lists a team's own job like that for a while after its end
        return bool(process.get("container"))
    return process["user"] not in booking.accounts


def bookings_of(ids: Collection[int], viewer: Person | None, now: datetime) -> dict[int, Booking]:
    """These allocations by id, in two queries."""
    windows = MaintenanceWindow.objects.ahead(now)
    cuts = windows.filter(nodes__placements__allocation=OuterRef("pk")).values("starts_at")
    allocations: list[Any] = list(
        Allocation.objects.filter(pk__in=ids)
        .select_related("project", "requester")
        .only(*FIELDS)
        .annotate(maintenance_at=Subquery(cuts[:1]))
        .annotate(**{kind.value: F(f"waste_watch__{kind}") for kind in Advice})
    )
    teams = members_of({allocation.project_id for allocation in allocations})
    bookings = {}
    for allocation in allocations:
        team = teams[allocation.project_id]
        requester = allocation.requester.unix_name
        accounts = team_accounts(requester, allocation.ordered_accounts, allocation.is_loan, team)
        ours = viewer is not None and viewer.pk in team
        opens = ours or viewer is None or viewer.is_staff
        holder = _holder(allocation, allocation.maintenance_at, ours, opens)
        advice = _advice(allocation) if opens and allocation.state == State.ACTIVE else {}
        bookings[allocation.pk] = Booking(allocation, accounts, advice, holder)
    return bookings


def _advice(allocation: Allocation) -> dict[str, Advice]:
    return {uuid: kind for kind in Advice for uuid in getattr(allocation, kind) or []}


def _holder(
    allocation: Allocation, maintenance_at: datetime | None, ours: bool, opens: bool
) -> Holder:
    """Of another project's allocation, a member gets only what the timeline shows."""
    until = min(filter(None, [allocation.held_until, maintenance_at]))
    public = allocation.project.name, allocation.is_loan, until, ours
    if not opens:
        return Holder(*public)
    requester = allocation.requester.username
    return Holder(
        *public, allocation.pk, allocation.code, allocation.title, requester, allocation.state
    )
