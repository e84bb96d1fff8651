"""The lists of the admin's home page. A new one goes in `_lists`, and in the template."""

from datetime import datetime
from typing import Any

from django.db.models import Count, Exists, F, OuterRef, Q, QuerySet

from core_app.models import ChatChannel, DirectorySync, Identity, Mail, Policy, Pulse
from core_app.models.people import DIRECTORY
from core_app.queries.departures import leaderless_projects, rows_of_departed_requesters
from monitoring_app.models import IdleWarning, StopOrder, UnbookedUse
from monitoring_app.queries.unbooked.attention import unbooked_by_account
from requests_app.models import WITH_SYSADMINS, GpuRequest
from scheduler_app.models import (
    Allocation,
    BorrowingBan,
    Extension,
    Gpu,
    HealthFinding,
    Node,
    State,
)
from scheduler_app.queries.occupancy import gpus_with_leftover_memory

from .health import is_sweep_recent

MAX_ROWS_SHOWN = 20


def needs_attention(policy: Policy, now: datetime) -> dict[str, Any]:
    """Most lists are empty, so one query first asks which have rows, and only those are read."""
    lists = _lists(policy, now) | _node_lists(policy, now)
    questions = {name: Exists(rows) for name, rows in (lists | _flags(policy, now)).items()}
    has_rows: dict[str, Any] = dict(Policy.objects.values(**questions).get())
    shown = {
        name: list(rows[:MAX_ROWS_SHOWN]) if has_rows[name] else [] for name, rows in lists.items()
    }

    failing = (mail.problem for mail in shown["mail_troubles"] if mail.state == Mail.State.QUEUED)
    unbooked = unbooked_by_account(policy, now, MAX_ROWS_SHOWN) if has_rows["any_unbooked"] else []
    swept_at = Pulse.last(Pulse.SWEEP)
    return {
        **has_rows,
        **shown,
        "policy": policy,
        "triage_count": lists["triage"].count(),
        "mail_error": next(failing, None),
        "sweep_stopped_at": None if is_sweep_recent(swept_at) else swept_at,
        "unbooked": unbooked,
        "left_behind": [*shown["left_allocations"], *shown["left_requests"]],
    }


def _lists(policy: Policy, now: datetime) -> dict[str, QuerySet[Any]]:
    triage = GpuRequest.objects.filter(state__in=WITH_SYSADMINS)
    pending = Extension.objects.filter(state=Extension.State.PENDING)
    held = Allocation.objects.filter(state__in=[State.PAUSED, State.STOPPING])
    bans = BorrowingBan.objects.in_force(now).filter(until=None)
    # Silent nodes are in `troubled_nodes`.
    findings = HealthFinding.objects.open().exclude(code=HealthFinding.Code.SILENT)
    left_allocations, left_requests = rows_of_departed_requesters()
    return {
        "triage": triage.for_lists().order_by("submitted_at"),
        "mail_troubles": Mail.objects.troubles().select_related("recipient"),
        "findings": findings.for_lists(),
        "stop_orders": StopOrder.objects.select_related("gpu__node"),
        "extensions": pending.select_related("allocation"),
        "warnings": IdleWarning.objects.open().select_related("allocation"),
        "held": held | Allocation.objects.without_a_slot(),
        "bans": bans.select_related("person", "allocation"),
        "left_allocations": left_allocations,
        "left_requests": left_requests,
        "leaderless": leaderless_projects(),
        "chat_failures": ChatChannel.objects.exclude(failure="").select_related("project"),
        "asking": Identity.objects.filter(person=None).exclude(issuer=DIRECTORY),
    }


def _flags(policy: Policy, now: datetime) -> dict[str, QuerySet[Any]]:
    """The page only needs to know whether these have rows."""
    return {
        "any_unbooked": UnbookedUse.objects.going_on(policy, now),
        "entries_to_link": Identity.objects.filter(person=None, issuer=DIRECTORY),
        "syncs_held": DirectorySync.objects.exclude(held=[]),
        "syncs_failed": DirectorySync.objects.exclude(failure=""),
    }


def _node_lists(policy: Policy, now: datetime) -> dict[str, QuerySet[Any]]:
    nodes = Node.objects.order_by("name")
    troubled = Q(seen_at__lt=now - policy.fresh_for) | ~Q(fault="")
    troubled |= Q(out_of_service_since__isnull=False)
    # The portal's own host is always a node. Ignore it if it has no GPUs.
    troubled &= Q(is_local=False) | Q(Exists(Gpu.objects.filter(node=OuterRef("pk"))))
    discovered = Gpu.objects.filter(status=Gpu.Status.DISCOVERED)
    imported = nodes.exclude(listed_gpus=None).annotate(reported=Count("gpus"))
    return {
        "troubled_nodes": nodes.filter(troubled),
        "leaking": nodes.filter(pk__in=gpus_with_leftover_memory(policy, now).values("node")),
        "unconfirmed": nodes.filter(pk__in=discovered.values("node")),
        "not_as_listed": imported.filter(reported__lt=F("listed_gpus")),
    }
