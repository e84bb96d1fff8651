"""A person marks their own mail as read."""

from django.utils import timezone

from core_app.models import Mail, Person


def mark_as_read(actor: Person, mail: Mail | None = None) -> int:
    """Mark that mail, or else all of theirs. Return how many were unread."""
    unread = actor.mails.filter(read_at=None)
    return (unread.filter(pk=mail.pk) if mail else unread).update(read_at=timezone.now())
