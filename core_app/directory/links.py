"""Which existing people an entry may be, and what linking one does to them."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from django.utils.translation import gettext as _

from core_app.errors import Refused
from core_app.models import DirectorySync, Identity, Person
from core_app.models.people import DIRECTORY, DIRECTORY_FIELDS, KEEP_LOCAL_SYSADMIN

from .listing import Account


class Lookalikes:
    """The people who could be an entry's owner: those who are linked to no listed entry."""

    def __init__(self, people: Iterable[Person]) -> None:
        self._people: dict[tuple[str, str], list[Person]] = defaultdict(list)
        for person in people:
            for name in DIRECTORY_FIELDS:
                if value := getattr(person, name):
                    self._people[name, value.casefold()].append(person)

    def of(self, entry: Account | Identity) -> dict[Person, set[str]]:
        """Each person who has one of its values, and the fields that are equal."""
        found = defaultdict(set)
        for name in DIRECTORY_FIELDS:
            for person in self._people.get((name, getattr(entry, name).casefold()), []):
                found[person].add(name)
        # The login form takes either, so this username would hide that person's address.
        for person in self._people.get(("email", entry.username.casefold()), []):
            found[person].add("email")
        return found


class Match(NamedTuple):
    entry: Identity
    person: Person
    is_close: bool  # the address and the username or Unix account are equal

    @property
    def key(self) -> str:
        return f"{self.entry.pk}-{self.person.pk}"


def waiting_entries() -> list[tuple[Identity, dict[Person, set[str]]]]:
    entries = Identity.objects.filter(issuer=DIRECTORY)
    listed = entries.filter(is_listed=True).exclude(person=None)
    lookalikes = Lookalikes(Person.objects.exclude(pk__in=listed.values("person")))
    return [
        (each, lookalikes.of(each)) for each in entries.filter(person=None).order_by("username")
    ]


def plain_matches() -> list[Match]:
    """The entries that resemble one active person. Staff are linked one by one."""
    linked = set(Identity.objects.filter(issuer=DIRECTORY).values_list("person", flat=True))
    matches = []
    for entry, people in waiting_entries():
        match list(people.items()):
            case [(person, equal)] if person.is_active and not person.is_staff:
                is_close = "email" in equal and bool(equal & {"username", "unix_name"})
                # A name that was deleted and created again may be somebody else's.
                matches.append(Match(entry, person, is_close and person.pk not in linked))
    return matches


def hand_over(person: Person, entry: Identity) -> None:
    """Take away their local password, and their link to an entry that has gone."""
    if earlier := person.identities.filter(issuer=DIRECTORY).first():
        if earlier.is_listed:
            message = _("%(person)s is already linked to %(entry)s in the directory.")
            raise Refused(message % {"person": person, "entry": earlier.username})
        entry.has_deactivated = earlier.has_deactivated  # so that the sync brings them back
        entry.save(update_fields=["has_deactivated"])
        earlier.delete()
    elif person.is_sysadmin and not set(Person.objects.local_sysadmins()) - {person}:
        raise Refused(str(KEEP_LOCAL_SYSADMIN))
    person.set_unusable_password()  # which also ends their sessions and password links
    person.save(update_fields=["password"])
    DirectorySync.ask_for_run()
