"""Tells the sysadmins, once, when the idle rule cannot do its job."""

from datetime import datetime

from cluster_portal.core import outbox
from cluster_portal.core.models import Policy
from scheduler_app.models import Allocation

from .models import Watch
from .readings import known_minutes


def report_blindness(allocation: Allocation, watch: Watch, policy: Policy, now: datetime) -> None:
    assert allocation.starts_at
    end = policy.floor_minute(now) - policy.minute  # the latest may still be on its way
    watched_from = policy.ceil_minute(max(allocation.starts_at, allocation.queued_at))
    start = max(end - policy.blind_window * policy.minute, watched_from)
    unknown = (end - start) // policy.minute - len(known_minutes(allocation, start, end))
    if unknown >= policy.blind_minutes and not watch.blind:
        watch.blind = True
        link = allocation.get_absolute_url()
        outbox.tell_sysadmins("blind", link, allocation=allocation, unknown=unknown, policy=policy)
    elif unknown <= 0:
        watch.blind = False  # only after a clean window, so that a flaky node is one alert


def report_unsent_warning(allocation: Allocation, policy: Policy, now: datetime) -> None:
    overdue = allocation.warnings.open().filter(issued_at__lte=now - policy.unaccepted_after)
    warning = overdue.filter(unsent_reported=False).first()
    if warning and warning.accepted_at is None and outbox.can_deliver():
        overdue.update(unsent_reported=True)
        link = allocation.get_absolute_url()
        outbox.tell_sysadmins("warning_unsent", link, allocation=allocation, warning=warning)
