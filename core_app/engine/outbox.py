"""The outbox. A mail is saved in the transaction that causes it, and `mail_delivery` sends it."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db.models import Min
from django.utils import timezone, translation

from core_app.chat.messages import queue_for_chat
from core_app.models import Mail, MailChoice, Person
from core_app.rules import mail_groups
from core_app.rules.mail_groups import Delivery, Group
from core_app.utils.message_text import render_message

from .mail_routing import Work, group_for, work_in

SUMMARY_WAIT = timedelta(minutes=3)  # the longest that "Time is up" waits to go with the summary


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
        if not (work and person == work.requester):
            mail.project = work.project if work else context.get("project")
        _set_delivery(mail, group or group_for(person, kind, work), choices[person.pk])
        if _waits_for_summary(mail, work, choices[person.pk]):
            mail.next_attempt_at += SUMMARY_WAIT
        mails.append(mail)
    if work and kind in ("approved", "trial"):
        _put_before_the_start(mails, work, context["allocation"].code)
    return Mail.objects.bulk_create(mails)


def _render(kind: str, person: Person, link: str, invitation: str, context: dict[str, Any]) -> Mail:
    with translation.override(person.language):
        subject, body = render_message(f"mail/{kind}.txt", context | {"recipient": person})
    return Mail(
        recipient=person,
        kind=kind,
        link=link,
        subject=subject,
        body=body,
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
