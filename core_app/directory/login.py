"""Logging in with the directory's password. The entry's id says who it is, and never its name."""

import threading

from django.conf import settings
from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from core_app.models import DirectorySync, Identity, Person
from core_app.models.people import DIRECTORY

from .listing import NO_ANSWER, DirectoryError

# A web process has four threads. A directory that hangs must leave some for everyone else.
_calls = threading.BoundedSemaphore(2)
MAX_WAIT_SECONDS = 1


def name_in_directory(username: str) -> str | None:
    """The name to look up there. None for a local password, which is never sent to it."""
    if not settings.LDAP:
        return None
    person = Person.objects.filter(username=username).first()
    if person and (entry := person.directory_entry()):
        return entry.username
    return None if person and person.has_usable_password() else username


def person_with_password(name: str, password: str) -> Person | None:
    """None if either is wrong. Raises `DirectoryError` if the directory does not say."""
    from .binding import account_with_password

    if not _calls.acquire(timeout=MAX_WAIT_SECONDS):
        raise DirectoryError(NO_ANSWER, "Earlier logins are still waiting for it")
    try:
        account = account_with_password(name, password)
    finally:
        _calls.release()
    if account is None:
        return None
    entry = Identity.objects.filter(issuer=DIRECTORY, subject=account.id).first()
    if entry is None:
        DirectorySync.ask_for_run()
        raise ValidationError(
            _(
                "Your password is right, but the portal has not added your account yet. "
                "Try again in a minute, and then ask a sysadmin."
            )
        )
    if entry.person is None:
        raise ValidationError(
            _("Your password is right, but a sysadmin has to link your account first.")
        )
    return entry.person
