"""The cluster as a whole: the board of counts, the timeline, and the rules in force."""

from datetime import date, timedelta

from django import forms
from django.contrib.auth.decorators import login_required
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone

from cluster_portal.core.actions import PersonRequest
from cluster_portal.core.acts import require
from cluster_portal.core.models import Policy, Priority
from scheduler_app.models import Allocation, MaintenanceWindow
from scheduler_app.occupancy import Counts, by_model, node_counts
from scheduler_app.snapshot import machines
from scheduler_app.timeline import SPANS, Scale, rows

NODES_PER_PAGE = 100
ROOMY_UP_TO = 12  # nodes


@login_required
def board(request: PersonRequest) -> HttpResponse:
    now = timezone.now()
    counts = node_counts(Policy.current(), now)
    context = {
        "total": sum(counts.values(), Counts()),
        "models": by_model(counts),
        "page": Paginator(list(counts.items()), NODES_PER_PAGE).get_page(request.GET.get("page")),
        "queued": Allocation.objects.waiting().count(),
        "windows": MaintenanceWindow.objects.ahead(now).prefetch_related("nodes"),
    }
    return render(request, "cluster/board.html", context)


class TimelineQuery(forms.Form):
    span = forms.ChoiceField(choices=[(span, span) for span in SPANS], required=False)
    day = forms.DateField(required=False)
    q = forms.CharField(required=False)


@login_required
def timeline(request: PersonRequest) -> HttpResponse:
    require(not request.user.is_visitor)
    policy, now = Policy.current(), timezone.now()
    query = TimelineQuery(request.GET)
    query.is_valid()  # whatever is wrong in a typed address falls back to its default
    span, text = query.cleaned_data.get("span") or "week", query.cleaned_data.get("q", "")
    day = query.cleaned_data.get("day")
    if not (day and date(2000, 1, 1) < day < date(2100, 1, 1)):
        day = timezone.localdate() - timedelta(days=0 if span == "day" else 1)
    scale = Scale(day, SPANS[span])
    nodes = [
        (node, machine)
        for node, machine in machines().items()
        if text.casefold() in f"{node.name} {node.gpu_model}".casefold()
    ]
    page = Paginator(nodes, NODES_PER_PAGE).get_page(request.GET.get("page"))
    closed = policy.working_hours.closed_spans(scale.start, scale.end)
    context = {
        "page": page,
        "rows": rows(dict(page.object_list), scale, request.user, policy, now),
        "compact": len(nodes) > ROOMY_UP_TO,
        "scale": scale,
        "span": span,
        "q": text,
        "last_day": day + timedelta(days=scale.days - 1),
        "earlier": (day - timedelta(days=scale.days)).isoformat(),
        "later": (day + timedelta(days=scale.days)).isoformat(),
        "off_hours": [scale.place(*each) for each in closed],
        "now_at": f"left:{scale.at(now):.3f}%" if scale.start <= now < scale.end else "",
    }
    return render(request, "cluster/timeline.html", context)


@login_required
def rules(request: PersonRequest) -> HttpResponse:
    policy = Policy.current()
    context = {
        "policy": policy,
        "priorities": {priority: policy.describe(priority) for priority in Priority.values},
        "warn_after": policy.warn_after * policy.minute,
        "act_after": policy.act_after * policy.minute,
    }
    return render(request, "cluster/rules.html", context)
