"""A PI or deputy manages a project's members and its endorsement setting."""

from datetime import date
from functools import lru_cache
from typing import Any

from django.core.exceptions import ValidationError
from django.utils import timezone
from django.utils.translation import gettext as _

from core_app.engine.decision_log import log_decision
from core_app.engine.lock import plan_lock
from core_app.models import Act, Membership, Person, Project
from core_app.models.people import EXTERNAL_NEEDS_LAST_DAY
from core_app.preconditions import require
from core_app.queries.departures import codes_of, live_rows_of


def may_manage(actor: Person, project: Project) -> bool:
    return actor.is_sysadmin or project.is_led_by(actor)


def person_named(username: str) -> Person | None:
    return Person.objects.named(username)


def set_member(
    actor: Person,
    project: Project,
    person: Person,
    position: str,
    is_deputy: bool = False,
    ends_on: date | None = None,
) -> Membership:
    """Add a member, or change their terms."""
    require(may_manage(actor, project))
    _check_may_join(person, project)
    with plan_lock() as (_policy, now):
        membership = project.memberships.filter(person=person).first()
        membership = membership or Membership(project=project, person=person)
        _require_pi_for_deputies(actor, project, is_deputy or membership.is_deputy)
        _check_last_day(membership, ends_on, timezone.localdate(now))
        membership.position, membership.is_deputy, membership.ends_on = position, is_deputy, ends_on
        membership.full_clean()
        membership.save()
        log_decision(actor, Act.MEMBER_SET, membership)
        return membership


def add_member(actor: Person, project: Project, person: Person, **terms: Any) -> Membership:
    """Refuse a current member: the form's defaults would erase their last day or deputy role."""
    require(may_manage(actor, project))
    with plan_lock():
        if project.memberships.current().filter(person=person).exists():
            message = _("They are already a member. To change their terms, use Edit in the list.")
            raise ValidationError({"person": message})
        return set_member(actor, project, person, **terms)


def import_member(actor: Person | None, membership: Membership) -> None:
    """A faster `set_member` for an importer, which holds the lock and has read the membership.

    `actor` is None when the import is run from the command line.
    """
    require(actor is None or actor.is_sysadmin)
    _check_may_join(membership.person, membership.project)
    _validate_terms(membership.position, membership.ends_on)
    membership.save()
    log_decision(actor, Act.MEMBER_SET, membership)


@lru_cache(maxsize=1024)  # validating a constraint makes a query, and a file repeats its terms
def _validate_terms(position: str, ends_on: date | None) -> None:
    terms = Membership(position=position, ends_on=ends_on)
    EXTERNAL_NEEDS_LAST_DAY.validate(Membership, terms)  # type: ignore[attr-defined]


def _check_may_join(person: Person, project: Project) -> None:
    if not person.may_be_member or person.pk == project.pi_id:
        raise ValidationError({"person": _("This person cannot be added to the project.")})


def _check_last_day(membership: Membership, ends_on: date | None, today: date) -> None:
    """A last day in the past can end an existing membership, but is an error in a new one."""
    if membership.pk is None and ends_on and ends_on < today:
        raise ValidationError({"ends_on": _("That day has passed, so they would have no access.")})


def remove_member(actor: Person, membership: Membership) -> None:
    require(may_manage(actor, membership.project))
    with plan_lock():
        if current := Membership.objects.filter(pk=membership.pk).first():
            _require_pi_for_deputies(actor, current.project, current.is_deputy)
            current.check_removable()
            record_removal(actor, current)
            current.delete()


def record_removal(actor: Person | None, membership: Membership, reason: str = "") -> None:
    left = codes_of(live_rows_of(membership.person, membership.project))
    log_decision(actor, Act.MEMBER_REMOVED, membership, reason, left)


def _require_pi_for_deputies(actor: Person, project: Project, concerned: bool) -> None:
    if concerned and not (actor.is_sysadmin or actor == project.pi):
        raise ValidationError(_("Only the PI names, changes or removes a deputy."))


def set_endorsement(actor: Person, project: Project, required: bool) -> None:
    """It affects only new submissions. A request that is waiting for the PI keeps waiting."""
    require(may_manage(actor, project))
    with plan_lock():
        differs = Project.objects.filter(pk=project.pk).exclude(endorsement_required=required)
        if differs.update(endorsement_required=required):
            log_decision(actor, Act.ENDORSEMENT_ON if required else Act.ENDORSEMENT_OFF, project)
