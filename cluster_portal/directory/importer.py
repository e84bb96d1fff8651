"""Writes a plan. Like any import, it is previewed by running it and rolling it back."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import TYPE_CHECKING, Any

from django.db.models import Q
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from cluster_portal.imports.importer import (
    BATCH_SIZE,
    Change,
    Import,
    Outcome,
    Status,
    assign_fields,
    status_of,
)
from core_app.directory.listing import Account, Listing
from core_app.engine.decision_log import log_decision
from core_app.errors import NeedsConfirmation, Refused
from core_app.models import Act, Identity, Membership, Person, Policy
from core_app.models.people import DIRECTORY, DIRECTORY_FIELDS
from core_app.queries.departures import codes_of, live_rows_of
from core_app.services.projects import record_removal

from .notes import Note, fingerprint
from .plan import Edit, Move, Plan

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise


class UnconfirmedSync(NeedsConfirmation):
    template = "directory/effects.html"

    def __init__(self, effects: list[Note], stale: bool) -> None:
        self.effects = effects
        message = gettext("These are the changes that wait now. Check them, then confirm.")
        super().__init__(message, fingerprint(effects), stale)


class DirectoryImport(Import):
    """A bad entry is a note and not a fault, so that the other entries are still saved."""

    act = Act.SYNCED

    def __init__(self, listing: Listing, confirmed: str | None = None) -> None:
        """With `confirmed`, the fingerprint of the changes that wait, it makes those too."""
        super().__init__()
        self.listing, self._confirmed = listing, confirmed

    def apply(self, policy: Policy, now: datetime) -> None:
        self.plan = plan = Plan(self.listing, now)
        self.held = plan.held
        if is_confirmed := self._confirmed is not None:
            if not self.held:
                raise Refused(gettext("No change waits for a confirmation any more."))
            if self._confirmed != fingerprint(self.held):
                raise UnconfirmedSync(self.held, stale=bool(self._confirmed))
            self.held = []
        self._set_people([each for each in plan.edits if is_confirmed or not each.hold])
        self._set_entries()
        for move in plan.moves:
            if is_confirmed or not move.hold:
                self._move(move)
        # Without its group or its link, a membership is as if it had been added by hand.
        linked = Identity.objects.filter(issuer=DIRECTORY).exclude(person=None).values("person")
        loose = Q(project__directory_group="") | ~Q(person__in=linked)
        Membership.objects.filter(loose, from_directory=True).update(from_directory=False)

    def _set_people(self, edits: list[Edit]) -> None:
        values: dict[str, dict[str, object]] = defaultdict(dict)
        for edit in edits:
            values[edit.id][edit.field] = edit.value
        self._free_unique_values(edits)
        newcomers: list[Person] = []
        for id, person in self.plan.people.items():
            changes = assign_fields(person, values[id], is_active="active")
            self._note(_("person"), person.username, status_of(person, changes), changes)
            if person.pk is None:
                person.set_unusable_password()
                newcomers.append(person)
            elif changes:
                person.save(update_fields=list(values[id]))
            if person.has_usable_password():  # it was set while the portal had no directory
                person.set_unusable_password()
                person.save(update_fields=["password"])
            if "is_active" in values[id]:
                self._log_access(person)
            if others := [change for change in changes if change.column != "active"]:
                self.log(person, others)
        Person.objects.bulk_create(newcomers, BATCH_SIZE)
        self._deactivated = {id for id in values if values[id].get("is_active") is False}

    def _log_access(self, person: Person) -> None:
        if person.is_active:
            log_decision(self.actor, Act.REACTIVATED, person, self.reason)
        else:
            left = codes_of(live_rows_of(person))
            log_decision(self.actor, Act.DEACTIVATED, person, self.reason, left)

    def _free_unique_values(self, edits: Iterable[Edit]) -> None:
        """The database checks each row as it is saved, so a swap needs a value in between."""
        for edit in edits:
            pk = self.plan.people[edit.id].pk
            if pk and edit.field in ("username", "unix_name"):
                Person.objects.filter(pk=pk).update(**{edit.field: f"#{pk}"})

    def _set_entries(self) -> None:
        plan = self.plan
        new: list[Identity] = []
        waiting = {account.id for account in plan.waiting}
        for id in {*plan.people, *waiting}:
            entry = plan.entries.get(id) or Identity(issuer=DIRECTORY, subject=id)
            values = _values_of(plan.accounts[id]) if id in plan.accounts else {}
            values["is_listed"] = id in plan.listed
            if person := plan.people.get(id):
                was = entry.has_deactivated and not person.is_active
                values |= {
                    "person_id": person.pk,
                    "has_deactivated": was or id in self._deactivated,
                }
            changes = assign_fields(entry, values)
            if entry.pk is None:
                new.append(entry)
            elif changes:
                entry.save()
        Identity.objects.bulk_create(new, BATCH_SIZE)
        for id in plan.entries.keys() - plan.people.keys() - waiting:
            plan.entries[id].delete()
        for account in plan.waiting:
            note = gettext("It may be somebody who is already here, so a sysadmin has to link it.")
            self._note(_("person"), account.username, Status.LEFT_OUT, [], note)

    def _move(self, move: Move) -> None:
        membership = move.membership
        membership.person = person = self.plan.people[move.id]
        change = Change("in_group", *(("", "yes") if move.joins else ("yes", "no")))
        name = f"{person.username} · {membership.project}"
        self._note(_("membership"), name, status_of(membership, [change]), [change])
        if move.joins:
            membership.from_directory = True
            membership.save()
            log_decision(self.actor, Act.MEMBER_SET, membership, self.reason)
        else:
            record_removal(self.actor, membership, self.reason)
            membership.delete()

    def _note(
        self, what: "StrOrPromise", name: str, status: Status, changes: list[Change], *notes: str
    ) -> None:
        self.outcomes.append(Outcome(0, what, name, status, changes, list(notes)))


def _values_of(account: Account) -> dict[str, object]:
    """They are only shown, so one that is too long is cut."""
    columns: list[Any] = [Identity._meta.get_field(name) for name in DIRECTORY_FIELDS]
    return {each.name: getattr(account, each.name)[: each.max_length] for each in columns}
