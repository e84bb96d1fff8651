"""The pages about the whole cluster: the timeline and the rules."""

from datetime import date, timedelta

from django import forms
from django.contrib.auth.decorators import login_required
from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone

from core_app.models import Policy, Priority
from core_app.preconditions import require
from core_app.web.actions import PersonRequest
from core_app.web.pagination import requested_page
from scheduler_app.queries.timeline.schedules import nodes_matching

from .timeline_layout import SPANS, Scale, timeline_rows

NODES_PER_PAGE = 30
COMPACT_ABOVE_NODES = 12  # nodes


class TimelineQueryForm(forms.Form):
    span = forms.ChoiceField(choices=[(span, span) for span in SPANS], required=False)
    day = forms.DateField(required=False)
    q = forms.CharField(required=False, max_length=200)


@login_required
def timeline(request: PersonRequest) -> HttpResponse:
    require(not request.user.is_visitor)
    policy, now = Policy.current(), timezone.now()
    query = TimelineQueryForm(request.GET)
    query.is_valid()  # an invalid parameter falls back to its default
    span, text = query.cleaned_data.get("span") or "week", query.cleaned_data.get("q", "")
    day = query.cleaned_data.get("day")
    if not (day and date(2000, 1, 1) < day < date(2100, 1, 1)):
        day = timezone.localdate() - timedelta(days=0 if span == "day" else 1)
    scale = Scale(day, SPANS[span])
    page = requested_page(request, nodes_matching(text), NODES_PER_PAGE)
    compact = page.paginator.count > COMPACT_ABOVE_NODES
    closed = policy.working_hours.closed_spans(scale.start, scale.end)
    context = {
        "page": page,
        "rows": timeline_rows(list(page), scale, request.user, policy, now, compact),
        "compact": compact,
        "scale": scale,
        "span": span,
        "q": text,
        "last_day": day + timedelta(days=scale.days - 1),
        "earlier": (day - timedelta(days=scale.days)).isoformat(),
        "later": (day + timedelta(days=scale.days)).isoformat(),
        "off_hours": [scale.place(*each) for each in closed],
        "now_at": f"{scale.at(now):.3f}%" if scale.start <= now < scale.end else "",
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
