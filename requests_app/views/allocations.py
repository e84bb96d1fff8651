"""An allocation's pages: the list, and the allocation itself with its plots."""

from datetime import datetime, timedelta
from typing import Any

from django.contrib.auth.decorators import login_required
from django.db.models import Prefetch, prefetch_related_objects
from django.http import HttpResponse, QueryDict
from django.shortcuts import render
from django.utils import timezone

from core_app.models import Decision, Mail, Person, Policy
from core_app.web.actions import PersonRequest, available_actions, run_action
from core_app.web.decorators import cache_projects
from monitoring_app.models import IdleWarning
from monitoring_app.queries.countdown import countdown_of
from monitoring_app.queries.enforcement_blockers import enforcement_blocker
from monitoring_app.queries.health import health_context
from monitoring_app.queries.readings import series, summarize_series
from monitoring_app.queries.waste import peaks_of, waste_of
from monitoring_app.views.chart import Chart
from monitoring_app.views.gpu_plots import gpu_plots
from requests_app.queries import details, list_rows
from requests_app.queries.summaries import run_of
from scheduler_app.backends import backend_of
from scheduler_app.backends.gpu_processes import processes_on_gpus
from scheduler_app.models import Allocation, Placement, State
from scheduler_app.models.health import FAULT_NOTICE
from scheduler_app.models.maintenance import first_window_start
from scheduler_app.queries.extensions import extension_refusal, extension_request_deadline
from scheduler_app.queries.queue import REQUEUED_AFTER

from . import shell
from .allocation_actions import STAFF_ACTIONS, TEAM_ACTIONS, is_planned
from .lists import list_context
from .repeating import repeat_loan_url

RANGES = {"6h": timedelta(hours=6), "24h": timedelta(hours=24), "all": timedelta(days=3660)}
# Deciding whether to offer "Start now" needs a whole plan, so the page loads that button later.
PLANNED_ACTIONS = {"start-now": TEAM_ACTIONS["start-now"]}
QUICK_ACTIONS = {
    slug: action for slug, action in TEAM_ACTIONS.items() if slug not in PLANNED_ACTIONS
}


@login_required
def allocation_list(request: PersonRequest) -> HttpResponse:
    ids = Allocation.objects.visible_to(request.user).values_list("pk", flat=True)
    context = list_context(request, ids, State.choices)
    # The page's ids are chosen first, so that the database joins only those rows.
    rows = list_rows.WITH_WAIT_REASON.filter(pk__in=list(context["page"]))
    context["page"].object_list = list(rows.prefetch_related(list_rows.with_node_names()))
    list_rows.load_running_loans(context["page"].object_list)
    return render(request, "allocations/list.html", context)


@login_required
@cache_projects
def allocation_page(request: PersonRequest, pk: int) -> HttpResponse:
    """The page, or with `?part=` one of the slow fragments that it loads afterwards."""
    part, now = request.GET.get("part"), timezone.now()
    allocation = details.visible_allocation(request.user, pk, with_details=part != "use")
    policy = details.policy_of(allocation)
    _prefetch_placements(allocation, now)
    context: dict[str, Any] = {"allocation": allocation, "policy": policy}
    match part:
        case "start-now":
            template = "parts/buttons.html"
            actions = available_actions(PLANNED_ACTIONS, request.user, allocation)
            context |= {"actions": actions, "route": "allocation_action", "pk": pk}
        case "use":
            template = "allocations/use.html"
            context |= _use(allocation, request.GET, policy, now)
        case "runs":
            template = "allocations/runs.html"
            context |= _runs(allocation)
        case allocation.backend_name:
            template = f"{allocation.backend_name}/allocation.html"
            context |= _shell_lines(allocation, request.user)
            context |= backend_of(allocation).page_context(allocation, policy, now)
        case _:
            template = "allocations/allocation.html"
            context |= _page(allocation, request.user, policy, now)
    return render(request, template, context)


def _prefetch_placements(allocation: Allocation, now: datetime) -> None:
    """Annotate each with its next maintenance, to keep the page within 15 queries."""
    placements = Placement.objects.select_related("node")
    if allocation.starts_at and (allocation.is_waiting or allocation.is_running):
        placements = placements.annotate(maintenance_at=first_window_start(allocation, now))
    prefetch_related_objects([allocation], Prefetch("placements", placements))


def _page(allocation: Allocation, person: Person, policy: Policy, now: datetime) -> dict[str, Any]:
    gpu_request, run = details.request_of(allocation), run_of(allocation)
    in_team, manages = allocation.project.has_member(person), allocation.may_be_managed_by(person)
    context: dict[str, Any] = {
        "gpu_request": gpu_request,
        "run": run,
        "actions": available_actions(QUICK_ACTIONS, person, allocation),
        "asks_start_now": manages and is_planned(allocation) and not allocation.pinned,
        "staff_actions": available_actions(STAFF_ACTIONS, person, allocation)
        if person.is_staff
        else {},
        "decisions": Decision.history_of(allocation),
        "extension": details.pending_extension(allocation),
        "wait": details.wait_after(allocation),
        "ban": details.ban_after(allocation),
    }
    health = health_context(allocation)
    met_a_fault = FAULT_NOTICE in allocation.notices and not allocation.is_running
    if (allocation.end_reason in REQUEUED_AFTER or met_a_fault) and not allocation.is_loan:
        context["requeued_as"] = Allocation.objects.filter(requeued_from=allocation).first()
    if allocation.state == State.ENDED and gpu_request and in_team and not allocation.is_trial:
        context["repeat_url"] = gpu_request.repeat_url
    if allocation.is_loan and in_team and allocation.stopped_at:
        context["repeat_url"] = repeat_loan_url(allocation)
    starts = (getattr(placement, "maintenance_at", None) for placement in allocation.parts)
    context["maintenance_at"] = min(filter(None, starts), default=None)
    if allocation.waits_for_id:
        ahead = Allocation.objects.select_related("project")
        allocation.waits_for = ahead.get(pk=allocation.waits_for_id)
    if allocation.is_running:
        if warning := details.open_warning(allocation):
            mails = Prefetch("mails", Mail.objects.select_related("recipient"))
            prefetch_related_objects([warning], mails)
            context["countdown"] = countdown_of(warning, allocation, allocation.watch, policy, now)
        context["waste"] = waste_of(allocation)
        context["restraint"] = enforcement_blocker(allocation, policy)
    if allocation.is_running and not allocation.is_loan:
        if (ask_by := extension_request_deadline(allocation, policy)) >= now:
            context["ask_by"] = ask_by
        elif manages and not (person.is_sysadmin or context["extension"]):
            context["too_late_to_ask"] = extension_refusal(allocation, False, policy, now)
    if allocation.is_holding and not context.get("countdown"):  # it has its own notice
        context["stale"] = not details.gpus_seen_after(allocation, now - policy.fresh_for)
    # To stay within 15 queries, these pages load their backend's part and their runs afterwards.
    if not (context.get("countdown") or allocation.end_reason in REQUEUED_AFTER or health):
        context |= backend_of(allocation).page_context(allocation, policy, now)
        context |= _runs(allocation)
    return context | health | _shell_lines(allocation, person)


def _runs(allocation: Allocation) -> dict[str, Any]:
    runs, most = details.command_runs(allocation), details.MAX_RUNS_SHOWN
    return {"command_runs": runs[:most], "has_older_runs": len(runs) > most}


def _shell_lines(allocation: Allocation, person: Person) -> dict[str, Any]:
    """The shell lines that the team copies into a job script. A loan is only its borrower's."""
    live = allocation.is_waiting or allocation.is_running
    if not (live and allocation.project.has_member(person)):
        return {}
    if allocation.is_loan and person != allocation.requester:
        return {}
    manages = allocation.may_be_managed_by(person)
    return {
        "run_line": f"gpu run --allocation {allocation.code} -- python train.py",
        "wait_line": shell.wait_line(allocation, person),
        "docker_flags": shell.docker_flags(allocation),
        "release_line": manages and shell.release_line(allocation, person),
    }


def _use(allocation: Allocation, query: QueryDict, policy: Policy, now: datetime) -> dict[str, Any]:
    if allocation.is_waiting or not allocation.starts_at:
        return {}
    warnings = list(allocation.warnings.all())
    return _plots(allocation, warnings, query, policy, now) | {
        "presence": allocation.is_holding and processes_on_gpus(allocation),
        "warnings": warnings,
        "peaks": allocation.is_holding and peaks_of(allocation),  # later, its summary has them
    }


def _plots(
    allocation: Allocation,
    warnings: list[IdleWarning],
    query: QueryDict,
    policy: Policy,
    now: datetime,
) -> dict[str, Any]:
    assert allocation.starts_at
    chosen = query.get("range", "")
    chosen = chosen if chosen in RANGES else "24h"
    end = policy.floor_minute(allocation.stopped_at or now)
    start = max(policy.ceil_minute(allocation.starts_at), end - RANGES[chosen])
    if start >= end:
        return {"range": chosen}
    points = series(allocation, start, end)
    chart = Chart(points, start, end, policy.minute, max(n.vram_gb for n in allocation.nodes))
    warned = [warning for warning in warnings if start <= warning.issued_at <= end]
    return {
        "range": chosen,
        "chart": chart,
        **gpu_plots(allocation, query.get("apart", ""), start, end, policy),
        "measured": summarize_series(points),
        "warning_marks": [chart.position(warning.issued_at) for warning in warned],
    }


@login_required
@cache_projects
def allocation_action(request: PersonRequest, pk: int, slug: str) -> HttpResponse:
    allocation = details.visible_allocation(request.user, pk)
    actions = TEAM_ACTIONS | STAFF_ACTIONS
    return run_action(request, actions, slug, allocation, allocation.get_absolute_url())
