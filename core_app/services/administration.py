"""A sysadmin adds and changes people and projects."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from django.contrib.admin.models import ADDITION, CHANGE, LogEntry
from django.contrib.contenttypes.models import ContentType
from django.core.exceptions import ValidationError
from django.utils import translation
from django.utils.translation import gettext as _

from core_app.engine.decision_log import log_decision
from core_app.engine.departures import confirming_departures
from core_app.engine.lock import plan_lock
from core_app.models import Act, Person, Project, Role
from core_app.preconditions import require
from core_app.queries.departures import codes_of

Row = TypeVar("Row", Person, Project)


def add_person(actor: Person, **fields: Any) -> Person:
    """They have no password until they accept an invitation."""
    person = Person()
    person.set_unusable_password()
    return _set_fields(actor, person, fields)


def change_person(actor: Person, person: Person, confirmed: str = "", **changes: Any) -> Person:
    require(actor.is_sysadmin)
    with plan_lock():
        person = Person.objects.select_for_update().get(pk=person.pk)
        check_a_sysadmin_remains(
            person, changes.get("role", person.role), changes.get("is_active", person.is_active)
        )
        return _set_fields(actor, person, changes, confirmed)


def check_a_sysadmin_remains(person: Person, role: str | None, is_active: bool | None) -> None:
    stays = is_active and role == Role.SYSADMIN
    if not stays and list(Person.objects.sysadmins()) == [person]:
        raise ValidationError(_("This is the only sysadmin. Name another one first."))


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
        if before and isinstance(row, Person):
            _log_person(actor, before, row, codes_of(held))
        elif before and isinstance(row, Project):
            _log_project(actor, before, row, codes_of(held))


def _log_person(actor: Person, before: Person, person: Person, left: str) -> None:
    if person.is_active != before.is_active:
        act = Act.REACTIVATED if person.is_active else Act.DEACTIVATED
        log_decision(actor, act, person, detail=left)
    if person.role != before.role:
        log_decision(actor, Act.ROLE_CHANGED, person, detail=f"{person.role} {left}".strip())


def _log_project(actor: Person, before: Project, project: Project, left: str) -> None:
    if project.pi_id != before.pi_id:
        log_decision(actor, Act.PI_CHANGED, project, detail=f"{project.pi.username} {left}".strip())
    if project.endorsement_required != before.endorsement_required:
        act = Act.ENDORSEMENT_ON if project.endorsement_required else Act.ENDORSEMENT_OFF
        log_decision(actor, act, project)
