"""Offers the outbox's queued mail to the mail server, and retries what fails."""

import logging
from collections import Counter
from collections.abc import Iterable
from datetime import timedelta
from itertools import groupby

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from core_app.models import Mail
from core_app.models.mail import Failure
from core_app.rules import mail_groups

from .mail_failures import classify_failure
from .mail_messages import build_message, new_message_id

logger = logging.getLogger(__name__)

TIMEOUT = timedelta(seconds=settings.EMAIL_TIMEOUT)  # for each reply of the server
# Longer than any attempt. If the worker dies, the mail is retried after it.
CLAIM_TIMEOUT = 6 * TIMEOUT
FIRST_RETRY_DELAY = TIMEOUT / 2
MAX_RETRY_DELAY = timedelta(minutes=5)
MAX_RESEND_AGE = timedelta(days=7)  # older mail is not sent again when its address is corrected

PERMANENT_FAILURES = {Failure.ADDRESS, Failure.MESSAGE}
SERVER_WIDE_FAILURES = {
    Failure.UNREACHABLE,
    Failure.TLS,
    Failure.SESSION,
    Failure.LOGIN,
    Failure.SENDER,
}
NO_FAILURE = {"failure": "", "error": "", "bad_address": ""}


def requeue_mails(mails: QuerySet[Mail]) -> int:
    """They get a new Message-ID, since they may now be merged with other mails than before."""
    return mails.update(
        state=Mail.State.QUEUED, next_attempt_at=timezone.now(), message_id="", **NO_FAILURE
    )


def deliver_due() -> None:
    """Try to send each mail that is due. Two workers can run this at the same time."""
    if not settings.MAIL_SERVER:
        return
    readdressed = Mail.objects.readdressed().filter(created_at__gt=timezone.now() - MAX_RESEND_AGE)
    if readdressed.exists():  # on SQLite, even an update of no rows waits for the lock
        requeue_mails(readdressed)
    due = Mail.objects.filter(state=Mail.State.QUEUED, next_attempt_at__lte=timezone.now())
    for mail in _in_sending_order(due.order_by("created_at", "id").defer("body")):
        if not (merged := _claim(mail, due)):
            continue
        sent = _try_to_send(merged)
        if sent.failure in SERVER_WIDE_FAILURES:  # the others would fail too, so postpone them all
            due.update(failure=sent.failure, error=sent.error, next_attempt_at=sent.next_attempt_at)
            return


def _in_sending_order(mails: Iterable[Mail]) -> list[Mail]:
    """What has failed least goes first, but each person's thread keeps its order."""
    threads = {
        mail: (mail.recipient_id, mail.thread) if _may_be_merged(mail) else mail.pk
        for mail in mails
    }
    attempts = Counter[object]()
    for mail, thread in threads.items():
        attempts[thread] = max(attempts[thread], mail.attempts)
    return sorted(threads, key=lambda mail: attempts[threads[mail]])


def _may_be_merged(mail: Mail) -> bool:
    return bool(mail.thread) and not mail.invitation and mail_groups.may_be_merged(mail.kind)


def _claim(mail: Mail, due: QuerySet[Mail]) -> list[Mail]:
    """Take the mails that go in one email with this one. None, if another worker has them.

    The first attempt merges what is queued in the same thread, and gives it a Message-ID. A retry
    sends just the same, because a mailbox may drop a second email with that ID.
    """
    queued = Mail.objects.filter(state=Mail.State.QUEUED, recipient=mail.recipient_id)
    if mail.message_id:
        together = due.filter(message_id=mail.message_id)
    else:
        untried = queued.filter(message_id="")
        together = untried.filter(pk__in=_ids_to_merge(mail, untried))
    message_id = mail.message_id or new_message_id()
    if not together.update(message_id=message_id, next_attempt_at=timezone.now() + CLAIM_TIMEOUT):
        return []
    claimed = queued.filter(message_id=message_id).select_related("recipient")
    return list(claimed.order_by("created_at", "id"))


def _ids_to_merge(mail: Mail, untried: QuerySet[Mail]) -> list[int]:
    """The mail and its neighbours in the thread. What follows a warning must not overtake it."""
    if not _may_be_merged(mail):
        return [mail.pk]
    thread = untried.filter(thread=mail.thread).defer("body").order_by("created_at", "id")
    runs = ([each.pk for each in run] for _merged, run in groupby(thread, _may_be_merged))
    return next((ids for ids in runs if mail.pk in ids), [])


def _try_to_send(merged: list[Mail]) -> Mail:
    """Send them as one email, and store the same outcome in each. Return the first, with it."""
    mail = merged[0]
    mail.attempts += 1
    mail.next_attempt_at = timezone.now() + min(FIRST_RETRY_DELAY * mail.attempts, MAX_RETRY_DELAY)
    changed = ["attempts", "next_attempt_at", "failure", "error"]
    try:
        accepted = mail.recipient.is_active and build_message(merged).send()
    except Exception as error:  # a message that cannot be built must not block the others
        earlier = mail.failure
        mail.failure, mail.error = classify_failure(error)
        if mail.failure != earlier:  # or a backlog would fill the log
            logger.warning("Mail %s was not accepted: %s", mail.pk, mail.error)
        if mail.failure in PERMANENT_FAILURES:
            mail.state = Mail.State.REFUSED
            mail.bad_address = mail.recipient.email if mail.failure == Failure.ADDRESS else ""
            changed += ["state", "bad_address"]
    else:
        mail.failure = mail.error = ""
        mail.state = Mail.State.ACCEPTED if accepted else Mail.State.INBOX_ONLY
        mail.accepted_at = timezone.now() if accepted else None
        changed += ["state", "accepted_at"]
    outcome = {name: getattr(mail, name) for name in changed}
    Mail.objects.filter(pk__in=[each.pk for each in merged]).update(**outcome)
    if mail.accepted_at:
        bounced = Mail.objects.filter(state=Mail.State.REFUSED, bad_address=mail.recipient.email)
        bounced.update(bad_address="")
    return mail
