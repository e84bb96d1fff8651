"""Writes the chat messages for a mail, in the transaction that causes it."""

import logging
from collections.abc import Collection
from typing import Any

from django.conf import settings
from django.db.models import Q
from django.urls import reverse
from django.utils import translation
from django.utils.translation import gettext as _

from core_app.models import ChatChannel, ChatMessage, Person
from core_app.utils.formats import one_line
from core_app.utils.message_text import render_message
from core_app.utils.redaction import redact_keys

from . import kinds

logger = logging.getLogger(__name__)

TEST_KIND = "test"


def queue_for_chat(
    kind: str, recipients: Collection[Person], link: str, context: dict[str, Any]
) -> None:
    """Queue one message in each channel that this mail concerns."""
    for channel in _channels(kind, recipients, link, context):
        about = _about(kind, context)
        earlier = channel.messages.filter(about=about)
        if kind in kinds.ONCE_FOR_EACH and earlier.filter(kind=kind).exists():
            continue
        try:
            with translation.override(channel.language):
                subject, body = _render(kind, context)
        except Exception:  # it must not undo the mail, or the change that caused it
            logger.exception("The chat message %s could not be written", kind)
            continue
        if replaced := kinds.REPLACES.get(kind):
            earlier.filter(kind__in=replaced).exclude(state=ChatMessage.State.POSTED).delete()
        _queue(channel, kind=kind, about=about, subject=subject, body=body, link=link)


def queue_test(channel: ChatChannel) -> None:
    if channel.messages.filter(kind=TEST_KIND, state=ChatMessage.State.QUEUED).exists():
        return
    with translation.override(channel.language):
        subject = _("Test message from the GPU portal")
        if channel.project:
            body = _("This channel gets the news of %(project)s.") % {"project": channel.project}
        else:
            body = _("This channel gets the sysadmins' news, about every project.")
    _queue(channel, kind=TEST_KIND, subject=subject, body=body, link=reverse("home"))


def _queue(channel: ChatChannel, **fields: str) -> None:
    state = ChatMessage.State.DEMO if settings.DEMO else ChatMessage.State.QUEUED
    channel.messages.create(state=state, **fields)


def _channels(
    kind: str, recipients: Collection[Person], link: str, context: dict[str, Any]
) -> list[ChatChannel]:
    wanted = Q()
    if kind in kinds.FOR_SYSADMINS and any(person.is_sysadmin for person in recipients):
        wanted |= Q(project=None)
    # A mail that links to the admin is the sysadmins' copy.
    if kind in kinds.FOR_PROJECTS and not link.startswith(reverse("admin:index")):
        booking = _booking(context)
        wanted |= Q(project=booking.project_id if booking else context["project"].pk)
    return list(ChatChannel.objects.filter(wanted).order_by().only("language")) if wanted else []


def _booking(context: dict[str, Any]) -> Any:
    """The allocation or request that a mail is about, if any."""
    for name in ("extension", "warning"):
        if name in context:
            return context[name].allocation
    return context.get("allocation") or context.get("request")


def _about(kind: str, context: dict[str, Any]) -> str:
    name = kinds.ONCE_FOR_EACH.get(kind, "allocation")
    return f"{name} {context[name].pk}" if name in context else ""


def _render(kind: str, context: dict[str, Any]) -> tuple[str, str]:
    values = context | {"recipient": None, "repeat_url": ""}  # a message has only one link
    subject, body = render_message(f"mail/{kind}.txt", values)
    if name := kinds.TEMPLATES.get(kind):
        subject, body = render_message(f"chat/{name}.txt", values | {"subject": subject})
    # A mail's reader knows whose it is, but a channel's readers do not.
    if (booking := _booking(context)) and (
        owner := one_line(f"{booking.project} · {booking.requester}")
    ) not in body:
        body = f"{owner}\n{body}"
    # People paste their shell lines, which have a key, into comments and reasons.
    return redact_keys(subject), redact_keys(body).strip()
