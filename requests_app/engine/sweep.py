"""Periodic work on requests: reminders, the end of trials, and summaries."""

from datetime import datetime

from django.utils import timezone

from core_app.engine import outbox
from core_app.engine.lock import sweep_batches, sweep_rows
from core_app.models import Person, Policy
from core_app.queries.departures import whose_requester_left
from monitoring_app.queries.readings import series_of_run, summarize_series
from requests_app.models import GpuRequest, RequestState
from scheduler_app.models import Allocation

from . import summaries
from .transitions import endorsers, set_state

REQUESTER_LEFT_NOTICE = "requester_left"


def sweep() -> None:
    requests = GpuRequest.objects.values_list("pk", flat=True)
    sweep_rows(requests.filter(remind_at__lte=timezone.now()), send_reminder)
    tried = requests.filter(state=RequestState.TRIAL)
    sweep_rows(tried.exclude(allocations__in=Allocation.objects.live()), finish_trial)
    left = whose_requester_left(Allocation.objects.live()).values_list("pk", "notices")
    sweep_rows(
        (pk for pk, notices in left if REQUESTER_LEFT_NOTICE not in notices), report_requester_left
    )
    ended = summaries.ids_to_summarize(Policy.current(), timezone.now())
    sweep_batches(ended, summaries.summarize_runs, summaries.PER_LOCK)


def send_reminder(pk: int, _policy: Policy, now: datetime) -> None:
    request = GpuRequest.objects.filter(pk=pk, remind_at__lte=now).first()
    if request is None:
        return
    request.remind_at = None
    request.save(update_fields=["remind_at"])
    if request.is_with_sysadmins:
        outbox.notify_sysadmins("request_waiting", request.review_url, request=request)
        return
    with_pi = request.state == RequestState.AWAITING_PI
    people = endorsers(request) if with_pi else [request.requester]
    outbox.send("request_waiting", people, request.get_absolute_url(), request=request)


def finish_trial(pk: int, policy: Policy, now: datetime) -> None:
    request = GpuRequest.objects.filter(pk=pk, state=RequestState.TRIAL).first()
    if request and not request.allocations.live().exists():
        set_state(request, RequestState.IN_REVIEW, policy, now)
        measured = summarize_series(series_of_run(request.allocations.latest("pk"), policy))
        outbox.notify_sysadmins(
            "trial_ended", request.review_url, request=request, measured=measured
        )


def report_requester_left(pk: int, _policy: Policy, _now: datetime) -> None:
    """The sweep does this, because a membership can also expire with no action by anyone."""
    allocation = Allocation.objects.get(pk=pk)
    if allocation.first_notice(REQUESTER_LEFT_NOTICE):
        people = [*allocation.project.leaders(), *Person.objects.sysadmins()]
        outbox.send(
            REQUESTER_LEFT_NOTICE, people, allocation.get_absolute_url(), allocation=allocation
        )
