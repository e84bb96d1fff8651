"""A person chooses how they get their mail. A sysadmin retries or abandons mail that failed."""

from collections.abc import Mapping

from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.utils.translation import gettext as _

from core_app.engine.lock import plan_lock
from core_app.engine.mail_delivery import requeue_mails
from core_app.models import Mail, MailChoice, Person
from core_app.preconditions import require
from core_app.rules.mail_groups import DEFAULTS, Delivery, Group


def choose_mail(actor: Person, choices: Mapping[str, str]) -> None:
    """Set the delivery of these groups. It applies to the messages written from now on."""
    require(not actor.is_visitor)
    for group, delivery in choices.items():
        if group not in DEFAULTS or delivery not in list(Delivery):
            raise ValidationError({group: _("That is not one of the choices for this mail.")})
    with plan_lock():
        actor.mail_choices.filter(group__in=list(choices)).delete()
        MailChoice.objects.bulk_create(
            MailChoice(person=actor, group=group, delivery=delivery)
            for group, delivery in choices.items()
            if delivery != DEFAULTS[Group(group)]
        )


def send_again(actor: Person, mails: QuerySet[Mail]) -> int:
    """Queue again the mails that were refused or abandoned. Return how many."""
    require(actor.is_sysadmin)
    ended = mails.filter(state__in=[Mail.State.REFUSED, Mail.State.INBOX_ONLY]).exclude(error="")
    return requeue_mails(ended)


def give_up(actor: Person, mails: QuerySet[Mail]) -> int:
    """Stop sending the mails that failed, and keep them in the portal's inbox. Return how many."""
    require(actor.is_sysadmin)
    failed = mails.filter(state__in=[Mail.State.REFUSED, Mail.State.QUEUED]).exclude(error="")
    return failed.update(state=Mail.State.INBOX_ONLY)
