from collections.abc import Iterable
from typing import Self

from django.db import models
from django.db.models import Count, F, Q, Window
from django.db.models.functions import RowNumber
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from .people import Person, Project


class Failure(models.TextChoices):
    UNREACHABLE = "unreachable", _("The mail server does not answer")
    TLS = "tls", _("The encrypted connection to the mail server failed")
    SESSION = "session", _("The mail server does not accept the portal's connection")
    LOGIN = "login", _("The mail server does not accept the portal's login")
    SENDER = "sender", _("The mail server does not accept the portal's sender address")
    POLICY = "policy", _("The mail server's rules do not let the portal send it")
    DEFERRED = "deferred", _("The mail server asks to try again later")
    ADDRESS = "address", _("The mail server says that the address is not valid")
    MESSAGE = "message", _("The mail server refused the message itself")
    PORTAL = "portal", _("The portal could not prepare the mail")

    def told(self, words: str) -> str:
        return f"{self.label}: {words}"


class MailQuerySet(models.QuerySet["Mail"]):
    def failing(self) -> Self:
        """Mails that have failed and will be retried."""
        return self.filter(state=Mail.State.QUEUED).exclude(error="")

    def readdressed(self) -> Self:
        """Mails refused for an address that has since changed, or accepted another mail."""
        bounced = self.filter(state=Mail.State.REFUSED, failure=Failure.ADDRESS)
        return bounced.exclude(_still_bad())

    def troubles(self) -> Self:
        """Failures that need a sysadmin: the latest mail of each group, with its `count`.

        The groups are failing mail, refused messages, and then each bad address.
        """
        failing = Q(state=Mail.State.QUEUED) & ~Q(error="")
        refused = Q(state=Mail.State.REFUSED) & (~Q(failure=Failure.ADDRESS) | _still_bad())
        group = [F("bad_address"), F("state")]
        rows = self.filter(failing | refused, recipient__is_active=True).annotate(
            count=Window(Count("pk"), partition_by=group),
            place=Window(RowNumber(), partition_by=group, order_by=["-next_attempt_at", "-pk"]),
        )
        return rows.filter(place=1).defer("body", "invitation").order_by(*group)


def _still_bad() -> Q:
    return Q(bad_address=F("recipient__email")) & ~Q(bad_address="")


class Mail(models.Model):
    """One message to one person: a row of the outbox, and of their inbox in the portal."""

    class State(models.TextChoices):
        QUEUED = "queued", _("Queued")
        ACCEPTED = "accepted", _("Accepted by the mail server")
        REFUSED = "refused", _("Refused by the mail server")
        INBOX_ONLY = "inbox_only", _("In the portal's inbox only")
        FOR_DIGEST = "for_digest", _("Waiting for the daily digest")
        DIGESTED = "digested", _("Listed in a daily digest")

    recipient = models.ForeignKey(
        Person, models.CASCADE, related_name="mails", verbose_name=_("recipient")
    )
    kind = models.CharField(_("kind"), max_length=40)
    subject = models.TextField(_("subject"))
    body = models.TextField(_("message"))
    link = models.CharField(_("link"), max_length=200, blank=True)
    invitation = models.TextField(blank=True, editable=False)  # iCalendar
    created_at = models.DateTimeField(_("written"), default=timezone.now)
    state = models.CharField(_("state"), max_length=20, choices=State)
    attempts = models.PositiveIntegerField(_("attempts"), default=0)
    next_attempt_at = models.DateTimeField(_("next attempt"), default=timezone.now)
    accepted_at = models.DateTimeField(_("accepted"), null=True, blank=True)
    failure = models.CharField(max_length=20, choices=Failure, blank=True, editable=False)
    error = models.TextField(_("last error"), blank=True)  # not translated
    bad_address = models.EmailField(blank=True, editable=False)  # until a mail reaches them
    read_at = models.DateTimeField(_("marked as read"), null=True, blank=True)
    thread = models.CharField(max_length=40, blank=True, editable=False)  # such as a request's code
    # The subject that the thread's emails share. It is empty if this mail keeps its own.
    thread_subject = models.TextField(blank=True, editable=False)
    # Set at the first attempt. The mails that were merged into one email share it.
    message_id = models.TextField(blank=True, editable=False)
    # The project whose news it is, unless it is about the recipient's own work.
    project = models.ForeignKey(
        Project, models.SET_NULL, null=True, editable=False, related_name="+", db_index=False
    )

    objects = MailQuerySet.as_manager()

    class Meta:
        ordering = ["-created_at", "-id"]
        verbose_name = _("mail")
        verbose_name_plural = _("outbox")
        indexes = [
            models.Index(fields=["state", "next_attempt_at"]),
            models.Index(fields=["created_at", "id"], name="mail_in_order"),
            models.Index(fields=["recipient", "created_at", "id"], name="inbox_in_order"),
            models.Index(fields=["created_at"], condition=models.Q(kind="test"), name="test_mail"),
            models.Index(fields=["thread", "recipient"], name="mail_thread"),
            # Every page counts them.
            models.Index(fields=["recipient"], condition=models.Q(read_at=None), name="unread"),
        ]

    def __str__(self) -> str:
        return self.subject

    @property
    def problem(self) -> str:
        """The last error, explained in the reader's language. Version 0.2.0 stored no `failure`."""
        return Failure(self.failure).told(self.error) if self.failure else self.error


class MailChoiceQuerySet(models.QuerySet["MailChoice"]):
    def by_person(self, people: Iterable[Person]) -> dict[int, dict[str, str]]:
        """For each person's id, the delivery that they chose for each group."""
        chosen: dict[int, dict[str, str]] = {person.pk: {} for person in people}
        for choice in self.filter(person__in=list(chosen)):
            chosen[choice.person_id][choice.group] = choice.delivery
        return chosen


class MailChoice(models.Model):
    """How a person gets one group of mail, if not by default. See `rules/mail_groups.py`."""

    person = models.ForeignKey(Person, models.CASCADE, related_name="mail_choices")
    group = models.CharField(max_length=20)
    delivery = models.CharField(max_length=20)

    objects = MailChoiceQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["person", "group"], name="one_mail_choice")]

    def __str__(self) -> str:
        return f"{self.person} · {self.group}: {self.delivery}"
