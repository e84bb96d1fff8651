from django.contrib.auth.decorators import login_required
from django.db.models import Exists, OuterRef, Q
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone

from cluster_portal.core.actions import PersonRequest
from cluster_portal.core.models import Policy, Project
from monitoring_app.models import IdleWarning
from requests_app.models import OPEN, WITH_SYSADMINS, GpuRequest, RequestState
from scheduler_app.models import Allocation, Wait
from scheduler_app.occupancy import by_model, node_counts

SHOWN = 8


@login_required
def home(request: PersonRequest) -> HttpResponse:
    person, now = request.user, timezone.now()
    if person.is_visitor:
        return redirect("board")
    requests = GpuRequest.objects.visible_to(person).for_lists()
    warnings = IdleWarning.objects.open()
    allocations = Allocation.objects.visible_to(person).for_lists()
    allocations = allocations.annotate(warned=Exists(warnings.filter(allocation=OuterRef("pk"))))
    to_endorse = Q(state=RequestState.AWAITING_PI, project__in=Project.objects.led_by(person))
    to_change = Q(state=RequestState.CHANGES_REQUESTED, requester=person)
    context = {
        "has_project": Project.objects.with_member(person).exists(),
        "warnings": warnings.visible_to(person).select_related("allocation")[:SHOWN],
        "to_answer": requests.filter(to_endorse | to_change)[:SHOWN],
        "to_review": requests.filter(state__in=WITH_SYSADMINS).count() if person.is_sysadmin else 0,
        "wait": Wait.objects.in_force(now).filter(person=person).order_by("until").last(),
        "running": allocations.holding().order_by("ends_at")[:SHOWN],
        "queued": allocations.waiting()
        .select_related("waits_for__project")
        .order_by("starts_at")[:SHOWN],
        "open_requests": requests.filter(state__in=OPEN)[:SHOWN],
        "models": by_model(node_counts(Policy.current(), now)),
    }
    return render(request, "home.html", context)
