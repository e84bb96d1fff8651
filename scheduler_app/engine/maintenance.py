"""Carries out maintenance windows (§8.2): reminders and stops. Call these under the plan's lock."""

from datetime import datetime

from core_app.engine.decision_log import log_decision
from core_app.models import Act, Person, Policy
from scheduler_app.models import Allocation, EndReason, MaintenanceWindow
from scheduler_app.models.allocations import AllocationQuerySet

from .lifecycle import notify_team, order_stop
from .planning import mark_slot_notified
from .turns import credit_unused_hours


def overlapping_allocations(window: MaintenanceWindow) -> AllocationQuerySet:
    overlapping = {"ends_at__gt": window.starts_at, "starts_at__lt": window.ends_at}
    return Allocation.objects.on_nodes(window.nodes.all()).filter(**overlapping)


def notify_affected(window: MaintenanceWindow, kind: str, now: datetime) -> None:
    cut = set(overlapping_allocations(window).running()) if window.is_ahead else set()
    window.affected.add(*cut)
    for allocation in Allocation.objects.live().filter(pk__in=window.affected.values("pk")):
        if allocation.is_waiting or allocation.is_running:
            notify_team(kind, allocation, window=window, cut_short=allocation in cut)
        if allocation.is_waiting and allocation.firm:
            mark_slot_notified(allocation, now)
    window.told_at = now
    window.save(update_fields=["told_at"])


def process_window(pk: int, policy: Policy, now: datetime) -> None:
    """Before the window, remind the affected teams. Once it has begun, stop what still runs."""
    window = MaintenanceWindow.objects.ahead(now).filter(pk=pk).first()
    if window is None:
        return
    if window.starts_at <= now:
        running = list(overlapping_allocations(window).running())
        interrupt_all(running, EndReason.MAINTENANCE, None, window.reason, now)
        return
    notices = policy.maintenance_first_reminder, policy.maintenance_last_reminder
    if any(window.told_at < window.starts_at - notice <= now for notice in notices):
        notify_affected(window, "maintenance_reminder", now)
    # An allocation that started late can now overlap a window that its planned slot did not.
    for allocation in (
        overlapping_allocations(window).running().exclude(pk__in=window.affected.values("pk"))
    ):
        window.affected.add(allocation)
        notify_team("maintenance_scheduled", allocation, window=window, cut_short=True)


def interrupt_all(
    running: list[Allocation],
    why: EndReason,
    actor: Person | None,
    reason: str,
    now: datetime,
) -> None:
    for allocation in running:
        interrupt(allocation, why, actor, reason, now)
    credit_unused_hours(running, now)


def interrupt(
    allocation: Allocation, why: EndReason, actor: Person | None, reason: str, now: datetime
) -> None:
    log_decision(actor, Act.INTERRUPTED, allocation, reason)
    order_stop(allocation, why, now)
    notify_team("interrupted", allocation, reason=reason)
