"""Sends the links that set a password: a sysadmin's invitation, and a reset."""

from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import transaction
from django.urls import reverse
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from core_app.engine import outbox, password_links
from core_app.engine.decision_log import log_decision
from core_app.errors import Refused
from core_app.models import Act, Person
from core_app.preconditions import require

USES_DIRECTORY = gettext_lazy("%(person)s logs in with the directory's password, and has no other.")


class NotLinkedValidator:
    """A password validator, so that every form and command that sets a password applies it."""

    def validate(self, password: str, user: Person | None = None) -> None:
        if user and user.directory_entry():
            raise ValidationError(USES_DIRECTORY % {"person": user}, code="linked")

    def get_help_text(self) -> str:
        return _("An account from the directory cannot have a password here.")


@transaction.atomic
def invite(actor: Person, person: Person) -> str | None:
    """Mail the invitation link. If it cannot be mailed, return it for the sysadmin to pass on."""
    require(actor.is_sysadmin)
    person = Person.objects.select_for_update().get(pk=person.pk)
    if not person.is_active:
        raise Refused(_("%(person)s is deactivated.") % {"person": person})
    if person.directory_entry():
        raise Refused(USES_DIRECTORY % {"person": person})
    if person.has_usable_password():
        raise Refused(_("%(person)s already has a password.") % {"person": person})
    person.set_unusable_password()  # a new random value, which invalidates earlier links
    person.save(update_fields=["password"])
    log_decision(actor, Act.INVITED, person)
    if not (settings.MAIL_SERVER and person.email):
        return settings.PORTAL_URL + password_links.path_for(person, password_links.INVITATION)
    _mail(password_links.INVITATION, person, inviter=actor, provider=settings.OIDC.get("NAME", ""))
    return None


def send_reset(email: str) -> None:
    for person in Person.objects.filter(email__iexact=email):
        # Someone who uses only the provider gets no password, so that the provider can still revoke
        # their access.
        if person.has_usable_password() or not person.identities.exists():
            _mail(password_links.RESET, person)


def _mail(kind: str, person: Person, **context: Any) -> None:
    life = password_links.LIFETIMES[kind]
    outbox.send(kind, [person], reverse("account"), username=person.username, life=life, **context)
