"""Maintenance windows (§8.2), and taking a node out of service at once."""

from collections.abc import Iterable
from datetime import UTC, datetime

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from core_app.engine.decision_log import log_decision
from core_app.engine.lock import plan_lock
from core_app.errors import Refused
from core_app.models import Act, Person, Policy
from core_app.preconditions import require, require_reason
from core_app.utils.formats import format_datetime, format_duration, format_timestamp
from scheduler_app.engine.displacement import (
    Effect,
    displace_conflicting_slots,
    notify_of_lost_hardware,
    requiring_confirmation,
)
from scheduler_app.engine.maintenance import interrupt_all, notify_affected, overlapping_allocations
from scheduler_app.engine.planning import replan
from scheduler_app.models import Allocation, EndReason, MaintenanceWindow, Node
from scheduler_app.queries.validation import check_future

from .queue import rebook_after_outage


def schedule_maintenance(
    actor: Person,
    nodes: Iterable[Node],
    starts_at: datetime,
    ends_at: datetime,
    reason: str,
    confirmed: str = "",
    window: MaintenanceWindow | None = None,
) -> MaintenanceWindow:
    """Add a window, or change `window`. It needs confirmation if any allocation is affected."""
    require(actor.is_sysadmin)
    require_reason(reason)
    nodes = set(nodes)
    # Use UTC: subtracting two local times would ignore a daylight saving change.
    starts_at, ends_at = starts_at.astimezone(UTC), ends_at.astimezone(UTC)
    with plan_lock() as (policy, now):
        old = _reload_if_ahead(window) if window else None
        _check_window(old, nodes, starts_at, ends_at, policy, now)
        with requiring_confirmation(policy, now, confirmed, tentative=True) as change:
            window = MaintenanceWindow(pk=old.pk if old else None, told_at=now)
            window.starts_at, window.ends_at, window.reason = starts_at, ends_at, reason.strip()
            window.save()
            window.nodes.set(nodes)
            if old:  # allocations that the old window would have stopped may now run on
                displace_conflicting_slots(None, policy, now)
            change.effects += [
                Effect(allocation, allocation.ends_at, starts_at, cut_short=True)
                for allocation in overlapping_allocations(window).running()
            ]
        act = Act.MAINTENANCE_CHANGED if old else Act.MAINTENANCE_SCHEDULED
        log_decision(
            actor,
            act,
            window,
            reason,
            f"{window.node_names}: {format_timestamp(starts_at)} – {format_timestamp(ends_at)}",
        )
        window.affected.add(*(effect.allocation for effect in change.effects))
        notify_affected(window, "maintenance_changed" if old else "maintenance_scheduled", now)
        replan(policy, now)
        return window


def _check_window(
    old: MaintenanceWindow | None,
    nodes: set[Node],
    start: datetime,
    end: datetime,
    policy: Policy,
    now: datetime,
) -> None:
    if not nodes:
        raise ValidationError({"nodes": _("Choose at least one node.")})
    if end <= start:
        raise ValidationError({"ends_at": _("The end must come after the start.")})
    check_future(end, now, "ends_at")
    asks_more = (
        old is None
        or start < old.starts_at
        or end - start > old.ends_at - old.starts_at
        or not nodes <= set(old.nodes.all())
    )
    if asks_more and start - now < policy.maintenance_notice:
        message = _(
            "A new, earlier or wider window needs %(notice)s of notice: it cannot begin before "
            "%(time)s. In an emergency, take the node out of service."
        )
        soonest = format_datetime(policy.ceil_minute(now + policy.maintenance_notice))
        values = {"notice": format_duration(policy.maintenance_notice), "time": soonest}
        raise ValidationError({"starts_at": message % values})
    if old and start != old.starts_at:
        if old.starts_at <= now:
            raise ValidationError({"starts_at": _("The window has begun, so its start stays.")})
        check_future(start, now, "starts_at")


def cancel_maintenance(
    actor: Person, window: MaintenanceWindow, reason: str = "", confirmed: str = ""
) -> None:
    """Cancel the window. If it is under way, it ends now.

    The allocations that it would have stopped then keep running. If that delays a firm slot, it
    needs confirmation.
    """
    require(actor.is_sysadmin)
    with plan_lock() as (policy, now):
        window = _reload_if_ahead(window)
        with requiring_confirmation(policy, now, confirmed) as change:
            if window.starts_at <= now:
                window.ends_at = now
                log_decision(actor, Act.MAINTENANCE_FINISHED, window, reason)
            else:
                window.cancelled_at = now
                log_decision(actor, Act.MAINTENANCE_CANCELLED, window, reason)
            window.save()
            displace_conflicting_slots(None, policy, now)
        window.affected.add(*(effect.allocation for effect in change.effects if effect.firm))
        notify_affected(window, "maintenance_cancelled", now)
        replan(policy, now)


def _reload_if_ahead(window: MaintenanceWindow) -> MaintenanceWindow:
    window = MaintenanceWindow.objects.get(pk=window.pk)
    if not window.is_ahead:
        raise Refused(_("This window is over, or was cancelled."))
    return window


def take_out_of_service(actor: Person, node: Node, reason: str, confirmed: str = "") -> None:
    require(actor.is_sysadmin)
    require_reason(reason)
    with plan_lock() as (policy, now):
        node = Node.objects.get(pk=node.pk)
        if node.out_of_service_since:
            raise Refused(_("This node is already out of service."))
        with requiring_confirmation(policy, now, confirmed, tentative=True) as change:
            node.out_of_service_since, node.out_of_service_reason = now, reason.strip()
            node.save(update_fields=["out_of_service_since", "out_of_service_reason"])
            log_decision(actor, Act.OUT_OF_SERVICE, node, reason)
            running = list(Allocation.objects.running().on_nodes([node]))
            for allocation in running:
                change.effects.append(Effect(allocation, allocation.ends_at, now, cut_short=True))
            interrupt_all(running, EndReason.NODE_FAILURE, actor, reason, now)
        notify_of_lost_hardware(actor, change.effects, node, reason, now)
        replan(policy, now)


def return_to_service(actor: Person, node: Node, reason: str = "") -> None:
    require(actor.is_sysadmin)
    with plan_lock() as (policy, now):
        out = Node.objects.filter(pk=node.pk).exclude(out_of_service_since=None)
        if not out.update(out_of_service_since=None, out_of_service_reason=""):
            raise Refused(_("This node is already in service."))
        log_decision(actor, Act.IN_SERVICE, node, reason)
        interrupted = Allocation.objects.filter(placements__node=node)
        for again in Allocation.objects.waiting().filter(requeued_from__in=interrupted):
            rebook_after_outage(again, again.flexibility, policy, now)
        replan(policy, now)
