"""Compares the directory's listing with the portal. It writes nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import Q

from core_app.directory.links import Lookalikes
from core_app.directory.listing import Account, Listing
from core_app.models import Identity, Membership, Person, Project, Role
from core_app.models.people import DIRECTORY, DIRECTORY_FIELDS, team_rows
from monitoring_app.node.procfs.identity import is_system_account
from scheduler_app.models import Allocation

from .notes import Note
from .removals import RemovalLimit


@dataclass
class Edit:
    """A new value for one of a person's fields."""

    id: str  # of their entry
    field: str
    value: Any
    hold: Note | None = None  # if it needs a confirmation


@dataclass
class Move:
    """A person joins or leaves a project. A member who was added by hand can join its group too."""

    id: str
    membership: Membership
    joins: bool
    hold: Note | None = None


class Plan:
    def __init__(self, listing: Listing, now: datetime) -> None:
        self._limit = RemovalLimit(now)
        self.problems: list[Note] = []
        self.waiting: list[Account] = []  # for a sysadmin to link them
        self.edits: list[Edit] = []
        self.moves: list[Move] = []
        self.entries = {each.subject: each for each in Identity.objects.filter(issuer=DIRECTORY)}
        self._everyone = Person.objects.in_bulk()
        # By the id of their entry. Newcomers are added, not saved.
        self.people = {
            id: self._everyone[entry.person_id]
            for id, entry in self.entries.items()
            if entry.person_id
        }
        self._read(listing.accounts)
        self._find_newcomers()
        self._plan_departures()
        for field in DIRECTORY_FIELDS:
            self._plan_field(field)
        self._plan_returns()
        for project in Project.objects.exclude(directory_group=""):
            if project.directory_group in listing.groups:  # or it was chosen after the listing
                self._plan_members(project, listing.groups[project.directory_group])

    @property
    def held(self) -> list[Note]:
        steps: list[Edit | Move] = [*self.edits, *self.moves]
        return sorted(step.hold for step in steps if step.hold)

    def _read(self, accounts: list[Account]) -> None:
        """An entry that cannot be read has not gone, so its person is left as they are."""
        copies = Counter(account.id for account in accounts)
        self.accounts: dict[str, Account] = {}
        nameless = set()
        for account in sorted(accounts, key=lambda each: (each.username, each.dn)):
            if account.id and account.username and copies[account.id] == 1:
                self.accounts[account.id] = account
                continue
            self.problems.append(Note("unreadable", account.dn))
            if not account.id:
                nameless.add(account.username)
        guessed = {id for id, entry in self.entries.items() if entry.username in nameless}
        self.listed = {*copies, *guessed}
        self._enabled = {id: each for id, each in self.accounts.items() if not each.is_disabled}

    def _find_newcomers(self) -> None:
        taken = {person.pk for id, person in self.people.items() if id in self.listed}
        lookalikes = Lookalikes(each for each in self._everyone.values() if each.pk not in taken)
        for id, account in self._enabled.items():
            if id in self.people:
                continue
            if id in self.entries or lookalikes.of(account):
                self.waiting.append(account)
            elif self._is_valid(account, "unix_name") and self._is_valid(account, "username"):
                self.people[id] = Person()

    def _is_valid(self, account: Account, field: str) -> bool:
        if not (value := getattr(account, field)):
            return True
        if field == "unix_name" and account.uid is not None and is_system_account(account.uid):
            self.problems.append(Note("system", account.username, value))
            return False
        column: Any = Person._meta.get_field(field)
        try:
            column.clean(value, None)
        except ValidationError:
            self.problems.append(Note("invalid", account.username, value[:200], field=field))
            return False
        return True

    def _plan_field(self, field: str) -> None:
        """A value that the entry lacks stays as it is: the portal may only be unable to read it."""
        wanted = {
            id: value
            for id, account in self._enabled.items()
            if id in self.people
            and (value := getattr(account, field)) not in ("", getattr(self.people[id], field))
            and self._is_valid(account, field)
        }
        if field != "name":
            self._drop_duplicates(field, wanted)
        if field == "username":
            self.people = {id: each for id, each in self.people.items() if each.pk or id in wanted}
        holds = self._unix_holds(wanted) if field == "unix_name" else {}
        self.edits += [Edit(id, field, value, holds.get(id)) for id, value in wanted.items()]

    def _drop_duplicates(self, field: str, wanted: dict[str, str]) -> None:
        """Keep the changes after which each value has one owner. So two people can swap theirs."""
        fold = str if field == "unix_name" else str.casefold
        ids = {person.pk: id for id, person in self.people.items() if person.pk}
        gone = self.people.keys() - self.listed - self._may_stay
        owners, claims = defaultdict(list), defaultdict(list)
        for person in self._everyone.values():
            owners[fold(getattr(person, field))].append(person)
            if field == "username" and person.pk not in ids:  # they can log in by their address
                owners[fold(person.email)].append(person)
        for id, value in wanted.items():
            claims[fold(value)].append(id)

        def rivals(id: str) -> Iterator[tuple[str | None, str]]:
            value = fold(wanted[id])
            for owner in owners[value]:
                other = ids.get(owner.pk)
                if other not in wanted and (other not in gone or field == "username"):
                    yield other, owner.username
            yield from ((each, self.accounts[each].dn) for each in claims[value] if each != id)

        # Whoever is refused keeps their old value, which can refuse somebody else.
        while refused := {id: rival for id in wanted if (rival := next(rivals(id), None))}:
            for id, (other, name) in refused.items():
                value = wanted.pop(id)
                if other not in gone:  # a former person keeps their username, for the records
                    self.problems.append(Note("taken", self._name(id), value, name, field))
        # A former person's address and Unix account pass to whoever has them now.
        for value in list(wanted.values()):
            wanted |= {ids[each.pk]: "" for each in owners[fold(value)] if ids[each.pk] in gone}

    def _unix_holds(self, wanted: dict[str, str]) -> dict[str, Note]:
        """The changes of those who hold GPUs, and of those who wait for their accounts."""
        holders = _gpu_holders() if wanted else set()
        held = {id for id in wanted if self.people[id].pk in holders}
        while True:
            kept = {self.people[id].unix_name for id in held} - {""}
            if not (more := {id for id, value in wanted.items() if value in kept} - held):
                break
            held |= more
        return {
            id: Note("unix_name", self._name(id), wanted[id], self.people[id].unix_name, id=id)
            for id in held
        }

    def _plan_departures(self) -> None:
        active = [id for id, person in self.people.items() if person.pk and person.is_active]
        leaving = [
            id
            for id in active
            if id not in self.listed or (id in self.accounts and self.accounts[id].is_disabled)
        ]
        notes = [Note("deactivate", self._name(id), id=id) for id in leaving]
        holds = self._limit.holds(notes, len(active))
        self.edits += [Edit(id, "is_active", False, holds.get(id)) for id in leaving]
        self._may_stay = set(holds)  # until a sysadmin confirms, they keep all their values

    def _plan_returns(self) -> None:
        """Only those whom the sync deactivated. A sysadmin's decision stands."""
        self._returning = set()
        for id, person in self.people.items():
            if person.is_active or id not in self._enabled or not self.entries[id].has_deactivated:
                continue
            if person.role in (Role.SYSADMIN, Role.COORDINATOR):
                self.problems.append(Note("staff", person.username))
            else:
                self._returning.add(id)
                self.edits.append(Edit(id, "is_active", True))

    def _plan_members(self, project: Project, group: list[str] | None) -> None:
        if group is None:
            self.problems.append(Note("no_group", project.name, project.directory_group))
            return
        stored = {each.person_id: each for each in project.memberships.all()}
        in_group, leaving, size = set(group), {}, 0
        for id, person in self.people.items():
            membership = stored.get(person.pk)
            is_synced = membership is not None and membership.from_directory
            size += is_synced and person.is_active
            # Someone who has left the directory is deactivated, and keeps their terms for a return.
            if id not in self._enabled or person.pk == project.pi_id:
                continue
            if membership and is_synced and id not in in_group:
                leaving[id] = membership
            elif id in in_group and not is_synced and self._may_join(id):
                self.moves.append(Move(id, membership or Membership(project=project), joins=True))
        notes = [Note("leave", self._name(id), project.name, id=id) for id in leaving]
        holds = self._limit.holds(notes, size, project)
        self.moves += [Move(id, each, False, holds.get(id)) for id, each in leaving.items()]

    def _may_join(self, id: str) -> bool:
        person = self.people[id]
        return person.may_be_member or (id in self._returning and not person.is_visitor)

    def _name(self, id: str) -> str:
        return (self.accounts.get(id) or self.people[id]).username


def _gpu_holders() -> set[int]:
    """The people of `Allocation.unix_names`, whose processes a stop would reach."""
    holding = Allocation.objects.holding()
    projects = Project.objects.filter(pk__in=holding.filter(is_loan=False).values("project"))
    teams = team_rows(["person"], Q(project__in=projects))
    return {*holding.values_list("requester", flat=True), *(person for (person,) in teams)}
