"""Store the summary of each ended allocation, and mail it to the team once."""

from collections.abc import Sequence
from datetime import datetime

from django.conf import settings
from django.db.models import Exists, F, OuterRef, Q

from core_app.models import Policy
from monitoring_app.engine.rollup import roll_up
from monitoring_app.queries.usage import READING_RETENTION, usage_of
from requests_app.models import GpuRequest
from requests_app.queries.rightsizing import suggest_smaller_request
from requests_app.queries.summaries import run_of
from scheduler_app.engine.lifecycle import notify_borrower, notify_team
from scheduler_app.models import Allocation, Node, Placement

BATCH_SIZE = 25  # keeps each sweep short
PER_LOCK = 5  # on a busy portal, waiting for the lock takes longer than a summary


def ids_to_summarize(policy: Policy, now: datetime) -> list[int]:
    """Ids of ended allocations whose nodes have reported the last minute, or are overdue."""
    last_minute = OuterRef("stopped_at") - policy.minute
    behind = Placement.objects.filter(
        Q(node__reported_until=None) | Q(node__reported_until__lte=last_minute),
        allocation=OuterRef("pk"),
    )
    ended = Allocation.objects.filter(
        ~Exists(behind) | Q(ended_at__lte=now - policy.silent_after),
        ended_at__gte=now - READING_RETENTION,
        stopped_at__gte=F("queued_at"),
        summary=None,
    )
    return list(ended.order_by("-ended_at").values_list("pk", flat=True)[:BATCH_SIZE])


def summarize_runs(ids: Sequence[int], policy: Policy, now: datetime) -> None:
    for pk in ids:
        summarize_run(pk, policy, now)


def summarize_run(pk: int, policy: Policy, now: datetime) -> None:
    allocation = Allocation.objects.filter(pk=pk, summary=None).first()
    if allocation is None:
        return
    nodes = Node.objects.filter(placements__allocation=allocation)
    unsummed = nodes.filter(unsummed_from__lt=allocation.stopped_at)
    roll_up(unsummed, policy, now)
    if unsummed.exists():
        return  # days of readings are not rolled up yet; the next sweeps continue
    suggest_smaller_request(allocation, usage_of(allocation), policy).save()
    request = None if allocation.is_trial else GpuRequest.behind(allocation)
    repeat_url = request and settings.PORTAL_URL + request.repeat_url
    notify = notify_borrower if allocation.is_loan else notify_team
    notify("summary", allocation, run=run_of(allocation), repeat_url=repeat_url)
