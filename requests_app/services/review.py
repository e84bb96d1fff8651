"""What sysadmins do with a request (§5): classify, grant a trial, approve, reject, send back."""

from dataclasses import dataclass, fields
from datetime import datetime
from decimal import Decimal

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from core_app.engine.decision_log import log_decision
from core_app.engine.lock import plan_lock
from core_app.errors import Refused
from core_app.models import Act, Decision, Person, Policy, Priority, Role
from core_app.preconditions import require, require_impartial, require_reason
from core_app.utils.formats import format_duration, from_hours
from requests_app.engine.transitions import (
    drop_waiting_trials,
    notify_team,
    reload_request,
    require_author_in_project,
    set_state,
)
from requests_app.models import WITH_SYSADMINS, GpuRequest, RequestState
from scheduler_app.budgets import overruns
from scheduler_app.models import Allocation, Node
from scheduler_app.queries.pinning import check_pin
from scheduler_app.queries.validation import check_demand, check_hours
from scheduler_app.services.queue import enqueue

from .meetings import cancel_upcoming_meeting


@dataclass(frozen=True)
class Review:
    """The reviewer's choices. They are saved on the request, whatever the decision is."""

    priority: str = ""
    node: Node | None = None  # none: any that fits
    pinned_start: datetime | None = None
    approved_hours: Decimal | None = None  # none: all that was asked for
    exempt: bool = False
    evidence_required: bool = False
    review_note: str = ""


REVIEW_FIELDS = [field.name for field in fields(Review)]


def _begin(actor: Person, request: GpuRequest, review: Review, revision: int | None) -> GpuRequest:
    require(actor.is_sysadmin)
    require_impartial(actor, request.requester)
    request = reload_request(request, WITH_SYSADMINS, revision)
    if review.priority and review.priority not in Priority.values:
        raise ValidationError({"priority": _("Choose P1, P2 or P3.")})
    for name in REVIEW_FIELDS:
        setattr(request, name, getattr(review, name))
    return request


def _require_note(review: Review) -> None:
    require_reason(review.review_note, "review_note")


def save_review(
    actor: Person, request: GpuRequest, review: Review, revision: int | None = None
) -> None:
    with plan_lock() as (policy, now):
        if review.pinned_start != request.pinned_start:
            check_pin(review.pinned_start, now, "pinned_start")
        request = _begin(actor, request, review, revision)
        if request.state == RequestState.SUBMITTED:
            log_decision(actor, Act.CLASSIFIED, request, detail=request.priority)
            set_state(request, RequestState.IN_REVIEW, policy, now)
        request.save()


def allocation_for(request: GpuRequest) -> Allocation:
    """The allocation that approving it, as now reviewed, would queue. It is not saved."""
    assert request.hours and request.submitted_at
    return Allocation(
        **request.demand_fields(),
        project=request.project,
        requester=request.requester,
        title=request.title,
        priority=request.priority or Priority.P2,
        submitted_at=request.submitted_at,
        duration=from_hours(request.approved_hours or request.hours),
        exempt_throughout=request.exempt,
    )


def approve_request(
    actor: Person,
    request: GpuRequest,
    review: Review,
    revision: int | None = None,
    confirmed: str = "",
) -> Allocation:
    with plan_lock() as (policy, now):
        request = _begin(actor, request, review, revision)
        require_author_in_project(request)
        if not review.priority:
            raise ValidationError({"priority": _("Choose P1, P2 or P3.")})
        if review.approved_hours is not None:
            check_hours(review.approved_hours, policy, "approved_hours")
            if request.hours and review.approved_hours > request.hours:
                raise ValidationError({"approved_hours": _("That is more than was asked for.")})
        if review.exempt:
            _require_note(review)
        return _approve(actor, request, policy, now, confirmed)


def _approve(
    actor: Person | None, request: GpuRequest, policy: Policy, now: datetime, confirmed: str = ""
) -> Allocation:
    allocation, note = allocation_for(request), request.review_note
    drop_waiting_trials(request, actor, now)
    set_state(request, RequestState.APPROVED, policy, now)
    detail = f"{request.priority} · {format_duration(allocation.duration)}"
    log_decision(actor, Act.APPROVED, request, note, detail)
    enqueue(
        actor,
        allocation,
        policy,
        now,
        node=request.node,
        pinned_start=request.pinned_start,
        reason=note,
        reason_field="review_note",
        confirmed=confirmed,
    )
    request.allocations.add(allocation)
    if request.exempt:
        log_decision(actor, Act.EXEMPTED, allocation, note)
    notify_team("approved", request, allocation=allocation)
    allocation.told_start = allocation.starts_at  # that mail gives even a tentative start
    allocation.save(update_fields=["told_start"])
    return allocation


def may_skip_review(request: GpuRequest, policy: Policy) -> bool:
    """Whether the request is small enough to skip the review."""
    assert request.hours
    small = request.gpus <= policy.small_gpus and request.hours <= policy.small_hours
    return policy.approve_small and small


def approve_if_small(request: GpuRequest, policy: Policy, now: datetime) -> bool:
    """Approve a small request automatically, unless a sysadmin has begun to review it."""
    assert request.hours
    if not may_skip_review(request, policy):
        return False
    reviewing = [Act.CHANGES_REQUESTED, Act.CLASSIFIED, Act.MEETING_SCHEDULED, Act.TRIAL]
    if Decision.objects.about(request).filter(actor__role=Role.SYSADMIN, act__in=reviewing):
        return False
    live = Allocation.objects.live().filter(requester=request.requester, is_loan=False)
    if any(other and other.approved_automatically for other in map(GpuRequest.behind, live)):
        return False
    if overruns(request.project, request.gpus, from_hours(request.hours), request.earliest_start):
        return False  # past the budget, a reviewer decides
    try:
        check_demand(request.demand)
    except ValidationError:
        return False  # the cluster shrank while it awaited its PI
    request.priority, request.approved_automatically = Priority.P3, True
    _approve(None, request, policy, now)
    return True


def grant_trial(
    actor: Person,
    request: GpuRequest,
    review: Review,
    revision: int | None = None,
    confirmed: str = "",
) -> Allocation:
    """A short allocation, whose readings the reviewer sees before deciding."""
    with plan_lock() as (policy, now):
        request = _begin(actor, request, review, revision)
        require_author_in_project(request)
        if request.allocations.live().exists():
            raise Refused(_("This request's trial has not ended yet."))
        if not review.priority:
            raise ValidationError({"priority": _("Choose P1, P2 or P3.")})
        trial = allocation_for(request)
        trial.is_trial, trial.duration, trial.earliest_start = True, policy.trial_length, None
        request.pinned_start = None  # it was the trial's, and will have passed by the approval
        set_state(request, RequestState.TRIAL, policy, now)
        log_decision(actor, Act.TRIAL, request, review.review_note, format_duration(trial.duration))
        enqueue(
            actor,
            trial,
            policy,
            now,
            node=review.node,
            pinned_start=review.pinned_start,
            reason=review.review_note,
            reason_field="review_note",
            confirmed=confirmed,
        )
        request.allocations.add(trial)
        notify_team("trial", request, allocation=trial)
        return trial


def reject_request(
    actor: Person, request: GpuRequest, review: Review, revision: int | None = None
) -> None:
    with plan_lock() as (policy, now):
        request = _begin(actor, request, review, revision)
        _require_note(review)
        set_state(request, RequestState.REJECTED, policy, now)
        drop_waiting_trials(request, actor, now)
        cancel_upcoming_meeting(actor, request, now)
        log_decision(actor, Act.REJECTED, request, review.review_note)
        notify_team("rejected", request, actor=actor, reason=review.review_note)


def request_changes(
    actor: Person, request: GpuRequest, review: Review, revision: int | None = None
) -> None:
    with plan_lock() as (policy, now):
        request = _begin(actor, request, review, revision)
        _require_note(review)
        set_state(request, RequestState.CHANGES_REQUESTED, policy, now)
        drop_waiting_trials(request, actor, now)
        log_decision(actor, Act.CHANGES_REQUESTED, request, review.review_note)
        notify_team("changes_requested", request, actor=actor, reason=review.review_note)
