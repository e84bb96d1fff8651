"""Links accounts at the provider or in the directory to people. Neither ever gives a role."""

from contextlib import suppress
from typing import Any

from django.db import transaction
from django.urls import reverse
from django.utils import timezone
from django.utils.translation import gettext as _

from core_app.directory.links import hand_over
from core_app.engine import outbox
from core_app.engine.decision_log import log_decision
from core_app.errors import Refused
from core_app.models import Act, Identity, Person
from core_app.preconditions import require
from core_app.services.administration import add_person

from . import limits
from .provider import Claims

# Anyone can create accounts at a public provider. Over this limit, requests for access are listed
# in the admin but not mailed.
ACCESS_MAIL_LIMIT = limits.Limit(5, ("access asked",))


def record_identity(claims: Claims) -> Identity:
    """Record the login. Link the account if its verified address matches exactly one person."""
    with transaction.atomic():
        identity, is_new = Identity.objects.update_or_create(
            issuer=claims.issuer,
            subject=claims.subject,
            defaults={
                "name": claims.name,
                "email": claims.email,
                "email_verified": claims.email_verified,
                "seen_at": timezone.now(),
            },
        )
        if identity.person is None and (owner := _owner_of_address(identity)):
            _link(None, identity, owner)
    if is_new and identity.person is None:
        with suppress(limits.TooManyAttempts):
            limits.count_attempt([ACCESS_MAIL_LIMIT])
            page = reverse("admin:core_identity_change", args=[identity.pk])
            outbox.notify_sysadmins("access_asked", page, identity=identity)
    return identity


def _owner_of_address(identity: Identity) -> Person | None:
    if not identity.email_verified:
        return None
    # Outside ASCII, ignoring case could match a different address that looks the same.
    lookup = "email__iexact" if identity.email.isascii() else "email"
    match list(Person.objects.filter(**{lookup: identity.email}).select_for_update()):
        case [one] if one.is_active:
            # A second account with the same address may belong to someone who inherited it.
            # An address from the directory proves nothing: people can often edit their own entry.
            has_one = one.identities.filter(issuer=identity.issuer).exists()
            return None if has_one or one.directory_entry() else one
    return None


@transaction.atomic
def link_to_person(actor: Person, identity: Identity, person: Person) -> None:
    require(actor.is_sysadmin)
    identity = _lock_unlinked(identity)
    returns = identity.is_in_directory and person.identities.filter(has_deactivated=True).exists()
    if not (person.is_active or returns):
        raise Refused(_("%(person)s is deactivated.") % {"person": person})
    if identity.is_in_directory:
        hand_over(person, identity)
    _link(actor, identity, person)
    outbox.send("access_granted", [person], reverse("login"), identity=identity)


@transaction.atomic
def add_as_person(actor: Person, identity: Identity, **fields: Any) -> None:
    require(actor.is_sysadmin)
    _lock_unlinked(identity)  # check first, or a retry would fail with "address taken"
    link_to_person(actor, identity, add_person(actor, **fields))


def _lock_unlinked(identity: Identity) -> Identity:
    identity = Identity.objects.select_for_update().get(pk=identity.pk)
    if identity.person:
        raise Refused(_("This account is already linked to %(who)s.") % {"who": identity.person})
    return identity


def _link(actor: Person | None, identity: Identity, person: Person) -> None:
    identity.person = person
    identity.save(update_fields=["person"])
    log_decision(actor, Act.LINKED, person, detail=f"{identity.issuer} {identity.subject}")
