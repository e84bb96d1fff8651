"""Reports the chat channels that fail. It reads what delivery recorded, and posts nothing."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db.models import Count, Min, Q
from django.urls import reverse
from django.utils import timezone
from django.utils.translation import gettext as _

from core_app.chat.delivery import is_held_by_restore
from core_app.findings import Finding, Level, ago, ok, warning
from core_app.models import ChatChannel, ChatMessage

MAX_FAILURES_LISTED = 20
CHAT_OVERDUE = timedelta(minutes=5)


def check_chat() -> Iterator[Finding]:
    """Its worst result is a warning, because no rule depends on chat."""
    subject, queued = _("Chat"), Q(messages__state=ChatMessage.State.QUEUED)
    channels: list[Any] = list(
        ChatChannel.objects.select_related("project")
        .annotate(waiting=Count("messages", filter=queued))
        .annotate(oldest=Min("messages__created_at", filter=queued))
        .order_by("pk")
    )
    if not channels:
        yield ok(subject, _("No chat channel is set up."))
    elif settings.DEMO:
        yield ok(subject, _("The demo posts nothing to chat."))
    elif is_held_by_restore():
        seen = _("Nothing is posted to chat until the restore is confirmed.")
        yield warning(subject, seen, _("If this copy is only a rehearsal, leave it so."))
    else:
        failing = [channel for channel in channels if channel.failure]
        found = [_failure_finding(subject, channel) for channel in failing[:MAX_FAILURES_LISTED]]
        if any(map(_is_overdue, channels)):
            seen = _("Queued chat messages are not being posted.")
            found.append(
                warning(subject, seen, _("Read the worker's log, and restart it and beat."))
            )
        yield from found or [ok(subject, _("No channel is failing, and no message is overdue."))]


def _is_overdue(channel: Any) -> bool:
    times = [channel.oldest, channel.retry_at, channel.posted_at, channel.address_set_at]
    return bool(channel.waiting) and max(filter(None, times)) < timezone.now() - CHAT_OVERDUE


def _failure_finding(subject: str, channel: Any) -> Finding:
    seen = _("%(channel)s: %(problem)s, %(ago)s. Messages waiting: %(count)s.") % {
        "channel": channel,
        "problem": channel.problem,
        "ago": ago(channel.failed_at),
        "count": channel.waiting,
    }
    fix = _("Those are tried again. If this lasts, check the webhook, and send a test message.")
    link = reverse("admin:core_chatchannel_change", args=[channel.pk])
    return Finding(Level.WARNING, subject, seen, fix, link)
