"""A sysadmin adds and changes people and projects."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from django.contrib.admin.models import ADDITION, CHANGE, LogEntry
from django.contrib.contenttypes.models import ContentType
from django.utils import translation

from core_app.engine.decision_log import log_decision
from core_app.engine.departures import confirming_departures
from core_app.engine.lock import plan_lock
from core_app.models import Act, DirectorySync, Person, Project
from core_app.preconditions import require
from core_app.queries.departures import codes_of

Row = TypeVar("Row", Person, Project)


def add_person(actor: Person, **fields: Any) -> Person:
    """They have no password until they accept an invitation."""
    person = Person()
    person.set_unusable_password()
    return _set_fields(actor, person, fields)


def change_person(actor: Person, person: Person, confirmed: str = "", **changes: Any) -> Person:
    with plan_lock():
        person = Person.objects.select_for_update().get(pk=person.pk)
        return _set_fields(actor, person, changes, confirmed)


def add_project(actor: Person, **fields: Any) -> Project:
    return _set_fields(actor, Project(), fields)


def change_project(actor: Person, project: Project, confirmed: str = "", **changes: Any) -> Project:
    with plan_lock():
        return _set_fields(actor, Project.objects.get(pk=project.pk), changes, confirmed)


def _set_fields(actor: Person, row: Row, values: dict[str, Any], confirmed: str = "") -> Row:
    is_new, before = row.pk is None, {name: getattr(row, name, None) for name in values}
    with editing(actor, row, confirmed):
        for name, value in values.items():
            setattr(row, name, value)
        row.full_clean(exclude=["password"])
        row.save()
        changed = [name for name in values if getattr(row, name) != before[name]]
        if is_new or changed:
            _add_to_history(actor, row, is_new, changed)
    return row


def _add_to_history(actor: Person, row: Person | Project, is_new: bool, changed: list[str]) -> None:
    """Write the entry that the admin's own forms write. Only it says who changed a Unix account."""
    with translation.override(None):  # the admin translates them when it shows them
        labels = [str(each.verbose_name) for each in row._meta.fields if each.name in changed]
    LogEntry.objects.create(
        user=actor,
        content_type=ContentType.objects.get_for_model(row),
        object_id=str(row.pk),
        object_repr=str(row),
        action_flag=ADDITION if is_new else CHANGE,
        change_message=json.dumps([{"added": {}} if is_new else {"changed": {"fields": labels}}]),
    )


@contextmanager
def editing(actor: Person, row: Person | Project, confirmed: str = "") -> Iterator[None]:
    """Preview and log what the block does. It saves the row, and may change its memberships too."""
    require(actor.is_sysadmin)
    with plan_lock():
        before: Any = type(row).objects.filter(pk=row.pk).first()
        with confirming_departures(confirmed) as held:
            yield
        if isinstance(row, Project):
            _after_project(actor, before, row, codes_of(held))
        elif before:
            _after_person(actor, before, row, codes_of(held))


def _after_person(actor: Person, before: Person, person: Person, left: str) -> None:
    if person.is_active != before.is_active:
        person.identities.update(has_deactivated=False)  # the sync undoes only its own act
        act = Act.REACTIVATED if person.is_active else Act.DEACTIVATED
        log_decision(actor, act, person, detail=left)
    if person.role != before.role:
        log_decision(actor, Act.ROLE_CHANGED, person, detail=f"{person.role} {left}".strip())


def _after_project(actor: Person, before: Project | None, project: Project, left: str) -> None:
    if project.directory_group != (before.directory_group if before else ""):
        log_decision(actor, Act.GROUP_CHOSEN, project, detail=project.directory_group)
        DirectorySync.ask_for_run()
    if before is None:
        return
    if project.pi_id != before.pi_id:
        log_decision(actor, Act.PI_CHANGED, project, detail=f"{project.pi.username} {left}".strip())
    if project.endorsement_required != before.endorsement_required:
        act = Act.ENDORSEMENT_ON if project.endorsement_required else Act.ENDORSEMENT_OFF
        log_decision(actor, act, project)
