"""Services that put an allocation in the queue, or change its place there."""

from dataclasses import replace
from datetime import datetime

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from core_app.engine import outbox
from core_app.engine.decision_log import log_decision
from core_app.engine.lock import plan_lock
from core_app.errors import Refused
from core_app.models import Act, Person, Policy
from core_app.preconditions import require, require_impartial, require_reason
from core_app.rules.working_hours import ANY_TIME, Flexibility
from core_app.utils.formats import format_datetime, format_timestamp
from scheduler_app.engine.displacement import (
    displacing_others,
    requiring_confirmation,
    withdraw_promise,
)
from scheduler_app.engine.lifecycle import notify_team, order_stop, team_recipients
from scheduler_app.engine.planning import book, mark_slot_notified, replan, store_plan
from scheduler_app.engine.turns import give_places
from scheduler_app.models import Allocation, EndReason, HealthFinding, Node
from scheduler_app.models.health import FAULT_NOTICE
from scheduler_app.planner import Plan
from scheduler_app.queries.pinning import Pinning, check_pin, is_on_time
from scheduler_app.queries.queue import may_requeue, slot_for_now
from scheduler_app.queries.snapshot import Snapshot, from_timestamp, take_snapshot, to_timestamp
from scheduler_app.queries.validation import check_demand, check_future, check_node
from scheduler_app.queries.wait_reasons import get_no_slot_reason


def enqueue(
    actor: Person | None,
    allocation: Allocation,
    policy: Policy,
    now: datetime,
    *,
    node: Node | None = None,
    pinned_start: datetime | None = None,
    reason: str = "",
    reason_field: str = "reason",
    confirmed: str = "",
) -> None:
    """Save a new allocation and plan it. The caller holds the lock and has checked the actor."""
    check_demand(allocation.demand)
    if node:
        check_node(allocation.demand, node)
    check_pin(pinned_start, now, "pinned_start")
    allocation.queued_at, allocation.asked_start = now, allocation.earliest_start

    def save() -> None:
        allocation.save()
        give_places([allocation], now)
        allocation.assigned_nodes.set([node] if node else [])
        log_decision(actor, Act.QUEUED, allocation, reason)

    if pinned_start and actor:
        with displacing_others(
            actor, reason, confirmed, policy, now, reason_field=reason_field
        ) as change:
            save()
            _pin(allocation, pinned_start, take_snapshot(policy, now), "pinned_start")
            change.subject = allocation
    else:
        save()
        # The team has just asked, so it is present.
        rebook_after_outage(allocation, ANY_TIME, policy, now)
        replan(policy, now)
    allocation.refresh_from_db()


def _pin(allocation: Allocation, start: datetime, snapshot: Snapshot, field: str) -> None:
    """Book that start, on the nodes where it displaces the fewest. Running work never moves."""
    wait = snapshot.wait_for(allocation)
    if wait and not is_on_time(to_timestamp(wait), start):
        message = _("%(person)s gets no new slot until %(time)s, unless that wait is lifted.")
        raise ValidationError(
            {field: message % {"person": allocation.requester, "time": format_datetime(wait)}}
        )
    pinning = Pinning(snapshot, allocation, start)
    slot = pinning.slot(snapshot.claim(allocation))
    if slot is None:
        raise ValidationError({field: _no_slot(allocation, snapshot)})
    if not pinning.fits(slot):
        message = _(
            "Running allocations or maintenance are in the way. It could start at %(time)s."
        )
        raise ValidationError(
            {field: message % {"time": format_datetime(from_timestamp(slot.start))}}
        )
    allocation.pinned = True
    book(allocation, slot)


def _no_slot(allocation: Allocation, snapshot: Snapshot) -> str:
    return str(get_no_slot_reason(snapshot.claim(allocation), snapshot).label)


def _reload_if_waiting(allocation: Allocation) -> Allocation:
    allocation = Allocation.objects.get(pk=allocation.pk)
    if not allocation.is_waiting:
        raise Refused(_("This allocation is no longer in the queue."))
    if allocation.is_loan:
        raise Refused(_("A loan has no slot in the plan. It starts when GPUs are free."))
    return allocation


def advance_allocation(
    actor: Person,
    allocation: Allocation,
    reason: str,
    start: datetime | None = None,
    confirmed: str = "",
) -> None:
    """Arbitration: pin it at `start`, or as early as running work allows. Others may be delayed."""
    require(actor.is_staff)
    require_impartial(actor, allocation.requester)
    require_reason(reason)
    with plan_lock() as (policy, now):
        check_pin(start, now, "start")
        with displacing_others(actor, reason, confirmed, policy, now, always=True) as change:
            change.subject = allocation = _reload_if_waiting(allocation)
            allocation.earliest_start = allocation.asked_start  # this undoes a postponement
            snapshot = take_snapshot(policy, now)
            if start is None:
                slot = Plan(snapshot.cluster).earliest(snapshot.claim(allocation))
                if slot is None:
                    raise Refused(_no_slot(allocation, snapshot))
                start = from_timestamp(slot.start)
            _pin(allocation, start, snapshot, "start")
            log_decision(actor, Act.ADVANCED, allocation, reason, format_timestamp(start))
            notify_team("advanced", allocation, actor=actor, reason=reason)
            mark_slot_notified(allocation, now)


def postpone_allocation(
    actor: Person, allocation: Allocation, until: datetime, reason: str, confirmed: str = ""
) -> None:
    """Arbitration: it starts no sooner than `until`, and others may take its slot."""
    require(actor.is_staff)
    require_reason(reason)
    with plan_lock() as (policy, now):
        check_future(until, now, "until")
        with displacing_others(actor, reason, confirmed, policy, now, always=True) as change:
            change.subject = allocation = _reload_if_waiting(allocation)
            if allocation.starts_at and until <= allocation.starts_at:
                message = _("It is already planned for %(time)s.")
                raise ValidationError(
                    {"until": message % {"time": format_datetime(allocation.starts_at)}}
                )
            allocation.earliest_start, allocation.pinned = until, False
            allocation.starts_at = allocation.ends_at = allocation.promised_at = None
            allocation.save()
            log_decision(actor, Act.POSTPONED, allocation, reason, format_timestamp(until))
            allocation = store_plan(policy, now).waiting[allocation.pk]
            notify_team("postponed", allocation, actor=actor, reason=reason)
            if allocation.firm:
                mark_slot_notified(allocation, now)


def move_allocation(
    actor: Person, allocation: Allocation, node: Node | None, reason: str, confirmed: str = ""
) -> None:
    """Assign it to another node. With None, it may use any node that fits."""
    require(actor.is_sysadmin)
    require_impartial(actor, allocation.requester)
    require_reason(reason)
    with plan_lock() as (policy, now):
        allocation = _reload_if_waiting(allocation)
        was, becomes = list(allocation.assigned_nodes.all()), [node] if node else []
        if was == becomes:
            raise ValidationError({"node": _("That is how it is assigned already.")})
        if node:
            check_node(allocation.demand, node)
        with requiring_confirmation(policy, now, confirmed, always=True) as change:
            allocation.assigned_nodes.set(becomes)
            change.subject = moved = store_plan(policy, now).waiting[allocation.pk]
            promised = moved.promised_at
            if promised and moved.starts_at and moved.starts_at > max(promised, now):
                withdraw_promise(moved, promised)  # otherwise it would show as late on its new node
        detail = " → ".join(", ".join(map(str, nodes)) or "*" for nodes in (was, becomes))
        log_decision(actor, Act.NODE_CHANGED, allocation, reason, detail)
        moved = _reload_if_waiting(allocation)
        notify_team("node_changed", moved, actor=actor, node=node, reason=reason)
        if moved.firm:
            mark_slot_notified(moved, now)
        replan(policy, now)


def start_now(actor: Person, allocation: Allocation) -> None:
    require(allocation.may_be_managed_by(actor))
    with plan_lock() as (policy, now):
        snapshot = store_plan(policy, now)
        allocation = _reload_if_waiting(allocation)
        slot = slot_for_now(allocation, snapshot)
        if slot is None:
            raise Refused(_("It cannot start now without delaying someone else."))
        allocation.earliest_start = None
        book(allocation, slot)
        log_decision(actor, Act.STARTED_NOW, allocation)
        replan(policy, now)


def requeue_allocation(actor: Person, allocation: Allocation) -> Allocation:
    """Queue its remaining time with no new review. It keeps its rank unless it was idle.

    One that is running on a faulty GPU is released first.
    """
    require(allocation.may_be_managed_by(actor))
    with plan_lock() as (policy, now):
        old = Allocation.objects.get(pk=allocation.pk)
        if old.is_running and HealthFinding.objects.gpu_faults_of(old).exists():
            _leave_faulty_gpus(actor, old, now)
        if not may_requeue(old):
            raise Refused(_("This allocation's remaining time cannot be re-queued."))
        idle = old.end_reason == EndReason.UNDERUTILIZATION
        new = Allocation(
            **old.demand_fields() | {"earliest_start": None},
            project=old.project,
            requester=old.requester,
            title=old.title,
            priority=old.priority,
            submitted_at=now if idle else old.submitted_at,
            duration=old.remaining,
            exempt_until=old.exempt_until,
            exempt_throughout=old.exempt_throughout,
            requeued_from=old,
        )
        enqueue(actor, new, policy, now, node=old.assigned_nodes.first() if idle else None)
        log_decision(actor, Act.REQUEUED, old, detail=new.code)
        return new


def _leave_faulty_gpus(actor: Person, allocation: Allocation, now: datetime) -> None:
    """Release it with no new plan, so that nobody of lower rank takes its healthy GPUs first."""
    require(allocation.project.has_member(actor))  # anyone else must stop it, with a reason
    log_decision(actor, Act.RELEASED, allocation)
    others = [person for person in team_recipients(allocation) if person != actor]
    order_stop(allocation, EndReason.RELEASED, now)
    allocation.first_notice(FAULT_NOTICE)
    link = allocation.get_absolute_url()
    outbox.send("stopped", others, link, allocation=allocation, actor=actor, reason="")


def rebook_after_outage(
    allocation: Allocation, flexibility: Flexibility, policy: Policy, now: datetime
) -> None:
    """After an outage, book the re-queued allocation on the nodes that are still kept for it.

    The slots behind it then slip, as they do behind any holder that is late.
    """
    old = allocation.requeued_from
    if not (old and (until := old.room_held_until)) or allocation.pinned:
        return
    snapshot = take_snapshot(policy, now)
    claim, nodes = snapshot.claim(allocation), frozenset(node.pk for node in old.nodes)
    if claim.only_on and claim.only_on != nodes:
        return
    slot = Plan(snapshot.cluster).earliest(replace(claim, only_on=nodes, flexibility=flexibility))
    if (
        slot
        and slot.start <= to_timestamp(until)
        and (claim.start is None or slot.start <= claim.start)
    ):
        book(allocation, slot)
