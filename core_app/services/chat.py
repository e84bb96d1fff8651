"""A sysadmin adds, changes, tests or removes a chat channel."""

from django.conf import settings
from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from core_app.chat.addresses import parse_address
from core_app.chat.delivery import NO_FAILURE
from core_app.chat.messages import queue_test
from core_app.engine.decision_log import log_decision
from core_app.engine.lock import plan_lock
from core_app.errors import Refused
from core_app.models import Act, ChatChannel, Person, Project
from core_app.preconditions import require


def add_channel(actor: Person, project: Project | None, address: str, language: str) -> ChatChannel:
    """Add a project's channel, or with no project the sysadmins'."""
    require(actor.is_sysadmin)
    _require_language(language)
    service, url = parse_address(address)
    with plan_lock():
        if existing := ChatChannel.objects.filter(project=project).first():
            message = _("There is already a channel for them: %(channel)s. Change that one.")
            raise Refused(message % {"channel": existing})
        channel = ChatChannel.objects.create(
            project=project, service=service, address=url, language=language
        )
        log_decision(actor, Act.CHAT_ADDED, channel)
    return channel


def change_channel(actor: Person, channel: ChatChannel, language: str, address: str = "") -> None:
    """With no address, it keeps the one that it has. What is queued goes to the new one."""
    require(actor.is_sysadmin)
    _require_language(language)
    with plan_lock() as (_policy, now):
        changes: dict[str, object] = {"language": language}
        if address:
            service, url = parse_address(address)
            changes |= {"service": service, "address": url, "address_set_at": now}
            changes |= {"posted_at": None, **NO_FAILURE}
        _update(channel, **changes)
        log_decision(actor, Act.CHAT_READDRESSED if address else Act.CHAT_CHANGED, channel)


def send_test(actor: Person, channel: ChatChannel) -> None:
    """Queue a test message, and retry now if the channel is waiting after a failure."""
    require(actor.is_sysadmin)
    with plan_lock():
        _update(channel, retry_at=None)
        queue_test(channel)


def remove_channel(actor: Person, channel: ChatChannel) -> None:
    require(actor.is_sysadmin)
    with plan_lock():
        _update(channel)
        log_decision(actor, Act.CHAT_REMOVED, channel)
        channel.delete()


def _update(channel: ChatChannel, **changes: object) -> None:
    """Write only these columns, since delivery writes the others without the lock."""
    row = ChatChannel.objects.filter(pk=channel.pk)
    if not row.exists():
        raise Refused(_("This channel has been removed."))
    row.update(**changes)
    channel.refresh_from_db()


def _require_language(language: str) -> None:
    if language not in dict(settings.LANGUAGES):
        raise ValidationError({"language": _("Choose one of the portal's languages.")})
