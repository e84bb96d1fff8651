"""Allocations. An allocation is first planned on nodes, and is bound to GPUs when it starts."""

import secrets
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Self

from django.db import models
from django.db.models import Q
from django.db.models.functions import Coalesce
from django.urls import reverse
from django.utils import timezone
from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy

from core_app.models import Person, Priority, Project
from core_app.models.people import InProjectQuerySet
from core_app.utils.formats import one_line
from scheduler_app.planner import FOREVER, Share, tier_of

from .demand import HardwareDemand
from .inventory import Gpu, Node

# After an outage, the team has this long to re-queue before others get its hardware.
ROOM_HELD_FOR = timedelta(hours=2)


class State(models.TextChoices):
    QUEUED = "queued", _("Queued")
    STARTING = "starting", _("Starting")
    ACTIVE = "active", _("Active")
    PAUSED = "paused", _("Paused")
    STOPPING = "stopping", _("Stopping")
    ENDED = "ended", _("Ended")


WAITING = (State.QUEUED, State.STARTING)
RUNNING = (State.ACTIVE, State.PAUSED)
HOLDING = (*RUNNING, State.STOPPING)


class EndReason(models.TextChoices):
    RELEASED = "released", _("Released")
    TIME_LIMIT = "time_limit", _("Time limit")
    UNDERUTILIZATION = "underutilization", _("Underutilization")
    MAINTENANCE = "maintenance", _("Maintenance")
    NODE_FAILURE = "node_failure", _("Node failure")
    CANCELLED = "cancelled", _("Cancelled")
    STOPPED_BY_ADMIN = "stopped_by_admin", _("Stopped by a sysadmin")
    RECALLED = "recalled", _("Recalled")
    UNUSED = "unused", _("Not used")


class Kind(models.TextChoices):
    APPROVED = "approved", pgettext_lazy("kind of allocation", "Approved")
    TRIAL = "trial", _("Trial")
    LOAN = "loan", _("Loan")


class NoSlotReason(models.TextChoices):
    """Why the plan has no slot for an allocation."""

    NODES_DOWN = (
        "nodes_down",
        _("No node that fits is available: each is silent, occupied or out of service."),
    )
    TOO_LARGE = "too_large", _("The cluster no longer has the hardware that it asks for.")
    FAULTY_GPUS = "faulty_gpus", _("It needs GPUs that are waiting for a reset or a repair.")
    PORT_TROUBLE = (
        "port_trouble",
        _("It needs several nodes, and too few of them have healthy network ports."),
    )
    ITS_NODE_DOWN = (
        "its_node_down",
        _(
            "It may run only on its assigned node, which is silent, occupied or out of service. "
            "A sysadmin can move it."
        ),
    )
    ITS_NODE_TOO_SMALL = (
        "its_node_too_small",
        _(
            "It may run only on its assigned node, which no longer has the hardware that it asks "
            "for. A sysadmin can move it."
        ),
    )


def held_since(moment: datetime, path: str = "") -> Q:
    """Match the allocations that hold GPUs now, or that ended at or after `moment`.

    `path` is the lookup's prefix from another model, such as "allocation__". Both columns are
    indexed, so the query skips years of history.
    """
    return Q((f"{path}state__in", HOLDING)) | Q((f"{path}ended_at__gte", moment))


def held_until(path: str = "") -> Coalesce:
    """`Allocation.held_until` as a database expression. `path` is as in `held_since`."""
    return Coalesce(f"{path}stopped_at", f"{path}ends_at")


def room_held_until(
    end_reason: str,
    is_trial: bool,
    stopped_at: datetime | None,
    ends_at: datetime | None,
    now: datetime,
) -> datetime | None:
    """`Allocation.room_held_until`, for a caller that has only the columns."""
    if end_reason != EndReason.NODE_FAILURE or is_trial or not (stopped_at and ends_at):
        return None
    until = min(stopped_at + ROOM_HELD_FOR, ends_at)
    return until if until > now else None


def prefetch_placements(path: str = "placements") -> models.Prefetch:
    """Prefetch placements with a join to their nodes: SQLite cannot prefetch a thousand nodes."""
    return models.Prefetch(path, Placement.objects.select_related("node"))


def new_serial() -> str:
    return secrets.token_hex(6)


class AllocationQuerySet(InProjectQuerySet["Allocation"]):
    def waiting(self) -> Self:
        return self.filter(state__in=WAITING)

    def without_a_slot(self) -> Self:
        return self.planned().filter(starts_at=None)

    def planned(self) -> Self:
        """The waiting allocations that the planner places, which are all but the loans."""
        return self.waiting().filter(is_loan=False)

    def loans(self) -> Self:
        return self.filter(is_loan=True)

    def of_kind(self, kind: str) -> Self:
        return self.filter(is_trial=kind == Kind.TRIAL, is_loan=kind == Kind.LOAN)

    def running(self) -> Self:
        return self.filter(state__in=RUNNING)

    def holding(self) -> Self:
        return self.filter(state__in=HOLDING)

    def live(self) -> Self:
        return self.filter(state__in=(*WAITING, *HOLDING))

    def on_nodes(self, nodes: Iterable[Node]) -> Self:
        return self.filter(pk__in=Placement.objects.filter(node__in=nodes).values("allocation"))

    def firm_on(self, nodes: Iterable[Node]) -> Self:
        """The allocations that hold GPUs on these nodes, or have a firm slot there."""
        return self.live().filter(firm=True).on_nodes(nodes)

    def for_lists(self) -> Self:
        return self.select_related("project", "requester").prefetch_related(prefetch_placements())


class Allocation(HardwareDemand):
    project = models.ForeignKey(
        Project, models.PROTECT, related_name="allocations", verbose_name=_("project")
    )
    requester = models.ForeignKey(
        Person, models.PROTECT, related_name="allocations", verbose_name=_("requester")
    )
    title = models.CharField(_("title"), max_length=200)
    is_trial = models.BooleanField(_("trial"), default=False)
    is_loan = models.BooleanField(_("loan"), default=False)  # it then has a `Loan` too
    priority = models.CharField(_("priority"), max_length=2, choices=Priority, default=Priority.P2)
    submitted_at = models.DateTimeField(_("submitted"), default=timezone.now)
    queued_at = models.DateTimeField(_("queued"), default=timezone.now)
    # Its position in the queue by fair turns, from 1. Only the order matters: see `engine.turns`.
    place = models.PositiveIntegerField(null=True, blank=True, editable=False)
    duration = models.DurationField(_("continuous time"))
    # The earliest start that the team asked for. A postponement or a lost slot overwrites only
    # `earliest_start`.
    asked_start = models.DateTimeField(null=True, blank=True)
    # Empty means any node.
    assigned_nodes = models.ManyToManyField(Node, blank=True, related_name="+")
    requeued_from = models.OneToOneField(
        "self", models.PROTECT, null=True, blank=True, related_name="requeued_as"
    )
    # Empty in allocations made by 0.2.0 or earlier. Only those accept that version's shell keys.
    random_serial = models.CharField(max_length=12, default=new_serial, blank=True, editable=False)

    state = models.CharField(
        _("state"), max_length=10, choices=State, default=State.QUEUED, db_index=True
    )
    end_reason = models.CharField(_("end reason"), max_length=20, choices=EndReason, blank=True)

    # The slot. While the allocation waits, these are planned times. After it starts, they are real.
    starts_at = models.DateTimeField(_("start"), null=True, blank=True)
    ends_at = models.DateTimeField(_("end"), null=True, blank=True)
    firm = models.BooleanField(_("firm"), default=False)
    pinned = models.BooleanField(_("pinned"), default=False)
    promised_at = models.DateTimeField(null=True, blank=True)  # the firm start, before any slip
    wait_reason = models.CharField(max_length=20, blank=True)  # a planner.Reason
    no_slot_reason = models.CharField(max_length=20, blank=True)  # a NoSlot
    waits_for = models.ForeignKey("self", models.SET_NULL, null=True, blank=True, related_name="+")
    told_start = models.DateTimeField(null=True, blank=True)  # the last start mailed to the team
    told_nodes = models.TextField(blank=True)
    told_at = models.DateTimeField(null=True, blank=True)

    # Set at the start. Before that, each plan may choose nodes of either backend: see
    # `backend_name`.
    backend = models.CharField(max_length=10, choices=Node.Backend, default=Node.Backend.DIRECT)
    floating = models.BooleanField(default=False)  # its holdings move to the GPUs that its jobs use
    # `gpus` as it was at the start. Null unless it has given some back, which lowers `gpus`.
    original_gpus = models.PositiveIntegerField(null=True, blank=True, editable=False)

    # What the portal has ordered. `state` changes only after a reading shows the effect.
    pause_wanted = models.BooleanField(default=False)
    # When a pause, resume or stop was ordered, until a reading shows its effect.
    ordered_at = models.DateTimeField(null=True, blank=True)
    # The Unix accounts that had a process paused or stopped.
    ordered_accounts = models.JSONField(default=list, blank=True)
    stopped_at = models.DateTimeField(null=True, blank=True)  # when its time stopped counting
    ended_at = models.DateTimeField(_("ended"), null=True, blank=True, db_index=True)

    ran_a_process = models.BooleanField(default=False)
    empty_since = models.DateTimeField(null=True, blank=True)  # no process has been seen since then
    exempt_until = models.DateTimeField(_("exempt until"), null=True, blank=True)
    # Exempt until its end, even if the end changes.
    exempt_throughout = models.BooleanField(default=False)
    # The idle rule starts a new stretch here.
    judged_from = models.DateTimeField(null=True, blank=True)
    # When the team was last reminded of the end.
    reminded_at = models.DateTimeField(null=True, blank=True)
    # Keys of the mails that are sent only once.
    notices = models.JSONField(default=list, blank=True)

    objects = AllocationQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        verbose_name = _("allocation")
        verbose_name_plural = _("allocations")
        indexes = [models.Index(fields=["ends_at"], name="allocation_by_end")]
        constraints = [
            models.CheckConstraint(
                condition=Q(gpus__gte=1, duration__gt=timedelta(0)),
                name="allocation_asks_something",
            ),
            models.CheckConstraint(
                condition=~Q(state__in=HOLDING) | Q(starts_at__isnull=False, ends_at__isnull=False),
                name="holder_has_a_slot",
            ),
            models.CheckConstraint(
                condition=~Q(state="ended") | (Q(ended_at__isnull=False) & ~Q(end_reason="")),
                name="end_has_a_time_and_reason",
            ),
        ]

    def __str__(self) -> str:
        return f"{self.code} · {one_line(self.title)}"

    def get_absolute_url(self) -> str:
        return reverse("allocation", args=[self.pk])

    @property
    def code(self) -> str:
        return f"A-{self.pk}"

    @property
    def kind(self) -> Kind:
        return Kind.LOAN if self.is_loan else Kind.TRIAL if self.is_trial else Kind.APPROVED

    @property
    def serial(self) -> str:
        """An identifier that is never reused.

        The number is not enough: a restored portal reuses numbers.
        """
        return self.random_serial or f"{self.queued_at.astimezone(UTC):%Y%m%d%H%M%S%f}"

    @property
    def reservation_name(self) -> str:
        return f"portal-{self.pk}"

    @property
    def backend_name(self) -> str:
        """The `backend` field, or while it waits, the backend of its planned nodes."""
        if not self.is_waiting:
            return self.backend
        direct = Node.Backend.DIRECT.value
        return next((node.backend for node in self.nodes if node.backend != direct), direct)

    @property
    def on_slurm(self) -> bool:
        return self.backend_name == Node.Backend.SLURM

    @property
    def is_waiting(self) -> bool:
        return self.state in WAITING

    @property
    def is_running(self) -> bool:
        return self.state in RUNNING

    @property
    def is_holding(self) -> bool:
        return self.state in HOLDING

    @property
    def held_until(self) -> datetime | None:
        """When it was ordered to stop, or else its planned end. A pause does not change this."""
        return self.stopped_at or self.ends_at

    @property
    def is_exempt(self) -> bool:
        until = self.exempt_until
        return self.exempt_throughout or (until is not None and until > timezone.now())

    @property
    def tier(self) -> tuple[int, int]:
        return tier_of(int(self.priority[1]), self.flexibility)

    @property
    def turn_order(self) -> tuple[tuple[int, int], int, datetime, int]:
        """A sort key. Those with no place yet come last in their tier, in order of submission."""
        return self.tier, self.place or FOREVER, self.submitted_at, self.pk

    @property
    def keeps_rank(self) -> bool:
        """Whether it is the rest of an interrupted allocation, and not a new submission."""
        return self.requeued_from_id is not None and self.submitted_at < self.queued_at

    @property
    def approved_at(self) -> datetime:
        """When it was queued. The rest of an interrupted allocation needs no new approval."""
        earlier = self.requeued_from if self.keeps_rank else None
        return earlier.approved_at if earlier else self.queued_at

    @property
    def misses_deadline(self) -> bool:
        return bool(self.deadline and self.ends_at and self.ends_at > self.deadline)

    @property
    def remaining(self) -> timedelta:
        left = self.duration
        if self.starts_at and not self.is_waiting:
            left -= (self.stopped_at or timezone.now()) - self.starts_at
        return timedelta(seconds=max(int(left.total_seconds()), 0))

    @property
    def room_held_until(self) -> datetime | None:
        """After an outage, the time until which its hardware is kept for a re-queue."""
        if self.is_loan:
            return None
        return room_held_until(
            self.end_reason, self.is_trial, self.stopped_at, self.ends_at, timezone.now()
        )

    @property
    def is_enforced(self) -> bool:
        """Whether a stop signals any of its processes."""
        return any(node.enforced for node in self.nodes)

    @property
    def parts(self) -> list["Placement"]:
        """Its placements. An unsaved allocation has none.

        For thousands of rows, a prefetch to `listed_parts` is much faster than a plain one.
        """
        if hasattr(self, "listed_parts"):
            return list(self.listed_parts)
        return list(self.placements.all()) if self.pk else []

    @property
    def nodes(self) -> list[Node]:
        return [placement.node for placement in self.parts]

    @property
    def node_names(self) -> str:
        return " + ".join(sorted(node.name for node in self.nodes))

    def bound_gpus(self) -> models.QuerySet[Gpu]:
        """The GPUs that it holds, or held at its end. Those that it gave back are left out."""
        gpus = Gpu.objects.filter(holdings__allocation=self, holdings__given_back_at=None)
        return gpus.select_related("node")

    @property
    def gpus_at_start(self) -> int:
        return self.original_gpus or self.gpus

    def given_back_times(self) -> list[datetime]:
        """`Holding.given_back_at` for each GPU that it gave back. Usually this needs no query."""
        if self.original_gpus is None:
            return []
        return [each.given_back_at for each in self.holdings.all() if each.given_back_at]

    def unix_names(self) -> set[str]:
        """The team's Unix accounts: the requester's, and those of the project's current members.

        An account whose process was paused or stopped stays in the set even if its owner leaves the
        project, so that the order can be completed.
        """
        if self.is_loan:  # it belongs to its borrower alone
            return {self.requester.unix_name, *self.ordered_accounts} - {""}
        members = self.project.members().values_list("unix_name", flat=True)
        return {self.requester.unix_name, *members, *self.ordered_accounts} - {""}

    def contacts(self) -> list[Person]:
        return self.project.contacts_for(self.requester)

    def may_be_managed_by(self, person: Person) -> bool:
        if person.is_sysadmin or (self.project.is_led_by(person) and not person.has_limited_token):
            return True
        return person == self.requester and self.project.has_member(person)

    @property
    def shortened_notice(self) -> str:
        """It is in `notices` if the present end was set by shortening the allocation."""
        return f"shortened:{int(self.duration.total_seconds())}"

    def first_notice(self, notice: str) -> bool:
        """Record `notice`, and return True if it is new. Call it under the plan's lock."""
        if notice in self.notices:
            return False
        self.notices.append(notice)
        self.save(update_fields=["notices"])
        return True


class Placement(models.Model):
    """The part of one node that an allocation uses. It shrinks when GPUs are given back."""

    allocation = models.ForeignKey(Allocation, models.CASCADE, related_name="placements")
    node = models.ForeignKey(Node, models.PROTECT, related_name="placements")
    gpus = models.PositiveIntegerField()
    cpus = models.PositiveIntegerField()
    ram_gb = models.PositiveIntegerField()
    storage_gb = models.PositiveIntegerField()

    class Meta:
        ordering = ["node_id"]
        constraints = [
            models.UniqueConstraint(fields=["allocation", "node"], name="one_placement_per_node")
        ]

    def __str__(self) -> str:
        return f"{self.node} × {self.gpus}"

    @property
    def share(self) -> Share:
        return Share(self.gpus, self.cpus, self.ram_gb, self.storage_gb)


class HoldingQuerySet(models.QuerySet["Holding"]):
    def live(self) -> Self:
        """The holdings whose GPU has not been released."""
        return self.filter(released_at=None)

    def kept(self) -> Self:
        """All but those that their allocation gave back while it went on running."""
        return self.filter(given_back_at=None)


class Holding(models.Model):
    """A GPU bound to an allocation, from its start until its end, or until it is given back."""

    allocation = models.ForeignKey(Allocation, models.CASCADE, related_name="holdings")
    gpu = models.ForeignKey(Gpu, models.PROTECT, related_name="holdings")
    released_at = models.DateTimeField(null=True, db_index=True)
    # Set if the allocation went on without this GPU: the start of the minute in which that
    # happened. Only earlier time is charged, and only earlier readings are the allocation's.
    given_back_at = models.DateTimeField(null=True)
    # After the release, the team's new processes on this GPU are stopped until these times: see
    # `engine.restarts`.
    stops_team_until = models.DateTimeField(null=True)
    stops_marked_until = models.DateTimeField(null=True)

    objects = HoldingQuerySet.as_manager()

    class Meta:
        indexes = [
            # These two find a GPU's recent holdings without reading all its past ones.
            models.Index(fields=["gpu", "released_at"], name="holding_by_release"),
            models.Index(fields=["gpu", "stops_marked_until"], name="holding_by_watch"),
            # Partial, or SQLite would use it to find the kept holdings, which are nearly all.
            models.Index(
                fields=["given_back_at"],
                condition=Q(given_back_at__isnull=False),
                name="holding_given_back",
            ),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["gpu"], condition=Q(released_at=None), name="one_live_holder_per_gpu"
            )
        ]

    def __str__(self) -> str:
        return f"{self.gpu} · {self.allocation}"


class WaitQuerySet(models.QuerySet["Wait"]):
    def in_force(self, now: datetime) -> Self:
        return self.filter(until__gt=now, lifted_at=None)


class Wait(models.Model):
    """After a termination, the requester gets no new slot until this wait ends or is lifted."""

    allocation = models.OneToOneField(Allocation, models.CASCADE, related_name="wait")
    person = models.ForeignKey(Person, models.CASCADE, related_name="waits")
    until = models.DateTimeField(db_index=True)
    lifted_at = models.DateTimeField(null=True)
    idle_since = models.DateTimeField(null=True)  # when the idle stretch began, if that is known

    objects = WaitQuerySet.as_manager()

    def __str__(self) -> str:
        return f"{self.person} · {self.until}"

    def spares(self, other: Allocation) -> bool:
        """Work of higher priority that was approved before the stretch is no reassignment."""
        if self.idle_since is None or other.priority >= self.allocation.priority:
            return False
        return other.approved_at < self.idle_since
