"""Explains why a queued allocation cannot start sooner."""

from dataclasses import replace

from django.utils.translation import gettext as _

from core_app.utils.formats import format_datetime
from scheduler_app.backends import backend_of
from scheduler_app.models import Allocation
from scheduler_app.models.allocations import NoSlotReason
from scheduler_app.planner import Claim, Reason, Slot

from .snapshot import NO_NODES, Snapshot, to_timestamp

# Reasons for a wait, besides the planner's own.
UNAVAILABLE = "unavailable"
AFTER_TERMINATION = "after_termination"
TURNS = "turns"
RECALLING = "recalling"
LOAN_BUSY = "loan_busy"
RESTORE_UNCONFIRMED = "restore_unconfirmed"


def wait_explained(allocation: Allocation) -> str:
    """About another project, the text reveals only its name and times, as the timeline does."""
    if not allocation.is_waiting:
        return ""
    if allocation.is_loan:
        return _loan_wait_explained(allocation)
    if allocation.wait_reason == UNAVAILABLE:
        return str(NoSlotReason(allocation.no_slot_reason or NoSlotReason.NODES_DOWN).label)
    if allocation.wait_reason == Reason.BUSY and (ahead := allocation.waits_for):
        start, end = allocation.starts_at, ahead.ends_at
        if (until := ahead.room_held_until) and start and end and start > end:
            text = _(
                "An outage stopped %(project)s, which has until %(time)s to take these GPUs back."
            )
            return text % {"project": ahead.project, "time": format_datetime(until)}
        if ahead.is_waiting:
            text = _("It follows an allocation of %(project)s, which is ahead in the queue.")
        elif ahead.stopped_at:
            text = _("%(project)s is leaving these GPUs, and a short gap follows.")
        elif start and end and end > start:
            text = _("%(project)s holds these GPUs until maintenance begins.")
        else:
            text = _("%(project)s holds these GPUs until %(time)s.")
        return text % {"project": ahead.project, "time": format_datetime(end)}
    if allocation.wait_reason == Reason.MAINTENANCE:
        return str(backend_of(allocation).MESSAGES.waits_for_window)
    texts: dict[str, str] = {
        Reason.NOW: _("It starts as soon as its GPUs are seen to be free."),
        Reason.LATE: _("Its GPUs are late. It keeps its place and its full time."),
        Reason.PINNED: _("Its start was pinned to this time."),
        Reason.NOT_BEFORE: _("This is the earliest start that was set for it."),
        Reason.BUSY: _("Enough GPUs are not free for long enough until then."),
        Reason.HOURS: _("It cannot start outside the hours that its flexibility allows."),
        Reason.BUSY_THEN_HOURS: _(
            "Its GPUs are taken until a time at which its flexibility does not let it start."
        ),
        Reason.KEPT: _("It keeps its firm slot, since it chose not to start sooner."),
        Reason.PORT_TROUBLE: _(
            "It needs several nodes, and avoids those whose network ports have trouble."
        ),
        TURNS: _(
            "Projects take turns, and so do the people in a project. It waits for later requests "
            "from those who had fewer GPU-hours held or queued."
        ),
        RECALLING: _("Its GPUs are on loan, and are being recalled. It keeps its full time."),
        AFTER_TERMINATION: _("Its requester must wait after a termination for underutilization."),
    }
    return texts.get(allocation.wait_reason, "")


def _loan_wait_explained(loan: Allocation) -> str:
    if loan.wait_reason == RESTORE_UNCONFIRMED:
        return _("Nothing is lent until a sysadmin confirms the restore of the portal's backup.")
    if loan.starts_at is None:
        return _("Each node that could lend these GPUs is silent, occupied or out of service.")
    text = _("The GPUs that can be lent are in use or about to be. It should start by %(time)s.")
    return text % {"time": format_datetime(loan.starts_at)}


def get_no_slot_reason(claim: Claim, snapshot: Snapshot) -> NoSlotReason:
    anywhere = replace(claim, only_on=NO_NODES, nodes=NO_NODES)
    if not snapshot.empty.earliest(anywhere):
        return NoSlotReason.TOO_LARGE
    if snapshot.cluster.port_trouble and snapshot.with_healthy_ports.earliest(claim):
        return NoSlotReason.PORT_TROUBLE
    if snapshot.faulty and snapshot.with_healthy_gpus.earliest(claim):
        return NoSlotReason.FAULTY_GPUS
    if not claim.only_on:
        return NoSlotReason.NODES_DOWN
    fits = snapshot.empty.earliest(replace(claim, nodes=NO_NODES))
    return NoSlotReason.ITS_NODE_DOWN if fits else NoSlotReason.ITS_NODE_TOO_SMALL


def wait_reason(
    allocation: Allocation, slot: Slot, snapshot: Snapshot, by_turns: bool = False
) -> str:
    """The planner's reason, TURNS or AFTER_TERMINATION.

    To the planner, turns are only a rank, and a wait after a termination only an earliest start.
    """
    if by_turns:
        return TURNS
    wait = snapshot.wait_for(allocation)
    if wait and slot.reason == Reason.NOT_BEFORE and to_timestamp(wait) == slot.start:
        return AFTER_TERMINATION
    return slot.reason
