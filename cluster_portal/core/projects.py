"""What a PI or deputy does to their own project."""

from datetime import date

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from .acts import plan_lock, record, require
from .models import Act, Membership, Person, Project


def may_manage(actor: Person, project: Project) -> bool:
    return actor.is_sysadmin or project.is_led_by(actor)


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
    if person.is_visitor or not person.is_active or person == project.pi:
        raise ValidationError({"person": _("This person cannot be added to the project.")})
    with plan_lock():
        membership = project.memberships.filter(person=person).first()
        membership = membership or Membership(project=project, person=person)
        _require_pi_for_deputies(actor, project, is_deputy or membership.is_deputy)
        membership.position, membership.is_deputy, membership.ends_on = position, is_deputy, ends_on
        membership.full_clean()
        membership.save()
        record(actor, Act.MEMBER_SET, membership)
        return membership


def remove_member(actor: Person, membership: Membership) -> None:
    require(may_manage(actor, membership.project))
    with plan_lock():
        if current := Membership.objects.filter(pk=membership.pk).first():
            _require_pi_for_deputies(actor, current.project, current.is_deputy)
            record(actor, Act.MEMBER_REMOVED, current)
            current.delete()


def _require_pi_for_deputies(actor: Person, project: Project, concerned: bool) -> None:
    if concerned and not (actor.is_sysadmin or actor == project.pi):
        raise ValidationError(_("Only the PI names, changes or removes a deputy."))


def set_endorsement(actor: Person, project: Project, required: bool) -> None:
    """It applies from the next submission: a request that already awaits the PI still does."""
    require(may_manage(actor, project))
    with plan_lock():
        differs = Project.objects.filter(pk=project.pk).exclude(endorsement_required=required)
        if differs.update(endorsement_required=required):
            record(actor, Act.ENDORSEMENT_ON if required else Act.ENDORSEMENT_OFF, project)
