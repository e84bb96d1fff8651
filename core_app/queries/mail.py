"""Whether the portal can send mail, and how each person gets it."""

from django.conf import settings

from core_app.models import MailChoice, Person, Role
from core_app.rules.mail_groups import DEFAULTS, Delivery, Group, delivery_of


def can_deliver() -> bool:
    """In the demo, the portal's inbox replaces the mail server."""
    return bool(settings.MAIL_SERVER or settings.DEMO)


def mail_choices_of(person: Person) -> dict[Group, Delivery]:
    """How they get each group that can reach them and that they can choose for."""
    if person.is_visitor:
        return {}
    reaches = {
        Group.TEAM: any(person.current_projects().values()),
        Group.CLUSTER: person.role == Role.SYSADMIN,
    }
    chosen = MailChoice.objects.by_person([person])[person.pk]
    return {group: delivery_of(group, chosen) for group in DEFAULTS if reaches.get(group, True)}
