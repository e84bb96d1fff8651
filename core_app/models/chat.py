from django.conf import settings
from django.db import models
from django.db.models.functions import Coalesce
from django.utils import timezone
from django.utils.translation import gettext, pgettext_lazy
from django.utils.translation import gettext_lazy as _

from .people import Project


class ChatService(models.TextChoices):
    SLACK = "slack", "Slack"
    TEAMS = "teams", "Teams"
    MATTERMOST = "mattermost", "Mattermost"
    DISCORD = "discord", "Discord"
    TELEGRAM = "telegram", "Telegram"
    JSON = "json", "JSON"


class ChatFailure(models.TextChoices):
    UNREACHABLE = "unreachable", _("The portal cannot connect to the service")
    TLS = "tls", _("The encrypted connection to the service failed")
    TIMEOUT = "timeout", _("The service did not answer in time")
    RATE_LIMIT = "rate_limit", _("The service asks for fewer messages")
    SERVER = "server", _("The service has an error of its own")
    ADDRESS = "address", _("The service does not accept this address")
    MESSAGE = "message", _("The service refused the message, or the address")
    PORTAL = "portal", _("The portal could not prepare the message")


class ChatChannel(models.Model):
    """Where the chat messages of a project go, or those of the sysadmins if it has no project."""

    project = models.OneToOneField(
        Project, models.CASCADE, null=True, related_name="+", verbose_name=_("project")
    )
    service = models.CharField(_("service"), max_length=20, choices=ChatService)
    # A secret. It is not editable, so that no form or `seen` field includes it by default.
    address = models.TextField(editable=False)
    address_set_at = models.DateTimeField(_("address entered"), default=timezone.now)
    language = models.CharField(_("language"), max_length=5, choices=settings.LANGUAGES)

    posted_at = models.DateTimeField(_("last posted"), null=True, editable=False)
    claimed_until = models.DateTimeField(null=True, editable=False)  # while it is being posted to
    retry_at = models.DateTimeField(null=True, editable=False)
    failures = models.PositiveIntegerField(default=0, editable=False)  # in a row
    failure = models.CharField(max_length=20, choices=ChatFailure, blank=True, editable=False)
    # An HTTP status or an exception's class. The service's own words can quote the address.
    error = models.CharField(max_length=80, blank=True, editable=False)
    failed_at = models.DateTimeField(null=True, editable=False)

    class Meta:
        ordering = [models.F("project__name").asc(nulls_first=True)]
        verbose_name = _("chat channel")
        verbose_name_plural = _("chat channels")
        constraints = [
            models.UniqueConstraint(
                Coalesce("project", 0, output_field=models.BigIntegerField()),
                name="one_chat_channel_for_the_sysadmins",
            )
        ]

    def __str__(self) -> str:
        return f"{self.project or gettext('Sysadmins')} · {self.get_service_display()}"

    @property
    def problem(self) -> str:
        """The failure of the last attempt, in the reader's language."""
        return self.get_failure_display() + (f" ({self.error})" if self.error else "")


class ChatMessage(models.Model):
    """One event in one channel, as plain text. It is not a `Mail`, so no rule counts it as one."""

    class State(models.TextChoices):
        QUEUED = "queued", _("Queued")
        POSTED = "posted", pgettext_lazy("chat message", "Posted")
        REFUSED = "refused", pgettext_lazy("chat message", "Refused")
        EXPIRED = "expired", pgettext_lazy("chat message", "Expired")
        DEMO = "demo", _("Not posted in the demo")

    channel = models.ForeignKey(ChatChannel, models.CASCADE, related_name="messages")
    kind = models.CharField(max_length=40)
    about = models.CharField(max_length=40, blank=True)  # such as "allocation 12"
    subject = models.TextField()
    body = models.TextField(blank=True)
    link = models.CharField(max_length=200)
    created_at = models.DateTimeField(default=timezone.now, db_index=True)
    state = models.CharField(max_length=20, choices=State, default=State.QUEUED, db_index=True)
    refusals = models.PositiveIntegerField(default=0)

    class Meta:
        ordering = ["id"]
        verbose_name = _("chat message")
        verbose_name_plural = _("chat messages")

    def __str__(self) -> str:
        return self.subject
