"""Accounts at the provider or in the directory, login codes, and the attempts that limits count."""

from datetime import datetime, timedelta

from django.db import models
from django.utils import timezone
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from .people import DIRECTORY, Person


class Identity(models.Model):
    """An account at the provider or in the directory. It gives no access until it is linked."""

    issuer = models.CharField(_("provider"), max_length=255)
    subject = models.CharField(_("identifier at the provider"), max_length=255)
    person = models.ForeignKey(
        Person,
        models.CASCADE,
        null=True,
        blank=True,
        related_name="identities",
        verbose_name=_("person"),
    )
    # The provider's latest claims, for the sysadmins to read.
    name = models.CharField(_("full name"), max_length=150, blank=True)
    email = models.CharField(_("email address"), max_length=254, blank=True)
    email_verified = models.BooleanField(_("verified by the provider"), default=False)
    seen_at = models.DateTimeField(_("last attempt"), default=timezone.now)
    # Only for an entry of the directory.
    username = models.CharField(_("username"), max_length=150, blank=True)
    unix_name = models.CharField(_("Unix account"), max_length=64, blank=True)
    is_listed = models.BooleanField(default=True, editable=False)  # in its last answer
    has_deactivated = models.BooleanField(default=False, editable=False)  # its person, by leaving

    class Meta:
        ordering = ["-seen_at", "-id"]
        verbose_name = _("external account")
        verbose_name_plural = _("external accounts")
        constraints = [
            models.UniqueConstraint(fields=["issuer", "subject"], name="one_row_per_identity")
        ]

    def __str__(self) -> str:
        return self.username or self.email or self.name or self.subject

    @property
    def is_in_directory(self) -> bool:
        return self.issuer == DIRECTORY


class DirectorySync(models.Model):
    """The state of the sync from the LDAP directory. It has one row."""

    INTERVAL = timedelta(minutes=15)

    tried_at = models.DateTimeField(null=True)  # None asks for a sync at once
    synced_at = models.DateTimeField(null=True)
    listing = models.JSONField(default=dict)  # the last complete answer
    held = models.JSONField(default=list)  # notes of the changes that await a confirmation
    problems = models.JSONField(default=list)  # notes of what was left out
    told = models.JSONField(default=list)  # what the sysadmins have had a mail about
    failing_since = models.DateTimeField(null=True)
    failure = models.TextField(blank=True)  # a message, translated when it is shown
    cause = models.TextField(blank=True)  # in the server's words

    def __str__(self) -> str:
        return gettext("Directory")

    @classmethod
    def current(cls) -> "DirectorySync":
        return cls.objects.defer("listing").first() or cls(pk=1)

    @classmethod
    def is_due(cls, now: datetime) -> bool:
        return not cls.objects.filter(tried_at__gt=now - cls.INTERVAL, tried_at__lte=now).exists()

    @classmethod
    def ask_for_run(cls) -> None:
        cls.objects.update(tried_at=None)

    @property
    def problem(self) -> str:
        return f"{gettext(self.failure)}: {self.cause}" if self.failure else ""


class LoginCode(models.Model):
    """A `gpu login` that waits for its person to type its code. Only digests are stored."""

    code_digest = models.CharField(max_length=64, unique=True)
    secret_digest = models.CharField(max_length=64, unique=True)  # only the terminal has the secret
    host = models.CharField(max_length=255)  # the terminal says it, so it may be false
    address = models.CharField(max_length=64, blank=True)
    expires_at = models.DateTimeField(db_index=True)
    answered_by = models.ForeignKey(Person, models.CASCADE, null=True, related_name="+")
    confirmed = models.BooleanField(default=False)

    def __str__(self) -> str:
        return self.host


class Attempt(models.Model):
    """One attempt, which counts against one rate limit until it expires."""

    key = models.CharField(max_length=64, db_index=True)
    expires_at = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return self.key
