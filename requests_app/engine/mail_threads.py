"""Tells the outbox which request a mail is about, so that a request's mails form one thread."""

from functools import partial

from core_app.engine.mail_routing import Work, work_of
from monitoring_app.models import IdleWarning
from requests_app.models import GpuRequest
from scheduler_app.models import Allocation, Extension
from scheduler_app.queries.team_processes import people_with_processes


@work_of.register
def _request(request: GpuRequest) -> Work:
    return Work(request.code, str(request), request.project, request.requester)


@work_of.register
def _allocation(allocation: Allocation) -> Work:
    origin = allocation if allocation.is_loan else GpuRequest.behind(allocation) or allocation
    with_processes = partial(people_with_processes, allocation)
    return Work(origin.code, str(origin), allocation.project, allocation.requester, with_processes)


@work_of.register(Extension)
@work_of.register(IdleWarning)
def _of_an_allocation(row: Extension | IdleWarning) -> Work:
    return _allocation(row.allocation)
