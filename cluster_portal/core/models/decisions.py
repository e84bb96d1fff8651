"""The decision log: who did what, when and why."""

from typing import Any

from django.contrib.contenttypes.fields import GenericForeignKey
from django.contrib.contenttypes.models import ContentType
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from .people import Person, Project


class Act(models.TextChoices):
    SUBMITTED = "submitted", _("Request submitted")
    ENDORSED = "endorsed", _("Request endorsed")
    CLASSIFIED = "classified", _("Review begun")
    CHANGES_REQUESTED = "changes_requested", _("Changes requested")
    APPROVED = "approved", _("Request approved")
    REJECTED = "rejected", _("Request rejected")
    WITHDRAWN = "withdrawn", _("Request withdrawn")
    QUEUED = "queued", _("Allocation queued")
    ENTERED = "entered", _("Allocation entered directly")
    STARTED = "started", _("Allocation started")
    WARNED = "warned", _("Warned for underutilization")
    ACKNOWLEDGED = "acknowledged", _("Warning acknowledged")
    CORRECTED = "corrected", _("Underutilization corrected")
    EXEMPTED = "exempted", _("Exempted from the idle rule")
    EXEMPTION_ENDED = "exemption_ended", _("Exemption ended")
    PAUSE_ORDERED = "pause_ordered", _("Pause ordered for underutilization")
    PAUSED = "paused", _("Seen to be paused")
    RESUME_ORDERED = "resume_ordered", _("Resumption ordered")
    RESUMED = "resumed", _("Seen to be running again")
    RELEASED = "released", _("Allocation released")
    CANCELLED = "cancelled", _("Allocation cancelled")
    TIME_LIMIT = "time_limit", _("Time limit reached")
    TERMINATED = "terminated", _("Terminated for underutilization")
    STOPPED = "stopped", _("Stopped by a sysadmin")
    FORCED = "forced", _("Release forced")
    ENDED = "ended", _("GPUs given back")
    WAIT_LIFTED = "wait_lifted", _("Wait lifted")
    REQUEUED = "requeued", _("Remaining time re-queued")
    GPUS_CONFIRMED = "gpus_confirmed", _("GPUs confirmed")
    GPU_RETIRED = "gpu_retired", _("GPU retired")
    ENFORCEMENT_ON = "enforcement_on", _("Enforcement switched on")
    ENFORCEMENT_OFF = "enforcement_off", _("Enforcement switched off")
    TOKEN_ISSUED = "token_issued", _("Node token issued")
    TOKEN_REVOKED = "token_revoked", _("Node token revoked")


def act_choices() -> Any:
    # A callable, so that a new act needs no migration.
    return Act.choices


class DecisionQuerySet(models.QuerySet["Decision"]):
    def about(self, subject: models.Model) -> "DecisionQuerySet":
        subject_type = ContentType.objects.get_for_model(subject)
        return self.filter(subject_type=subject_type, subject_id=subject.pk).select_related("actor")


class Decision(models.Model):
    at = models.DateTimeField(_("when"), default=timezone.now, db_index=True)
    actor = models.ForeignKey(  # none where the portal applied a rule
        Person, models.PROTECT, null=True, related_name="+", verbose_name=_("who")
    )
    act = models.CharField(_("what"), max_length=30, choices=act_choices)
    detail = models.TextField(_("detail"), blank=True)  # names and figures, in no language
    reason = models.TextField(_("reason"), blank=True)
    project = models.ForeignKey(
        Project, models.PROTECT, null=True, related_name="+", verbose_name=_("project")
    )
    subject_type = models.ForeignKey(ContentType, models.PROTECT)
    subject_id = models.PositiveBigIntegerField()
    subject = GenericForeignKey("subject_type", "subject_id")
    subject_name = models.TextField(_("about"))

    objects = DecisionQuerySet.as_manager()

    class Meta:
        ordering = ["-at", "-id"]
        verbose_name = _("decision")
        verbose_name_plural = _("decision log")
        indexes = [models.Index(fields=["subject_type", "subject_id"])]

    def __str__(self) -> str:
        return f"{self.get_act_display()}: {self.subject_name}"
