"""The decision log: who did what, when and why."""

import re
from typing import Any

from django.contrib.contenttypes.fields import GenericForeignKey
from django.contrib.contenttypes.models import ContentType
from django.db import DEFAULT_DB_ALIAS, models
from django.utils import timezone
from django.utils.formats import get_format
from django.utils.translation import gettext_lazy as _

from .people import Person, Project

# `DecisionQuerySet.about` in plain SQL, which takes half the time, for the detail pages.
_HISTORY = """
    SELECT decision.*, actor.username AS actor_username, actor.name AS actor_name
    FROM core_decision decision LEFT JOIN core_person actor ON actor.id = decision.actor_id
    WHERE decision.subject_type_id = %s AND decision.subject_id = %s
    ORDER BY decision.at DESC, decision.id DESC
"""


class Act(models.TextChoices):
    SUBMITTED = "submitted", _("Request submitted")
    ENDORSED = "endorsed", _("Request endorsed")
    CLASSIFIED = "classified", _("Review begun")
    CHANGES_REQUESTED = "changes_requested", _("Changes requested")
    MEETING_SCHEDULED = "meeting_scheduled", _("Coordination meeting scheduled")
    MEETING_CANCELLED = "meeting_cancelled", _("Coordination meeting cancelled")
    MEETING_NOTES = "meeting_notes", _("Meeting notes recorded")
    TRIAL = "trial", _("Trial granted")
    APPROVED = "approved", _("Request approved")
    REJECTED = "rejected", _("Request rejected")
    REOPENED = "reopened", _("Request taken back as a draft")
    WITHDRAWN = "withdrawn", _("Request withdrawn")
    QUEUED = "queued", _("Allocation queued")
    ENTERED = "entered", _("Allocation entered directly")
    STARTED_NOW = "started_now", _("Asked to start now")
    ADVANCED = "advanced", _("Given precedence")
    POSTPONED = "postponed", _("Postponed")
    NODE_CHANGED = "node_changed", _("Node changed")
    DISPLACED = "displaced", _("Displaced by a decision")
    STARTED = "started", _("Allocation started")
    WARNED = "warned", _("Warned for underutilization")
    ACKNOWLEDGED = "acknowledged", _("Warning acknowledged")
    CORRECTED = "corrected", _("Underutilization corrected")
    EXEMPTION_ASKED = "exemption_asked", _("Exemption requested")
    EXEMPTED = "exempted", _("Exempted from the idle rule")
    EXEMPTION_ENDED = "exemption_ended", _("Exemption ended")
    PAUSE_ORDERED = "pause_ordered", _("Pause ordered for underutilization")
    PAUSED = "paused", _("Seen to be paused")
    RESUME_ORDERED = "resume_ordered", _("Resumption ordered")
    RESUMED = "resumed", _("Seen to be running again")
    EXTENSION_ASKED = "extension_asked", _("Extension requested")
    EXTENDED = "extended", _("Extension granted")
    EXTENSION_DENIED = "extension_denied", _("Extension denied")
    EXTENSION_LAPSED = "extension_lapsed", _("Extension lapsed")
    RELEASED = "released", _("Allocation released")
    GPUS_GIVEN_BACK = "gpus_given_back", _("Some GPUs given back")
    SHORTENED = "shortened", _("Allocation shortened")
    CANCELLED = "cancelled", _("Allocation cancelled")
    TIME_LIMIT = "time_limit", _("Time limit reached")
    TERMINATED = "terminated", _("Terminated for underutilization")
    STOPPED = "stopped", _("Stopped by a sysadmin")
    INTERRUPTED = "interrupted", _("Stopped for work on its node")
    FORCED = "forced", _("Release forced")
    BEYOND_BOOKING = "beyond_booking", _("Jobs ran on more GPUs than were booked")
    DRIFTED = "drifted", _("Its reservation was changed in Slurm")
    ENDED = "ended", _("GPUs given back")
    LATE_PROCESS = "late_process", _("Stop ordered for a process first seen after the end")
    WAIT_LIFTED = "wait_lifted", _("Wait lifted")
    REQUEUED = "requeued", _("Remaining time re-queued")
    BORROWED = "borrowed", _("Loan asked for")
    RENEWED = "renewed", _("Loan renewed")
    RECALLED = "recalled", _("Loan recalled")
    RECALL_DUE = "recall_due", _("Stopped at the end of the recall's notice")
    UNUSED = "unused", _("Ended because it was not used")
    OUTLIVED_RECALL = "outlived_recall", _("A process outlived the recall")
    BORROWING_ALLOWED = "borrowing_allowed", _("Allowed to borrow again")
    LENDING_ON = "lending_on", _("Lending switched on")
    LENDING_OFF = "lending_off", _("Lending switched off")
    MAINTENANCE_SCHEDULED = "maintenance_scheduled", _("Maintenance scheduled")
    MAINTENANCE_CHANGED = "maintenance_changed", _("Maintenance changed")
    MAINTENANCE_CANCELLED = "maintenance_cancelled", _("Maintenance cancelled")
    MAINTENANCE_FINISHED = "maintenance_finished", _("Maintenance finished early")
    OUT_OF_SERVICE = "out_of_service", _("Node taken out of service")
    IN_SERVICE = "in_service", _("Node back in service")
    MEMBER_SET = "member_set", _("Member added or changed")
    MEMBER_REMOVED = "member_removed", _("Member removed")
    DEACTIVATED = "deactivated", _("Person deactivated")
    REACTIVATED = "reactivated", _("Person reactivated")
    ROLE_CHANGED = "role_changed", _("Role changed")
    PI_CHANGED = "pi_changed", _("Principal investigator changed")
    INVITED = "invited", _("Invited to choose a password")
    IMPORTED = "imported", _("Imported from a file")
    SYNCED = "synced", _("Brought from the directory")
    GROUP_CHOSEN = "group_chosen", _("Directory group changed")
    LINKED = "linked", _("External account linked")
    CHAT_ADDED = "chat_added", _("Chat channel added")
    CHAT_READDRESSED = "chat_readdressed", _("Address of a chat channel replaced")
    CHAT_CHANGED = "chat_changed", _("Chat channel changed")
    CHAT_REMOVED = "chat_removed", _("Chat channel removed")
    ENDORSEMENT_ON = "endorsement_on", _("The PI's endorsement switched on")
    ENDORSEMENT_OFF = "endorsement_off", _("The PI's endorsement switched off")
    GPUS_CONFIRMED = "gpus_confirmed", _("GPUs confirmed")
    GPU_RETIRED = "gpu_retired", _("GPU retired")
    GPU_FAULTY = "gpu_faulty", _("GPU taken out of use for a fault")
    GPU_HEALTHY = "gpu_healthy", _("GPU reads healthy again")
    GPU_RETURNED = "gpu_returned", _("GPU returned to use")
    FINDING_ACCEPTED = "finding_accepted", _("Health finding accepted as normal")
    ENFORCEMENT_ON = "enforcement_on", _("Enforcement switched on")
    ENFORCEMENT_OFF = "enforcement_off", _("Enforcement switched off")
    UNBOOKED_USE_SET = "unbooked_use_set", _("Action on use without a booking changed")
    UNBOOKED_STOPPED = "unbooked_stopped", _("Stop ordered for use without a booking")
    PROCESS_STOPPED = "process_stopped", _("Stop of a process ordered by a sysadmin")
    PROCESS_GONE = "process_gone", _("Process seen to be gone")
    RESTORE_CONFIRMED = "restore_confirmed", _("Restore from a backup confirmed")
    TOKEN_ISSUED = "token_issued", _("Node token issued")
    TOKEN_REVOKED = "token_revoked", _("Node token revoked")


def act_choices() -> Any:
    # A callable, so that a new choice needs no migration.
    return Act.choices


class DecisionQuerySet(models.QuerySet["Decision"]):
    def about(self, subject: models.Model) -> "DecisionQuerySet":
        subject_type = ContentType.objects.get_for_model(subject)
        return self.filter(subject_type=subject_type, subject_id=subject.pk).select_related("actor")


class Decision(models.Model):
    at = models.DateTimeField(_("when"), default=timezone.now, db_index=True)
    actor = models.ForeignKey(  # null when the portal applied a rule by itself
        Person, models.PROTECT, null=True, related_name="+", verbose_name=_("who")
    )
    act = models.CharField(_("what"), max_length=30, choices=act_choices)
    detail = models.TextField(_("detail"), blank=True)  # names and numbers, not translated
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

    @property
    def shown_detail(self) -> str:
        """The detail of a warning is a percentage, shown with the reader's decimal separator."""
        if self.act != Act.WARNED:
            return self.detail
        return re.sub(r"[.,]", get_format("DECIMAL_SEPARATOR"), self.detail)

    @staticmethod
    def of(
        actor: Person | None, act: Act, subject: models.Model, reason: str = "", detail: str = ""
    ) -> "Decision":
        """Build a decision without saving it."""
        is_project = isinstance(subject, Project)
        return Decision(
            actor=actor,
            act=act,
            subject=subject,
            subject_name=str(subject),
            project_id=subject.pk if is_project else getattr(subject, "project_id", None),
            reason=reason.strip(),
            detail=detail,
        )

    @staticmethod
    def history_of(subject: models.Model) -> list["Decision"]:
        """The decisions about the subject, newest first."""
        subject_type = ContentType.objects.get_for_model(subject)
        decisions: list[Any] = list(Decision.objects.raw(_HISTORY, [subject_type.pk, subject.pk]))
        for each in decisions:
            if each.actor_id:  # Django loads the actor's other fields if they are used
                values = each.actor_id, each.actor_username, each.actor_name
                each.actor = Person.from_db(DEFAULT_DB_ALIAS, ["id", "username", "name"], values)
        return decisions
