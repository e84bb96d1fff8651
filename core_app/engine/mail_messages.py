"""Builds one email from one or more rows of the outbox, with the headers that thread it."""

import secrets
from collections.abc import Sequence
from urllib.parse import urlsplit

from django.conf import settings
from django.core.mail import EmailMessage, EmailMultiAlternatives
from django.urls import reverse
from django.utils import translation
from django.utils.encoding import punycode
from django.utils.translation import gettext as _
from icalendar import Calendar

from core_app.models import Mail, Person
from core_app.rules.mail_groups import DIGESTS, Group, group_of

from . import password_links

SEPARATOR = "\n\n* * *\n\n"
REPEAT_THE_SLOT = {"slot_firm", "started"}  # which an approval also describes


def new_message_id() -> str:
    """Shorter than the standard library's, so that its header fits on one line."""
    host = punycode(urlsplit(settings.PORTAL_URL).hostname or "localhost")
    return f"<{secrets.token_hex(10)}@{host}>"


def build_message(mails: Sequence[Mail]) -> EmailMessage:
    """The mails have the same recipient, thread and Message-ID, and are in order."""
    first = mails[0]
    headers = {"Auto-Submitted": "auto-generated", "Message-ID": first.message_id}
    if earlier := _earlier_message_ids(first):
        headers |= {"In-Reply-To": earlier[-1], "References": " ".join(earlier)}
    message = EmailMultiAlternatives(
        subject=f"[GPU] {_subject(mails)}",
        body=f"{_body(mails)}\n{_footer(first.recipient)}",
        to=[first.recipient.email],
        headers=headers,
    )
    if first.invitation:
        # Outlook shows "accept" only if the invitation is an alternative part. Other clients also
        # need the calendar's method in its Content-Type. The attachment is for the rest.
        method = Calendar.from_ical(first.invitation)["METHOD"]
        message.attach_alternative(first.invitation, f"text/calendar; method={method}")
        message.attach("invitation.ics", first.invitation.encode(), "application/ics")
    return message


def _earlier_message_ids(mail: Mail) -> list[str]:
    """The first and the latest email of the thread with each kind of subject.

    Gmail links only emails with the same subject, so a warning in between must not break the chain.
    """
    if not mail.thread:
        return []
    sent = Mail.objects.filter(
        recipient=mail.recipient, thread=mail.thread, state=Mail.State.ACCEPTED
    )
    rows = list(sent.order_by("accepted_at", "pk").values_list("message_id", "thread_subject"))
    every = [message_id for message_id, _subject in rows]
    alike = [message_id for message_id, subject in rows if subject == mail.thread_subject]
    wanted = {*every[:1], *alike[:1], *alike[-1:], *every[-1:]}
    return [each for each in dict.fromkeys(every) if each and each in wanted]


def _subject(mails: Sequence[Mail]) -> str:
    """Gmail and Outlook thread only equal subjects. An urgent mail keeps its own all the same."""
    urgent = [mail for mail in mails if not mail.thread_subject]
    stops = [mail for mail in urgent if group_of(mail.kind) == Group.STOPS]
    return (stops or urgent)[-1].subject if urgent else mails[-1].thread_subject


def _body(mails: Sequence[Mail]) -> str:
    needs_headings = len(mails) > 1 or bool(mails[0].thread_subject)
    parts, said = [], set[str]()
    for mail in mails:
        lines = mail.body.split("\n")
        if mail.kind in REPEAT_THE_SLOT:
            lines = [line for line in lines if line not in said]
        said = set(filter(None, mail.body.split("\n")))
        heading = mail.subject if needs_headings and mail.kind not in DIGESTS else ""
        paragraphs = [heading, "\n".join(lines).strip("\n"), settings.PORTAL_URL + _link(mail)]
        parts.append("\n\n".join(filter(None, paragraphs)))
    return SEPARATOR.join(parts)


def _link(mail: Mail) -> str:
    # Staff can read the outbox, so a password link is generated here and never stored.
    if mail.kind in password_links.LIFETIMES:
        return password_links.path_for(mail.recipient, mail.kind)
    return mail.link


def _footer(person: Person) -> str:
    if person.is_visitor:  # who gets only account mail, and has nothing to choose
        return ""
    with translation.override(person.language):
        text = _("Choose which mail you get, and when: %(address)s")
    return f"\n-- \n{text % {'address': settings.PORTAL_URL + reverse('mail_choices')}}\n"
