"""Mail is written in the transaction that causes it, and handed to the server afterwards."""

import logging
import smtplib
from collections.abc import Iterable
from datetime import timedelta
from email.mime.text import MIMEText
from typing import Any

from django.conf import settings
from django.core.mail import EmailMessage
from django.template.loader import render_to_string
from django.utils import timezone, translation
from icalendar import Calendar

from .models import Mail, Person
from .signin import links

logger = logging.getLogger(__name__)

TIMEOUT = timedelta(seconds=settings.EMAIL_TIMEOUT)  # for each answer of the server
CLAIM = 6 * TIMEOUT  # longer than an attempt lasts. After it, a dead worker's mail is due again
FIRST_RETRY = TIMEOUT / 2
LONGEST_RETRY = timedelta(minutes=5)


def can_deliver() -> bool:
    """In the demo the inbox stands for a mail server."""
    return bool(settings.MAIL_SERVER or settings.DEMO)


def send(
    kind: str, recipients: Iterable[Person], link: str, invitation: str = "", **context: Any
) -> list[Mail]:
    """Write `templates/mail/<kind>.txt`, whose first line is the subject, to each active person."""
    mails = []
    for person in dict.fromkeys(recipients):
        if not person.is_active:
            continue
        with translation.override(person.language):
            text = render_to_string(f"mail/{kind}.txt", context, using="mail")
        subject, _, body = text.strip().partition("\n")
        mail = Mail(recipient=person, kind=kind, link=link, body=_tidy(body), invitation=invitation)
        mail.subject = " ".join(subject.split())
        if settings.DEMO:
            mail.state, mail.accepted_at = Mail.State.ACCEPTED, timezone.now()
        elif settings.MAIL_SERVER and person.email:
            mail.state = Mail.State.QUEUED
        else:
            mail.state = Mail.State.INBOX_ONLY
        mails.append(mail)
    return Mail.objects.bulk_create(mails)


def tell_sysadmins(kind: str, link: str, **context: Any) -> list[Mail]:
    return send(kind, Person.objects.sysadmins(), link, **context)


def _tidy(body: str) -> str:
    """Drop the blank lines that template tags leave behind."""
    return "\n\n".join(filter(None, (part.strip("\n") for part in body.split("\n\n"))))


def deliver_due() -> None:
    """Offer each due mail to the server. Safe to run twice at once."""
    if not settings.MAIL_SERVER:
        return
    due = Mail.objects.filter(state=Mail.State.QUEUED, next_attempt_at__lte=timezone.now())
    for mail in due.select_related("recipient").order_by("attempts", "id"):
        claimed = due.filter(pk=mail.pk).update(next_attempt_at=timezone.now() + CLAIM)
        if claimed and not _offer(mail):
            return  # the rest would wait just as long for a server that is down


def _offer(mail: Mail) -> bool:
    """Try once, and say whether the server answered."""
    answered = True
    mail.attempts += 1
    mail.next_attempt_at = timezone.now() + min(FIRST_RETRY * mail.attempts, LONGEST_RETRY)
    try:
        accepted = mail.recipient.is_active and _message(mail).send()
    except smtplib.SMTPRecipientsRefused as error:
        mail.error = str(error)
        if all(code >= 500 for code, _text in error.recipients.values()):
            mail.state = Mail.State.REFUSED
    except Exception as error:  # a message that cannot be built must not hold up the others
        mail.error = links.hidden(f"{type(error).__name__}: {error}")
        answered = isinstance(error, smtplib.SMTPDataError) or not isinstance(error, OSError)
        logger.warning("Mail %s was not accepted: %s", mail.pk, mail.error)
    else:
        mail.error = ""
        mail.state = Mail.State.ACCEPTED if accepted else Mail.State.INBOX_ONLY
        mail.accepted_at = timezone.now() if accepted else None
    mail.save(update_fields=["attempts", "next_attempt_at", "state", "error", "accepted_at"])
    return answered


def _message(mail: Mail) -> EmailMessage:
    # Staff read the outbox, so a link that sets a password is never written to it.
    link = links.path_for(mail.recipient, mail.kind) if mail.kind in links.LIVES else mail.link
    message = EmailMessage(
        subject=f"[GPU] {mail.subject}",
        body=f"{mail.body}\n\n{settings.PORTAL_URL}{link}\n",
        to=[mail.recipient.email],
        headers={"Auto-Submitted": "auto-generated"},
    )
    if mail.invitation:
        part = MIMEText(mail.invitation, "calendar", "utf-8")
        # Mail programs offer "accept" only where the header repeats the calendar's method.
        part.set_param("method", str(Calendar.from_ical(mail.invitation)["METHOD"]))
        part.add_header("Content-Disposition", "attachment", filename="invitation.ics")
        message.attach(part)
    return message
