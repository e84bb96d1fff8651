"""The policy's settings: one row, edited in the admin, with history."""

from collections.abc import Container
from datetime import UTC, date, datetime, time, timedelta
from functools import cache, cached_property
from typing import Any
from zoneinfo import ZoneInfo

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.utils.translation import get_language
from django.utils.translation import gettext_lazy as _
from simple_history.models import HistoricalRecords

from core_app.rules.working_hours import DaysOff, WorkingHours
from core_app.utils.formats import format_duration

EPOCH = datetime.fromtimestamp(0, UTC)


class Priority(models.TextChoices):
    P1 = "P1", "P1"
    P2 = "P2", "P2"
    P3 = "P3", "P3"


class IdleAction(models.TextChoices):
    TERMINATE = "terminate", _("Terminate")
    PAUSE = "pause", _("Pause")
    WARN_ONLY = "warn_only", _("Warn only")


def positive_integer_field(label: Any, default: int, most: int = 10_000, **options: Any) -> Any:
    validators = [MinValueValidator(1), MaxValueValidator(most)]
    return models.PositiveIntegerField(label, default=default, validators=validators, **options)


def duration_field(label: Any, **default: int) -> Any:
    validators = [MinValueValidator(timedelta(0)), MaxValueValidator(timedelta(days=365))]
    return models.DurationField(label, default=timedelta(**default), validators=validators)


def description_field(label: str, default: str) -> Any:
    return models.CharField(label, max_length=200, default=default)


def parse_dates(text: str) -> list[date]:
    dates = []
    for word in text.replace(",", " ").split():
        try:
            dates.append(date.fromisoformat(word))
        except ValueError:
            message = _("“%(text)s” is not a date. Write it as 2027-09-17.")
            raise ValidationError(message, params={"text": word}) from None
    return dates


def validate_dates(text: str) -> None:
    parse_dates(text)


def _must_exceed(least: time | timedelta | int) -> str:
    if isinstance(least, time):
        return _("This must be later than %(time)s.") % {"time": f"{least:%H:%M}"}
    shown = format_duration(least) if isinstance(least, timedelta) else least
    return _("This must be more than %(value)s.") % {"value": shown}


@cache
def days_off(extra: str) -> Container[date]:
    return DaysOff(frozenset(parse_dates(extra)))


class Policy(models.Model):
    # The time of the restored backup, until a sysadmin confirms the restore. It is not a setting.
    # It is here because every holder of the plan's lock reads this row, and needs to know.
    restored_from = models.DateTimeField(null=True, editable=False)

    # Requests
    max_hours: int = positive_integer_field(_("longest continuous time, in hours"), 720, most=8760)
    p1_es: str = description_field("P1 (español)", "Estratégica, o con un plazo inamovible")
    p1_en: str = description_field("P1 (English)", "Strategic, or with a hard deadline")
    p2_es: str = description_field("P2 (español)", "Investigación habitual de un proyecto")
    p2_en: str = description_field("P2 (English)", "Ordinary project research")
    p3_es: str = description_field("P3 (español)", "Exploratoria")
    p3_en: str = description_field("P3 (English)", "Exploratory")

    # Review
    remind_after_days: int = positive_integer_field(
        _("working days before a waiting request is chased"), 2, most=60
    )
    trial_length: timedelta = duration_field(_("length of a trial"), hours=2)
    approve_small = models.BooleanField(
        _("approve small requests without review"),
        default=False,
        help_text=_("As P3, and one at a time per person."),
    )
    small_gpus: int = positive_integer_field(_("most GPUs in a small request"), 1)
    small_hours: int = positive_integer_field(_("most hours in a small request"), 8)
    digest_at = models.TimeField(_("the daily digest goes out at"), default=time(8))

    # Queue
    work_opens = models.TimeField(_("working hours begin"), default=time(9))
    work_closes = models.TimeField(_("working hours end"), default=time(18))
    extra_holidays = models.TextField(
        _("extra days off"),
        blank=True,
        validators=[validate_dates],
        help_text=_("Besides Chile's public holidays. One date a line, such as 2027-09-17."),
    )
    fair_turns = models.BooleanField(
        _("projects take turns in the queue"),
        default=True,
        help_text=_(
            "If this is off, equals in priority and flexibility go in order of submission."
        ),
    )
    holder_gap: timedelta = duration_field(_("time between successive holders"), minutes=5)
    firm_within: timedelta = duration_field(_("a slot is firm once it starts within"), hours=24)
    firm_after: timedelta = duration_field(_("a slot is firm once it has waited"), days=7)
    silent_after: timedelta = duration_field(_("a silent node is unavailable after"), minutes=15)
    occupied_after: timedelta = duration_field(
        _("a stuck or occupied GPU is unavailable after"), minutes=30
    )
    occupied_above_mib: int = positive_integer_field(
        _("memory in use that occupies a GPU, in MiB"),
        1024,
        most=1_000_000,
        help_text=_("With no process, or only the system's. The driver itself uses a few hundred."),
    )
    tell_move_of: timedelta = duration_field(
        _("tell a team when its firm slot has moved by"), minutes=30
    )
    tell_move_every: timedelta = duration_field(_("…but at most once in"), hours=1)

    # Time limit, extension and stopping
    first_reminder: timedelta = duration_field(_("first reminder, before the end"), hours=26)
    last_reminder: timedelta = duration_field(_("last reminder, before the end"), hours=1)
    extension_notice: timedelta = duration_field(
        _("ask for an extension, before the end"), hours=24
    )
    extension_lapse: timedelta = duration_field(
        _("an unanswered one lapses, before the end"), hours=12
    )
    gone_after: timedelta = duration_field(_("ask “finished, or crashed?” after"), minutes=10)
    kill_after: timedelta = duration_field(_("time from TERM to KILL"), minutes=5)
    stuck_after: timedelta = duration_field(_("a stop alerts the sysadmins after"), minutes=10)

    # Loans
    loan_hours: int = positive_integer_field(_("longest loan, in hours"), 8, most=720)
    loan_total_hours: int = positive_integer_field(_("…and with its renewals"), 24, most=720)
    loan_gpus_per_person: int = positive_integer_field(
        _("GPUs that a person can borrow at once"), 4
    )
    loan_gpus_per_project: int = positive_integer_field(_("…and that a project can"), 8)
    recall_notice: timedelta = duration_field(_("notice before a loan ends"), minutes=10)
    loan_unused_after: timedelta = duration_field(_("an unused loan ends after"), minutes=15)

    # Maintenance
    maintenance_notice: timedelta = duration_field(_("notice of a maintenance window"), hours=48)
    maintenance_first_reminder: timedelta = duration_field(
        _("first reminder, before the window"), hours=24
    )
    maintenance_last_reminder: timedelta = duration_field(
        _("last reminder, before the window"), hours=1
    )

    # Underutilization
    idle_action = models.CharField(
        _("action on an idle allocation"),
        max_length=20,
        choices=IdleAction,
        default=IdleAction.TERMINATE,
    )
    idle_threshold: int = positive_integer_field(
        _("idle below this utilization, in %"), 10, most=100
    )
    warn_after: int = positive_integer_field(_("warn after more than this many idle minutes"), 240)
    remind_after: int = positive_integer_field(_("remind this many minutes after the warning"), 60)
    act_after: int = positive_integer_field(_("act this many minutes after the warning"), 120)
    correction_window: int = positive_integer_field(_("minutes averaged to see a correction"), 30)
    idle_now_window: int = positive_integer_field(
        _("minutes averaged to see that it is idle now"), 5
    )
    lapse_after: int = positive_integer_field(_("unknown minutes in a row that end a stretch"), 16)
    copy_sysadmins_from: int = positive_integer_field(
        _("copy the sysadmins from warning number"), 3
    )
    wait_after_termination: timedelta = duration_field(_("wait after a termination"), hours=24)

    # Readings
    fresh_for: timedelta = duration_field(_("a reading is fresh for"), minutes=3)
    unaccepted_after: timedelta = duration_field(
        _("an unsent warning alerts the sysadmins after"), minutes=30
    )
    blind_minutes: int = positive_integer_field(_("unknown minutes that alert the sysadmins"), 12)
    blind_window: int = positive_integer_field(_("…out of the last"), 60)
    minute_seconds: int = positive_integer_field(
        _("seconds in a judged minute"),
        60,
        most=60,
        help_text=_("Leave it at 60, except to rehearse the rule: less makes its clocks run fast."),
    )

    history = HistoricalRecords(excluded_fields=["restored_from"])

    class Meta:
        verbose_name = _("policy")
        verbose_name_plural = _("policy")
        constraints = [models.CheckConstraint(condition=models.Q(id=1), name="one_policy")]

    def __str__(self) -> str:
        return str(_("Rules in force"))

    @classmethod
    def current(cls) -> "Policy":
        # Plain SQL, because almost every request runs it and the ORM is slow with 50 columns.
        for policy in cls.objects.raw("SELECT * FROM core_policy"):
            return policy
        return cls.objects.get_or_create(pk=1)[0]

    def clean(self) -> None:
        for smaller, larger in [
            ("work_opens", "work_closes"),
            ("remind_after", "act_after"),
            ("last_reminder", "first_reminder"),
            ("extension_lapse", "extension_notice"),
            ("maintenance_last_reminder", "maintenance_first_reminder"),
            ("blind_minutes", "blind_window"),
            ("minute", "fresh_for"),
            ("minute", "silent_after"),
            ("minute", "trial_length"),
            ("minute", "recall_notice"),
            ("minute", "loan_unused_after"),
        ]:
            low, high = getattr(self, smaller), getattr(self, larger)
            if low >= high:
                raise ValidationError({larger: _must_exceed(low)})
        if self.loan_total_hours < self.loan_hours:
            raise ValidationError({"loan_total_hours": _must_exceed(self.loan_hours - 1)})

    @property
    def minute(self) -> timedelta:
        return timedelta(seconds=self.minute_seconds)

    def floor_minute(self, moment: datetime) -> datetime:
        """Round down to the start of a minute, whose length is `minute_seconds`."""
        return moment - (moment - EPOCH) % self.minute

    def ceil_minute(self, moment: datetime) -> datetime:
        return moment + (EPOCH - moment) % self.minute

    @cached_property
    def working_hours(self) -> WorkingHours:
        zone = ZoneInfo(settings.TIME_ZONE)
        return WorkingHours(zone, self.work_opens, self.work_closes, days_off(self.extra_holidays))

    @property
    def time_to_clear_loan(self) -> timedelta:
        """From a loan's TERM until its GPUs are seen free, even if its processes needed KILL."""
        return self.kill_after + max(self.holder_gap, self.minute)

    def describe(self, priority: str) -> str:
        language = "en" if get_language() == "en" else "es"
        return str(getattr(self, f"{priority.lower()}_{language}"))
