"""Read-only fragments that the form and the review page load with htmx."""

from typing import Any

from django import forms
from django.contrib.auth.decorators import login_required
from django.core.exceptions import ValidationError
from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.template.loader import render_to_string
from django.utils import timezone
from django.views.decorators.http import require_GET

from core_app.models import Policy, Priority, Project
from core_app.preconditions import require
from core_app.utils.formats import from_hours
from core_app.web.actions import PersonRequest
from requests_app.models import GpuRequest
from requests_app.services.review import allocation_for, may_skip_review
from scheduler_app.budgets import budget_usage, overruns
from scheduler_app.queries.node_options import snapshot_at_approval
from scheduler_app.queries.snapshot import machines

from .advise import Advice
from .forms import PartialRequestForm
from .usage_history import usage_history_of


def render_fragment(template: str, context: dict[str, Any]) -> HttpResponse:
    return HttpResponse(render_to_string(template, context))


@require_GET
@login_required
def advice(request: PersonRequest, pk: int | None = None) -> HttpResponse:
    """Advice on the form's current values. A saved request keeps its submission time."""
    person, policy = request.user, Policy.current()
    require(not person.is_visitor)
    own = GpuRequest.objects.visible_to(person).filter(requester=person)
    typed = PartialRequestForm(request.GET, policy)
    supposed = typed.applied_to(get_object_or_404(own, pk=pk) if pk else GpuRequest())
    # Until a project is chosen, assume one that has held and queued nothing.
    supposed.project = _chosen_project(request) or (supposed.project if pk else Project())
    supposed.requester = person
    context = {"typed": typed, "advice": _advice_on(supposed, policy)}
    return render_fragment("advice/live.html", context)


def _chosen_project(request: PersonRequest) -> Project | None:
    projects = forms.ModelChoiceField(Project.objects.with_member(request.user))
    try:
        project: Project = projects.clean(request.GET.get("project"))
    except ValidationError:
        return None
    return project


def _advice_on(supposed: GpuRequest, policy: Policy) -> Advice:
    if not (supposed.gpus and supposed.hours):
        return Advice(supposed, machines().values())
    now = timezone.now()
    supposed.submitted_at = supposed.submitted_at or now
    if may_skip_review(supposed, policy) and not supposed.priority:
        supposed.priority = Priority.P3
    supposed.approved_hours = None  # they applied to the request before this edit
    allocation = allocation_for(supposed)
    snapshot = snapshot_at_approval(allocation, policy, now)
    found = Advice(supposed, snapshot.cluster.nodes.values())
    found.plan(allocation, snapshot)
    return found


@require_GET
@login_required
def team_usage_history(request: PersonRequest, pk: int) -> HttpResponse:
    visible = GpuRequest.objects.visible_to(request.user).select_related("project")
    project = get_object_or_404(visible, pk=pk).project
    context = {
        "record": usage_history_of(project, timezone.now()),
        "standing": budget_usage(project),
    }
    return render_fragment("advice/record.html", context)


@require_GET
@login_required
def budget(request: PersonRequest) -> HttpResponse:
    """Separate from the advice, because only this shows project data, and it needs no plan."""
    require(not request.user.is_visitor)
    if not (project := _chosen_project(request)):
        return HttpResponse()
    context: dict[str, Any] = {"project": project, "standing": budget_usage(project)}
    asked = PartialRequestForm(request.GET, Policy.current()).applied_to(GpuRequest())
    if asked.gpus and asked.hours:
        length = from_hours(asked.hours)
        context["overruns"] = overruns(project, asked.gpus, length, asked.earliest_start)
    return render_fragment("advice/budget.html", context)
