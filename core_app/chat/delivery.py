"""Posts the queued messages of each channel in order, and retries after a failure.

Each channel that is due gets a thread, and nothing waits for it. So chat needs no worker of its
own, and a service that hangs holds up only its channel.
"""

import json
import logging
import subprocess
import sys
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from threading import Thread
from typing import Any

from django.conf import settings
from django.db import connection, transaction
from django.db.models import Exists, F, OuterRef, Q
from django.utils import timezone, translation
from django.utils.translation import gettext as _

from core_app.models import ChatChannel, ChatMessage, Policy
from core_app.models.chat import ChatFailure
from core_app.utils.formats import format_datetime

from .markup import format_message

logger = logging.getLogger(__name__)
State = ChatMessage.State

DEADLINE = timedelta(seconds=20)  # for one message, however slowly the answer arrives
MESSAGES_PER_TURN = 5  # with a turn every 5 s, this is Slack's rate of one a second
CLAIM_TIMEOUT = (MESSAGES_PER_TURN + 1) * DEADLINE  # if the worker dies, another turn follows it
MAX_CHANNELS_AT_ONCE = 8  # channels that are already failing get only half of these
FIRST_RETRY_DELAY = timedelta(seconds=15)
MAX_RETRY_DELAY = timedelta(minutes=10)
MAX_REQUESTED_WAIT = timedelta(hours=1)
MAX_REFUSALS = 3  # of one message, which then stops holding up the rest
LATE_AFTER = timedelta(minutes=10)
EXPIRES_AFTER = timedelta(days=1)
KEPT_FOR = timedelta(days=7)

NO_FAILURE = {"failures": 0, "failure": "", "error": "", "failed_at": None, "retry_at": None}


@dataclass(frozen=True)
class Result:
    failure: str = ""
    error: str = ""
    wait_seconds: float = 0


def has_work() -> bool:
    """Whether there is a message to post or to delete."""
    old = Q(created_at__lt=timezone.now() - KEPT_FOR)
    return ChatMessage.objects.filter(Q(state=State.QUEUED) | old).exists()


def start_due() -> list[Thread]:
    """Start a turn for each channel that is due, and return at once. Two workers can run this."""
    # Daemons, or a service that hangs would keep the worker from exiting.
    threads = [Thread(target=_take_turn_in_thread, args=[pk], daemon=True) for pk in claim_due()]
    for thread in threads:
        thread.start()
    return threads


def claim_due() -> list[int]:
    now = timezone.now()
    _discard_old(now)
    queued = ChatMessage.objects.filter(channel=OuterRef("pk"), state=State.QUEUED)
    # A time further ahead than any wait was stored while the system clock was wrong.
    claimed = Q(claimed_until__gt=now, claimed_until__lte=now + 2 * CLAIM_TIMEOUT)
    waiting = Q(retry_at__gt=now, retry_at__lte=now + 2 * MAX_REQUESTED_WAIT)
    due = ChatChannel.objects.filter(Exists(queued), ~claimed, ~waiting)
    in_turn = due.order_by(
        F("failed_at").asc(nulls_first=True), F("posted_at").asc(nulls_first=True)
    )
    candidates = list(in_turn.values_list("pk", "failures")[:MAX_CHANNELS_AT_ONCE])
    if not candidates or settings.DEMO or is_held_by_restore():
        return []
    busy, mine = ChatChannel.objects.filter(claimed).count(), list[int]()
    for pk, failures in candidates:
        has_room = busy + len(mine) < MAX_CHANNELS_AT_ONCE // (2 if failures else 1)
        if has_room and due.filter(pk=pk).update(claimed_until=now + CLAIM_TIMEOUT):
            mine.append(pk)
    return mine


def is_held_by_restore() -> bool:
    """A restored copy has the real addresses, and may be only a rehearsal."""
    return Policy.objects.exclude(restored_from=None).exists()


def _discard_old(now: datetime) -> None:
    expired = Q(state=State.QUEUED, created_at__lt=now - EXPIRES_AFTER)
    old = Q(created_at__lt=now - KEPT_FOR)
    if ChatMessage.objects.filter(expired | old).exists():  # on SQLite, any write takes the lock
        ChatMessage.objects.filter(old).delete()
        ChatMessage.objects.filter(expired).update(state=State.EXPIRED)


def _take_turn_in_thread(pk: int) -> None:
    try:
        take_turn(pk)
    except Exception:
        logger.exception("Posting to chat channel %s failed", pk)
    finally:
        connection.close()


def take_turn(pk: int) -> None:
    """Post a claimed channel's oldest messages, up to the first failure."""
    queued = ChatMessage.objects.filter(channel=pk, state=State.QUEUED).select_related("channel")
    for _turn in range(MESSAGES_PER_TURN):
        message = queued.first()  # read each time, since a sysadmin may have changed the channel
        if message is None:
            break
        result = _post(message)
        _record(message, result)
        if result.failure:
            break
    ChatChannel.objects.filter(pk=pk).update(claimed_until=None)


def _post(message: ChatMessage) -> Result:
    channel, body = message.channel, message.body
    if timezone.now() - message.created_at > LATE_AFTER:
        with translation.override(channel.language):
            late = _("Delayed: this was written on %(time)s.")
            body = f"{late % {'time': format_datetime(message.created_at)}}\n{body}"
    link = settings.PORTAL_URL + message.link
    title, text = format_message(channel.service, message.subject, body, link)
    return Result(
        **run_poster(service=channel.service, url=channel.address, title=title, text=text)
    )


def run_poster(**arguments: str) -> dict[str, Any]:
    seconds = DEADLINE.total_seconds()
    try:
        process = subprocess.run(
            [sys.executable, "-P", Path(__file__).with_name("poster.py")],
            input=json.dumps(arguments | {"seconds": seconds}).encode(),  # `ps` shows arguments
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            timeout=seconds,
            check=True,
        )
    except subprocess.TimeoutExpired:
        return {"failure": ChatFailure.TIMEOUT}
    except (subprocess.CalledProcessError, OSError) as error:
        return {"failure": ChatFailure.PORTAL, "error": type(error).__name__}
    return dict(json.loads(process.stdout))


@transaction.atomic
def _record(message: ChatMessage, result: Result) -> None:
    now, channel = timezone.now(), message.channel
    # If the address was replaced meanwhile, the result says nothing about the new one.
    unchanged = ChatChannel.objects.filter(pk=channel.pk, address_set_at=channel.address_set_at)
    row = ChatMessage.objects.filter(pk=message.pk)
    if not result.failure:
        unchanged.update(posted_at=now, **NO_FAILURE)
        row.update(state=State.POSTED)
        return
    was_recorded = unchanged.update(
        failures=channel.failures + 1,
        failure=result.failure,
        error=result.error,
        failed_at=now,
        retry_at=now + _retry_delay(channel.failures, result.wait_seconds),
    )
    if was_recorded and result.failure == ChatFailure.MESSAGE:
        refusals = message.refusals + 1
        row.update(refusals=refusals)
        if refusals >= MAX_REFUSALS:
            row.update(state=State.REFUSED)
    if result.failure != channel.failure:  # or an outage would fill the log
        logger.warning("Chat channel %s failed: %s %s", channel.pk, result.failure, result.error)


def _retry_delay(earlier_failures: int, requested_seconds: float) -> timedelta:
    backoff = min(FIRST_RETRY_DELAY * 2 ** min(earlier_failures, 10), MAX_RETRY_DELAY)
    requested = min(requested_seconds, MAX_REQUESTED_WAIT.total_seconds())
    return max(backoff, timedelta(seconds=requested))
