"""The outbox. A mail is saved in the transaction that causes it, and a task sends it later."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db.models import Min, QuerySet
from django.template.loader import render_to_string
from django.utils import timezone, translation

from core_app.chat.messages import queue_for_chat
from core_app.models import Mail, MailChoice, Person
from core_app.models.mail import Failure
from core_app.rules import mail_groups
from core_app.rules.mail_groups import Delivery, Group

from .mail_failures import classify_failure
from .mail_messages import build_message, new_message_id
from .mail_routing import Work, group_for, work_in

logger = logging.getLogger(__name__)

TIMEOUT = timedelta(seconds=settings.EMAIL_TIMEOUT)  # for each reply of the server
CLAIM_TIMEOUT = (
    6 * TIMEOUT
)  # longer than any attempt; if the worker dies, the mail is retried after it
FIRST_RETRY_DELAY = TIMEOUT / 2
MAX_RETRY_DELAY = timedelta(minutes=5)
MAX_RESEND_AGE = timedelta(days=7)  # older mail is not sent again when its address is corrected
SUMMARY_WAIT = timedelta(minutes=3)  # the longest that "Time is up" waits to go with the summary

PERMANENT_FAILURES = {Failure.ADDRESS, Failure.MESSAGE}
SERVER_WIDE_FAILURES = {
    Failure.UNREACHABLE,
    Failure.TLS,
    Failure.SESSION,
    Failure.LOGIN,
    Failure.SENDER,
}
NO_FAILURE = {"failure": "", "error": "", "bad_address": ""}


def send(
    kind: str, recipients: Iterable[Person], link: str, invitation: str = "", **context: Any
) -> list[Mail]:
    """Write a message to each active person, from `templates/mail/<kind>.txt`.

    The template's first line is the subject. The message is in their inbox, and the kind's group
    and their choices decide whether it is also mailed at once or listed in their digest. Some
    kinds are also posted to chat.
    """
    recipients = list(recipients)
    queue_for_chat(kind, recipients, link, context)
    return _save(kind, recipients, link, invitation, context)


def send_as_routine(
    kind: str, recipients: Iterable[Person], link: str, invitation: str = "", **context: Any
) -> list[Mail]:
    """Like `send`, for news that is routine this time, whatever the group of its kind."""
    return _save(kind, recipients, link, invitation, context, Group.ROUTINE)


def _save(
    kind: str,
    recipients: Iterable[Person],
    link: str,
    invitation: str,
    context: dict[str, Any],
    group: Group | None = None,
) -> list[Mail]:
    people = [person for person in dict.fromkeys(recipients) if person.is_active]
    if not people:
        return []
    work, choices = work_in(context), MailChoice.objects.by_person(people)
    mails = []
    for person in people:
        mail = _render(kind, person, link, invitation, context)
        _set_thread(mail, work)
        _set_delivery(mail, group or group_for(person, kind, work), choices[person.pk])
        if _waits_for_summary(mail, work, choices[person.pk]):
            mail.next_attempt_at += SUMMARY_WAIT
        mails.append(mail)
    if work and kind in ("approved", "trial"):
        _put_before_the_start(mails, work, context["allocation"].code)
    return Mail.objects.bulk_create(mails)


def _render(kind: str, person: Person, link: str, invitation: str, context: dict[str, Any]) -> Mail:
    with translation.override(person.language):
        text = render_to_string(f"mail/{kind}.txt", context | {"recipient": person}, using="mail")
    subject, _, body = text.strip().partition("\n")
    return Mail(
        recipient=person,
        kind=kind,
        link=link,
        subject=" ".join(subject.split()),
        body=_drop_blank_lines(body),
        invitation=invitation,
    )


def _set_thread(mail: Mail, work: Work | None) -> None:
    if work:
        mail.thread = work.thread
        mail.thread_subject = "" if mail_groups.keeps_its_subject(mail.kind) else work.title
    elif mail.kind in mail_groups.DIGESTS:
        mail.thread = f"digest {timezone.localdate()}"


def _set_delivery(mail: Mail, group: Group, chosen: Mapping[str, str]) -> None:
    delivery = mail_groups.delivery_of(group, chosen)
    if delivery == Delivery.INBOX or not can_be_mailed(mail.recipient):
        mail.state = Mail.State.INBOX_ONLY
    elif delivery == Delivery.DIGEST and not mail.invitation:  # which a digest cannot carry
        mail.state = Mail.State.FOR_DIGEST
    elif settings.DEMO:
        mail.state, mail.accepted_at = Mail.State.ACCEPTED, timezone.now()
    else:
        mail.state = Mail.State.QUEUED


def _waits_for_summary(mail: Mail, work: Work | None, chosen: Mapping[str, str]) -> bool:
    """Whether the run's summary will soon be mailed to the same person, and can take it along."""
    is_requester = work is not None and mail.recipient == work.requester
    wants_summary = mail_groups.delivery_of(Group.ADVICE, chosen) == Delivery.AT_ONCE
    return mail.kind == "time_limit" and is_requester and wants_summary


def can_be_mailed(person: Person) -> bool:
    return person.is_active and bool(settings.DEMO or (settings.MAIL_SERVER and person.email))


def _put_before_the_start(approvals: list[Mail], work: Work, allocation_code: str) -> None:
    """Date an approval before its allocation's first mails, and move those to the request's thread.

    An approval describes the slot, so it is written after the plan that gave or started that slot.
    """
    planned = Mail.objects.filter(thread=allocation_code)
    if first := planned.aggregate(first=Min("created_at"))["first"]:
        planned.exclude(thread_subject="").update(thread_subject=work.title)
        planned.update(thread=work.thread)
        for mail in approvals:
            mail.created_at = first - timedelta.resolution


def notify_sysadmins(kind: str, link: str, **context: Any) -> list[Mail]:
    return send(kind, Person.objects.sysadmins(), link, **context)


def _drop_blank_lines(body: str) -> str:
    """Drop the blank lines that template tags leave behind."""
    return "\n\n".join(filter(None, (part.strip("\n") for part in body.split("\n\n"))))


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
    threads = defaultdict[object, list[Mail]](list)
    for mail in mails:
        threads[(mail.recipient_id, mail.thread) if _may_be_merged(mail) else mail.pk].append(mail)
    ordered = sorted(threads.values(), key=lambda thread: max(mail.attempts for mail in thread))
    return [mail for thread in ordered for mail in thread]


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
        untried, ids = queued.filter(message_id=""), [mail.pk]
        if _may_be_merged(mail):
            thread = untried.filter(thread=mail.thread).defer("body")
            ids = [each.pk for each in thread if _may_be_merged(each)]
        together = untried.filter(pk__in=ids if mail.pk in ids else [])
    message_id = mail.message_id or new_message_id()
    if not together.update(message_id=message_id, next_attempt_at=timezone.now() + CLAIM_TIMEOUT):
        return []
    claimed = queued.filter(message_id=message_id).select_related("recipient")
    return list(claimed.order_by("created_at", "id"))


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
