"""The daily digest: the cluster's news for the sysadmins, and the mail that waited for each person.

The outbox merges the two parts, so a sysadmin who has both still gets one email.
"""

from collections import defaultdict
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Q, QuerySet
from django.urls import reverse
from django.utils import timezone

from core_app.engine import outbox
from core_app.engine.lock import plan_lock
from core_app.models import Mail, Person, Policy, Project, Pulse
from monitoring_app.models import IdleWarning
from requests_app.models import WITH_SYSADMINS, GpuRequest
from scheduler_app.models import (
    Allocation,
    BorrowingBan,
    EndReason,
    Extension,
    MaintenanceWindow,
    State,
)
from scheduler_app.queries.snapshot import is_unavailable, machines

MAX_LINES = 60  # in each list; the rest are counted

# Loans are many, so those that end like this are only counted, and cause no digest.
ROUTINE_LOAN = Q(
    is_loan=True,
    end_reason__in=[
        *[EndReason.RELEASED, EndReason.TIME_LIMIT, EndReason.RECALLED],
        *[EndReason.UNUSED, EndReason.CANCELLED],
    ],
)


def send_digest_if_due() -> None:
    if not _is_due(Policy.current(), timezone.now()):
        return
    with plan_lock() as (policy, now):
        if not _is_due(policy, now):
            return
        since = Pulse.last(Pulse.DIGEST) or now - timedelta(days=1)
        Pulse.beat(Pulse.DIGEST, now)
        _send_cluster_news(since, policy, now)
        _send_waiting_mail()


def _send_cluster_news(since: datetime, policy: Policy, now: datetime) -> None:
    """What needs attention, and what ended since the last digest."""
    allocations = Allocation.objects.for_lists()
    # A pause that never took effect is listed too: nothing else would show it.
    held = Q(state__in=[State.PAUSED, State.STOPPING]) | Q(pause_wanted=True)
    ended = allocations.filter(ended_at__gt=since).order_by("ended_at")
    bans = BorrowingBan.objects.in_force(now).filter(until=None)
    news = {
        "requests": list(GpuRequest.objects.filter(state__in=WITH_SYSADMINS).order_by("pk")),
        "extensions": list(Extension.objects.filter(state=Extension.State.PENDING)),
        "warnings": list(IdleWarning.objects.open()),
        "held": list(allocations.filter(held)),
        "ended": list(ended.exclude(ROUTINE_LOAN)),
        "bans": list(bans.select_related("person", "allocation")),
        "nodes": [node for node in machines() if is_unavailable(node, policy, now)],
        "windows": list(
            MaintenanceWindow.objects.ahead(now).filter(starts_at__lt=now + timedelta(days=2))
        ),
    }
    if any(news.values()):
        loans = ended.filter(ROUTINE_LOAN).count()
        outbox.notify_sysadmins(
            "digest", reverse("admin:index"), loans=loans, most=MAX_LINES, **news
        )


def _send_waiting_mail() -> None:
    waiting = Mail.objects.filter(state=Mail.State.FOR_DIGEST)
    for person in Person.objects.filter(pk__in=waiting.values("recipient")):
        theirs = waiting.filter(recipient=person)
        if outbox.can_be_mailed(person):
            _send_personal_digest(person, theirs)
        theirs.update(state=Mail.State.INBOX_ONLY)  # what was not listed


def _send_personal_digest(person: Person, waiting: QuerySet[Mail]) -> None:
    """It leaves out the news of a project that they have left since."""
    visible = Q(project=None) | Q(project__in=Project.objects.visible_to(person))
    mails = list(waiting.filter(visible).defer("body").order_by("created_at", "pk"))
    if not (listed := mails[-MAX_LINES:]):
        return
    (digest,) = outbox.send(
        "personal_digest",
        [person],
        reverse("inbox"),
        threads=_by_thread(listed),
        more=len(mails) - len(listed),
        portal_url=settings.PORTAL_URL,
    )
    waiting.filter(pk__in=[mail.pk for mail in listed]).update(state=Mail.State.DIGESTED)
    digest.read_at = digest.created_at  # or the inbox would count the same news twice
    digest.save(update_fields=["read_at"])


def _by_thread(mails: list[Mail]) -> list[list[Mail]]:
    threads = defaultdict[str, list[Mail]](list)
    for mail in mails:
        threads[mail.thread or mail.link].append(mail)
    return list(threads.values())


def _is_due(policy: Policy, now: datetime) -> bool:
    local, last = timezone.localtime(now), Pulse.last(Pulse.DIGEST)
    sent_today = last is not None and timezone.localdate(last) == local.date()
    return local.time() >= policy.digest_at and not sent_today
