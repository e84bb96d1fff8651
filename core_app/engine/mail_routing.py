"""Decides how a message reaches each person: at once, in the digest, or only in the inbox."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import singledispatch
from typing import Any

from core_app.models import Person, Project
from core_app.rules.mail_groups import ABOUT_WORK, SYSADMIN_GROUP_OF, Group, group_of

WORK_KEYS = ("request", "allocation", "extension", "warning")  # in a template's context


@dataclass(frozen=True)
class Work:
    """The request, or the allocation with no request, that a message is about."""

    thread: str  # its code
    title: str
    project: Project
    requester: Person
    people_with_processes: Callable[[], Collection[Person]] = tuple
    is_routine: Callable[[str], bool] = lambda _kind: False  # this time, for the requester


@singledispatch
def work_of(_row: object) -> Work | None:
    """`requests_app.engine.mail_threads` registers the models, which this app cannot import."""
    return None


def work_in(context: Mapping[str, Any]) -> Work | None:
    return next((work_of(context[key]) for key in WORK_KEYS if key in context), None)


def group_for(person: Person, kind: str, work: Work | None) -> Group:
    """The group that this kind belongs to for this reader."""
    group = group_of(kind)
    if group not in ABOUT_WORK or work is None:
        return group
    if person == work.requester:
        return Group.ROUTINE if work.is_routine(kind) else group
    if group == Group.STOPS and _is_affected(person, work):
        return group
    if person.is_sysadmin and kind in SYSADMIN_GROUP_OF:
        return SYSADMIN_GROUP_OF[kind]
    is_leader = person.pk == work.project.pi_id or work.project.is_led_by(person)
    return Group.TEAM if is_leader else group


def _is_affected(person: Person, work: Work) -> bool:
    """Whether they have work to lose, or are told in place of a requester who gets no mail."""
    requester = work.requester
    return not (requester.is_active and requester.email) or person in work.people_with_processes()
