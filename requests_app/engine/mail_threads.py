"""Tells the outbox which request a mail is about, so that a request's mails form one thread."""

from datetime import timedelta
from functools import partial

from core_app.engine.mail_routing import Work, work_of
from core_app.models import Policy
from monitoring_app.models import IdleWarning
from requests_app.models import GpuRequest
from scheduler_app.models import Allocation, Extension
from scheduler_app.queries.team_processes import people_with_processes

SHORT_JOB = timedelta(hours=1)


@work_of.register
def _request(request: GpuRequest) -> Work:
    return Work(request.code, str(request), request.project, request.requester)


@work_of.register
def _allocation(allocation: Allocation) -> Work:
    origin = allocation if allocation.is_loan else GpuRequest.behind(allocation) or allocation
    return Work(
        origin.code,
        str(origin),
        allocation.project,
        allocation.requester,
        partial(people_with_processes, allocation),
        partial(_is_routine, allocation),
    )


@work_of.register(Extension)
@work_of.register(IdleWarning)
def _of_an_allocation(row: Extension | IdleWarning) -> Work:
    return _allocation(row.allocation)


def _is_routine(allocation: Allocation, kind: str) -> bool:
    """A short job that waits is mailed its approval, its start and its end, and any real change."""
    start, told = allocation.starts_at, allocation.told_start
    if allocation.duration > SHORT_JOB or start is None:
        return False
    if kind == "slot_firm":
        return told is not None and abs(start - told) < Policy.current().tell_move_of
    return kind == "finished_or_crashed" and start > allocation.queued_at
