"""An allocation as an entry of the queue, and whether it can start now or go back into it."""

from dataclasses import replace

from core_app.models import Act, Decision
from core_app.rules.working_hours import ANY_TIME
from scheduler_app.models import Allocation, EndReason, HealthFinding
from scheduler_app.models.health import FAULT_NOTICE
from scheduler_app.planner import FOREVER, Slot
from scheduler_app.rules.turns import Entry, Member

from .snapshot import Snapshot, to_timestamp

REQUEUED_AFTER = (EndReason.UNDERUTILIZATION, EndReason.MAINTENANCE, EndReason.NODE_FAILURE)
# What `as_entry` and `Allocation.turn_order` read.
ENTRY_FIELDS = [
    *["project", "requester", "priority", "nights", "weekends", "holidays", "place"],
    *["submitted_at", "queued_at", "gpus", "duration", "firm", "requeued_from"],
]


def as_entry(allocation: Allocation) -> Entry:
    """What the rule of fair turns needs of an allocation, which may be unsaved."""
    return Entry(
        id=allocation.pk or FOREVER,
        member=Member(allocation.project_id, allocation.requester_id),
        tier=allocation.tier,
        submitted=allocation.submitted_at.timestamp(),
        size=allocation.gpus * int(allocation.duration.total_seconds()),
        firm=allocation.firm,
        resumes=allocation.keeps_rank,
    )


def slot_for_now(allocation: Allocation, snapshot: Snapshot) -> Slot | None:
    """A slot that starts now and delays nobody. The allocation's flexibility is ignored."""
    if allocation.is_loan or allocation.pinned or snapshot.wait_for(allocation):
        return None
    if Decision.objects.about(allocation).filter(act=Act.POSTPONED).exists() and (
        allocation.earliest_start and to_timestamp(allocation.earliest_start) > snapshot.cluster.now
    ):
        return None
    claim = replace(snapshot.claim(allocation), not_before=0, flexibility=ANY_TIME)
    slot = snapshot.as_it_stands(firm_only=False, but=allocation).earliest(claim)
    return slot if slot and slot.start <= snapshot.cluster.now else None


def may_requeue(allocation: Allocation) -> bool:
    if allocation.end_reason not in REQUEUED_AFTER and not _left_a_faulty_gpu(allocation):
        return False
    if not allocation.remaining:
        return False
    if allocation.is_trial or allocation.is_loan or _was_requeued(allocation):
        return False
    if allocation.end_reason != EndReason.UNDERUTILIZATION:
        return True
    # Only once after underutilization, even if there were interruptions in between.
    earlier = allocation.requeued_from
    while earlier and earlier.end_reason != EndReason.UNDERUTILIZATION:
        earlier = earlier.requeued_from
    return earlier is None


def _left_a_faulty_gpu(allocation: Allocation) -> bool:
    """Whether a person ended it while one of its GPUs was faulty."""
    return (
        allocation.end_reason in (EndReason.RELEASED, EndReason.STOPPED_BY_ADMIN)
        and FAULT_NOTICE in allocation.notices
        and HealthFinding.objects.gpu_faults_of(allocation).exists()
    )


def _was_requeued(allocation: Allocation) -> bool:
    """A list annotates `requeued_as_id`, to avoid a query for each row."""
    if hasattr(allocation, "requeued_as_id"):
        return allocation.requeued_as_id is not None
    return Allocation.objects.filter(requeued_from=allocation).exists()
