"""The triage queue and the review page."""

from functools import partial
from http import HTTPStatus
from typing import Any

from django.contrib import admin, messages
from django.db.models import Case, Exists, F, OuterRef, QuerySet, When, prefetch_related_objects
from django.forms import model_to_dict
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from core_app.forms.base import PortalForm
from core_app.forms.choices import is_id
from core_app.models import Policy, Priority
from core_app.preconditions import require
from core_app.queries.departures import requester_has_left
from core_app.utils.formats import choice_label, format_datetime, format_hours
from core_app.web.actions import Action, available_actions, call_if_valid
from core_app.web.admin_base import ReadOnlyAdmin, badge, title_with_owner
from requests_app.advice.advise import Advice
from requests_app.advice.views import render_fragment
from requests_app.forms.review import MeetingForm, NotesForm, ReviewForm, ReviewPreviewForm
from requests_app.queries.competing_requests import competing_requests
from requests_app.queries.meetings import uncancelled_meetings
from requests_app.views.requests import request_context
from scheduler_app.models import Wait
from scheduler_app.queries.node_options import (
    options_from_forecast,
    shortlist,
    snapshot_at_approval,
)

from .facts import meeting_facts
from .models import WITH_SYSADMINS, GpuRequest
from .services import meetings, review

DECISIONS: dict[str, tuple[Any, Any]] = {
    "save": (review.save_review, _("Saved. The request is in review.")),
    "approve": (review.approve_request, _("Approved: %(request)s. %(slot)s")),
    "trial": (review.grant_trial, _("Trial granted: %(request)s. %(slot)s")),
    "changes": (review.request_changes, _("Sent back to its author: %(request)s.")),
    "reject": (review.reject_request, _("Rejected: %(request)s.")),
}


def _upcoming(request: GpuRequest) -> dict[str, Any]:
    ahead = [each for each in uncancelled_meetings(request) if each.starts_at > timezone.now()]
    return model_to_dict(ahead[-1]) if ahead else {}


def _last_notes(request: GpuRequest) -> dict[str, Any]:
    return {"notes": held[-1].notes} if (held := uncancelled_meetings(request)) else {}


MEETING_ACTIONS = {
    "meeting": Action(
        _("Schedule a meeting"),
        meetings.schedule_meeting,
        _("The team has been invited."),
        applies=lambda request: request.is_with_sysadmins,
        form=MeetingForm,
        explanation=_("The requester and the PI get a calendar invitation. A new time moves it."),
        details=_upcoming,
        facts=meeting_facts,
    ),
    "notes": Action(
        _("Record the meeting's notes"),
        meetings.record_meeting_notes,
        _("Notes recorded."),
        applies=lambda request: bool(_last_notes(request)),
        form=NotesForm,
        details=_last_notes,
        facts=meeting_facts,
    ),
    "cancel-meeting": Action(
        _("Cancel the meeting"),
        meetings.cancel_meeting,
        _("The team has been told."),
        applies=lambda request: bool(_upcoming(request)),
        form=PortalForm,
        facts=meeting_facts,
    ),
}


@admin.register(GpuRequest)
class RequestAdmin(ReadOnlyAdmin):
    buttons = MEETING_ACTIONS
    list_display = ["name", "asked", "status", "priority", "submitted_at"]
    list_per_page = 200  # all that awaits triage, even after a holiday
    list_filter = ["state", "priority", "method", "project"]
    search_fields = ["title", "project__name", "requester__name", "requester__username"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[GpuRequest]:
        return GpuRequest.objects.for_lists()

    def get_object(self, request: HttpRequest, object_id: str, from_field: Any = None) -> Any:
        waits = Wait.objects.in_force(timezone.now()).filter(person=OuterRef("requester"))
        rows = self.get_queryset(request).select_related("project__pi")
        rows = rows.annotate(requester_waits=Exists(waits), requester_left=requester_has_left())
        return rows.filter(pk=object_id).first() if is_id(object_id) else None

    def get_ordering(self, request: HttpRequest) -> list[Any]:
        """Requests that wait for a sysadmin come first, oldest on top. An index has this order."""
        waiting = Case(When(state__in=WITH_SYSADMINS, then=F("submitted_at")))
        return [waiting.asc(nulls_last=True), "-pk"]

    @admin.display(description=_("request"), ordering="pk")
    def name(self, request: GpuRequest) -> str:
        return title_with_owner(request)

    @admin.display(description=_("hardware"))
    def asked(self, request: GpuRequest) -> str:
        return f"{request.hardware} · {format_hours(request.hours)}"

    @admin.display(description=_("state"), ordering="state")
    def status(self, request: GpuRequest) -> str:
        return badge(request.state, choice_label(request, "state"))

    def change_view(self, request: Any, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        gpu_request, posted = self.find(request, object_id), request.method == "POST"
        require(request.user.is_sysadmin or not posted)
        if request.htmx and not posted:
            return _planned_part(gpu_request, request.GET)
        prefetch_related_objects([gpu_request], "attachments")
        form = ReviewForm(gpu_request, request.POST if posted else None)
        if posted and (response := self._decide(request, gpu_request, form)):
            return response
        context = self.page_context(
            request,
            **request_context(gpu_request),  # first, as it reads the meetings for the buttons
            title=str(gpu_request),
            form=form,
            actions=available_actions(MEETING_ACTIONS, request.user, gpu_request),
            may_decide=request.user.may_decide_for(gpu_request.requester),
        )
        if gpu_request.is_with_sysadmins:
            context |= _choices(gpu_request, context["policy"])
            # Planning takes longer than all the rest, so the page loads it afterwards.
            if "plan" in request.GET:
                context |= _planned(gpu_request, request.POST)
        return render(request, "admin/review.html", context)

    def _decide(
        self, request: Any, gpu_request: GpuRequest, form: ReviewForm
    ) -> HttpResponse | None:
        confirmed = request.POST.get("confirmed", "")
        decision = request.POST.get("decision", "")
        if confirmed:  # the confirm button does not send the decision
            decision = "trial" if request.POST.get("previewed") == "trial" else "approve"
        form.decision = decision
        act, done = DECISIONS.get(decision, DECISIONS["save"])
        if decision in ("approve", "trial"):
            act = partial(act, confirmed=confirmed)

        def decide() -> Any:
            return act(request.user, gpu_request, form.review, form.cleaned_data["revision"])

        if not (decided := call_if_valid(form, decide)):
            # The page now shows the current request, so the next decision is not stale.
            typed: Any = form.data
            form.data = typed = typed.copy()
            typed["revision"] = gpu_request.revision
            return None
        made = decided.result
        slot = made and f"{made.code}: {made.node_names or '—'}, {format_datetime(made.starts_at)}."
        messages.success(request, done % {"request": gpu_request, "slot": slot})
        return redirect(gpu_request.review_url)


def _choices(gpu_request: Any, policy: Policy) -> dict[str, Any]:
    waits = Wait.objects.in_force(timezone.now())
    return {
        "priorities": {priority: policy.describe(priority) for priority in Priority.values},
        "wait": gpu_request.requester_waits and waits.filter(person=gpu_request.requester).first(),
    }


def _planned_part(gpu_request: GpuRequest, typed: QueryDict) -> HttpResponse:
    if not gpu_request.is_with_sysadmins:
        # Someone has decided it meanwhile. Leave the page as it is: a POST would report that.
        return HttpResponse(status=HTTPStatus.NO_CONTENT)
    return render_fragment("admin/review_plan.html", _planned(gpu_request, typed))


def _planned(gpu_request: GpuRequest, typed: QueryDict) -> dict[str, Any]:
    """Node options, advice and the budget warning, for the priority and time in the form."""
    tried, policy = ReviewPreviewForm(typed).applied_to(gpu_request), Policy.current()
    allocation = review.allocation_for(tried)
    snapshot = snapshot_at_approval(allocation, policy, timezone.now())
    advice = Advice(tried, snapshot.cluster.nodes.values())
    options = options_from_forecast(
        advice.plan(allocation, snapshot), allocation, tried.pinned_start
    )
    queued = [each for each in snapshot.waiting.values() if each.project_id == tried.project_id]
    return {
        "tried": tried,
        "queued": len(queued),
        "queued_hours": sum(each.gpus * each.duration.total_seconds() for each in queued) / 3600,
        "advice": advice,
        "nodes": shortlist(options, tried.node_id, typed.get("find", "").strip()),
        "rivals": competing_requests(tried, set(snapshot.cluster.nodes.values())),
        "policy": policy,
        "chosen_node": tried.node_id or "",
    }
