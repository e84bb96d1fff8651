"""An allocation's pages: the list, and the allocation itself with its plots."""

from datetime import datetime, timedelta
from typing import Any

from django.contrib.auth.decorators import login_required
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.utils import timezone

from cluster_portal.core.actions import PersonRequest, offered, run_action
from cluster_portal.core.models import Decision, Policy
from monitoring_app.chart import Chart
from monitoring_app.readings import measure, series
from monitoring_app.restraints import standing_restraint
from monitoring_app.warnings import countdown
from requests_app.models import GpuRequest
from scheduler_app.backends.slurm.summary import summary_of
from scheduler_app.extensions import last_moment_to_ask
from scheduler_app.models import Allocation, MaintenanceWindow, State, Wait
from scheduler_app.presence import presence_on
from scheduler_app.views import shell

from .allocation_actions import STAFF_ACTIONS, TEAM_ACTIONS
from .lists import listing

RANGES = {"6h": timedelta(hours=6), "24h": timedelta(hours=24), "all": timedelta(days=3660)}


def _visible(request: PersonRequest, pk: int) -> Allocation:
    return get_object_or_404(Allocation.objects.visible_to(request.user).for_lists(), pk=pk)


@login_required
def allocation_list(request: PersonRequest) -> HttpResponse:
    rows = Allocation.objects.visible_to(request.user).for_lists()
    rows = rows.select_related("waits_for__project")
    return render(request, "allocations/list.html", listing(request, rows, State.choices))


@login_required
def allocation_page(request: PersonRequest, pk: int) -> HttpResponse:
    allocation, person = _visible(request, pk), request.user
    policy, now = Policy.current(), timezone.now()
    context: dict[str, Any] = {
        "allocation": allocation,
        "policy": policy,
        "slurm": summary_of(allocation, policy, now),
        "gpu_request": GpuRequest.behind(allocation),
        "requeued_as": Allocation.objects.filter(requeued_from=allocation).first(),
        "actions": offered(TEAM_ACTIONS, person, allocation),
        "staff_actions": offered(STAFF_ACTIONS, person, allocation),
        "decisions": Decision.objects.about(allocation),
        "extensions": allocation.extensions.select_related("asked_by"),
        "warnings": allocation.warnings.prefetch_related("mails__recipient"),
        "wait": Wait.objects.in_force(now).filter(allocation=allocation).first(),
    }
    if allocation.is_waiting or allocation.is_running:
        context["window"] = MaintenanceWindow.objects.cutting_short(allocation, now).first()
        if allocation.project.has_member(person):
            context["wait_line"] = shell.wait_line(allocation, person)
            context["docker_flags"] = shell.docker_flags(allocation)
            if allocation.may_be_managed_by(person):
                context["release_line"] = shell.release_line(allocation, person)
    if allocation.is_running:
        context["countdown"] = countdown(allocation, policy, now)
        context["restraint"] = standing_restraint(allocation, policy)
        if (ask_by := last_moment_to_ask(allocation, policy)) >= now:
            context["ask_by"] = ask_by
    if allocation.is_running or allocation.state == State.STOPPING:
        context["presence"] = presence = presence_on(allocation)
        context["stale"] = not presence.seen_after(now - policy.fresh_for)
    if allocation.starts_at and not allocation.is_waiting:
        context |= _plots(allocation, request.GET.get("range", ""), policy, now)
    return render(request, "allocations/allocation.html", context)


def _plots(allocation: Allocation, chosen: str, policy: Policy, now: datetime) -> dict[str, Any]:
    assert allocation.starts_at
    chosen = chosen if chosen in RANGES else "24h"
    end = policy.floor_minute(allocation.stopped_at or now)
    start = max(policy.ceil_minute(allocation.starts_at), end - RANGES[chosen])
    if start >= end:
        return {"range": chosen}
    points = series(allocation, start, end)
    chart = Chart(points, start, end, policy.minute, max(n.vram_gb for n in allocation.nodes))
    warned = allocation.warnings.filter(issued_at__range=(start, end))
    return {
        "range": chosen,
        "chart": chart,
        "measured": measure(points),
        "warning_marks": [chart.position(warning.issued_at) for warning in warned],
    }


@login_required
def allocation_action(request: PersonRequest, pk: int, slug: str) -> HttpResponse:
    allocation = _visible(request, pk)
    actions = TEAM_ACTIONS | STAFF_ACTIONS
    return run_action(request, actions, slug, allocation, allocation.get_absolute_url())
