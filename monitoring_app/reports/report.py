"""Computes a report: a row of figures for each group, and their total.

The database sums the hours of usage, which are nearly all of the data. The period's placements
are read once, as plain values, and split at local midnights and at the limits of working hours.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import accumulate, pairwise
from typing import Any

from django.contrib.contenttypes.models import ContentType
from django.db.models import Case, Exists, F, OuterRef, Q, QuerySet, Sum, Value, When
from django.utils import timezone

from core_app.models import Act, Decision, Person, Policy
from core_app.utils.datetimes import midnight
from monitoring_app.models import IdleWarning, Usage
from scheduler_app.models import Allocation, EndReason
from scheduler_app.queries.gpu_hours import (
    PLACEMENT_HELD_UNTIL,
    given_back_between,
    placements_between,
)

from . import capacity
from .figures import Figures
from .scope import PERIODS, By, Scope

BY_ALLOCATION = "allocation"  # for the export with one row per allocation
COLUMNS: dict[str, str] = {
    By.PROJECT: "allocation__project__name",
    By.PERSON: "allocation__requester__username",
    By.NODE: "node__name",
    By.PRIORITY: "allocation__priority",
    BY_ALLOCATION: "allocation",
}


def has_log_entry(act: Act, allocation: str) -> Exists:
    """Whether the decision log has that entry for the allocation. `allocation` is a field path."""
    kind = ContentType.objects.get_for_model(Allocation)
    return Exists(
        Decision.objects.filter(subject_type=kind, subject_id=OuterRef(allocation), act=act)
    )


def wait_start() -> Case:
    """When a placement's allocation began to wait. Null if it was added while running."""
    entered = Q(allocation__promised_at=None, allocation__starts_at__lte=F("allocation__queued_at"))
    later = Q(allocation__earliest_start__gt=F("allocation__queued_at"))
    # A postponement sets the earliest start too, but the team did not choose that wait.
    chosen = later & ~has_log_entry(Act.POSTPONED, "allocation")
    return Case(
        When(entered, then=None),
        When(chosen, then="allocation__earliest_start"),
        default="allocation__queued_at",
    )


class OffHours:
    """How many of the seconds between two timestamps are nights, weekends or holidays."""

    def __init__(self, closed: Iterable[tuple[datetime, datetime]]) -> None:
        spans = [(0.0, 0.0), *((start.timestamp(), end.timestamp()) for start, end in closed)]
        self.starts = [start for start, _end in spans]
        self.lengths = [end - start for start, end in spans]
        self.before = [0.0, *accumulate(self.lengths)]

    def between(self, start: float, end: float) -> float:
        return self._until(end) - self._until(start)

    def _until(self, moment: float) -> float:
        last = bisect_right(self.starts, moment) - 1
        return self.before[last] + min(moment - self.starts[last], self.lengths[last])


class Report:
    """`rows` is keyed by a period's first day, a name, a username or an allocation's id."""

    def __init__(self, scope: Scope, policy: Policy, among: Q | None = None) -> None:
        self.scope, self.among = scope, among or Q()
        self.end = min(scope.end, timezone.now())
        self.in_periods = scope.by in PERIODS
        self.days = scope.periods() if self.in_periods else [scope.since]
        self.edges = [moment.timestamp() for moment in (*map(midnight, self.days), self.end)]
        self.total = Figures()
        self.groups: defaultdict[Any, Figures] = defaultdict(Figures)
        self.backdated: defaultdict[int, list[capacity.Span]] = defaultdict(list)  # by node
        self.held_unconfirmed = False  # which makes some of the capacity unknown
        if scope.start <= self.end:
            self._add_placements(policy)
            self._add_usage()
            self._add_usage_of_loans()
            self._add_warnings()
            self._add_capacity()
        for figures in (self.total, *self.groups.values()):
            figures.round_sums()
        self.rows = {key: self.groups[key] for key in self._keys()}

    def labelled_rows(self) -> list[tuple[Any, Figures]]:
        """The rows with labels to display: a username is shown with the full name."""
        labels = {}
        if self.scope.by == By.PERSON:
            named = Person.objects.filter(username__in=self.rows).exclude(name="")
            labels = {key: f"{name} ({key})" for key, name in named.values_list("username", "name")}
        return [(labels.get(key, key), figures) for key, figures in self.rows.items()]

    def _keys(self) -> list[Any]:
        if self.in_periods:
            return self.days
        if self.scope.by in (By.PROJECT, By.PERSON, By.NODE):
            return sorted(self.groups, key=lambda name: (-self.groups[name].held, name))
        return sorted(self.groups)

    def _period(self, moment: float) -> int:
        return bisect_right(self.edges, moment, hi=len(self.days)) - 1

    def _group(self, name: object, moment: float) -> Figures:
        return self.groups[self.days[self._period(moment)] if self.in_periods else name]

    def _pieces(self, start: float, end: float) -> Iterator[tuple[float, float]]:
        """The part of that time that the report covers, split at the end of each period."""
        start, end = max(start, self.edges[0]), min(end, self.edges[-1])
        while start < end:
            cut = min(end, self.edges[self._period(start) + 1])
            yield start, cut
            start = cut

    def _covered(self, rows: QuerySet, node: str = "node") -> QuerySet:
        return rows.filter(self.scope.covers(node), self.among).order_by()

    def _add_placements(self, policy: Policy) -> None:
        start, end = self.scope.start, self.scope.end
        off_hours = OffHours(policy.working_hours.closed_spans(start, self.end))
        placements = self._covered(placements_between(start, end)).values_list(
            F(COLUMNS.get(self.scope.by, "allocation")),
            *("allocation", "gpus", "allocation__end_reason"),
            *(wait_start(), "allocation__starts_at", PLACEMENT_HELD_UNTIL, "allocation__ends_at"),
            *("node", "allocation__queued_at", "allocation__is_loan"),
        )
        # A GPU that was given back counts as a placement of its own, which was released then.
        column = "gpu__node__name" if self.scope.by == By.NODE else COLUMNS.get(self.scope.by)
        given_back = self._covered(given_back_between(start, end), "gpu__node").values_list(
            F(column or "allocation"),
            *("allocation", Value(1), Value(EndReason.RELEASED.value)),
            *(wait_start(), "allocation__starts_at", "given_back_at", "allocation__ends_at"),
            *("gpu__node", "allocation__queued_at", "allocation__is_loan"),
        )
        for row in placements.union(given_back, all=True).iterator():
            name, pk, gpus, reason, queued, began, left, limit, node, entered, is_loan = row
            if began < entered and not is_loan:
                self.backdated[node].append((began, entered))
            for first, last in self._pieces(began.timestamp(), left.timestamp()):
                held, off = last - first, off_hours.between(first, last)
                for figures in (self._group(name, first), self.total):
                    figures.held += gpus * held / 3600
                    figures.off_hours += gpus * off / 3600
                    if is_loan:
                        figures.loan_held += gpus * held / 3600
            if is_loan:  # it never waited in the plan's queue, and had no approved time to return
                continue
            if queued and began >= start:
                for figures in (self._group(name, began.timestamp()), self.total):
                    figures.waits[pk] = max((began - queued).total_seconds(), 0) / 3600
            if left < end and reason in (EndReason.RELEASED, EndReason.UNDERUTILIZATION):
                spare = gpus * (limit - left).total_seconds() / 3600
                for figures in (self._group(name, left.timestamp()), self.total):
                    if reason == EndReason.RELEASED:
                        figures.released += spare
                    else:
                        figures.terminated += spare

    def _usage_by_group(self, *only: Q) -> QuerySet:
        hours = Usage.objects.filter(*only, hour__gte=self.scope.start, hour__lt=self.scope.end)
        return self._covered(hours).values_list(COLUMNS.get(self.scope.by, "hour"))

    def _add_usage(self) -> None:
        for key, measured, used, idle, energy in self._usage_by_group().annotate(
            Sum("measured"), Sum("used"), Sum("idle"), Sum("energy_wh")
        ):
            for figures in (self._group(key, self.in_periods and key.timestamp()), self.total):
                figures.measured += measured
                figures.used += used
                figures.idle += idle
                if energy is not None:
                    figures.energy_kwh = (figures.energy_kwh or 0) + energy / 1000

    def _add_usage_of_loans(self) -> None:
        """In a query of its own, so that the sums of all usage need no join."""
        if not self.total.loan_held:
            return
        sums = self._usage_by_group(Q(allocation__is_loan=True))
        for key, measured, used in sums.annotate(Sum("measured"), Sum("used")):
            for figures in (self._group(key, self.in_periods and key.timestamp()), self.total):
                figures.loan_measured += measured
                figures.loan_used += used

    def _add_warnings(self) -> None:
        node = "allocation__placements__node"
        column = f"{node}__name" if self.scope.by == By.NODE else COLUMNS.get(self.scope.by, "pk")
        issued = Q(issued_at__gte=self.scope.start, issued_at__lt=self.scope.end)
        warnings = self._covered(IdleWarning.objects.filter(issued), node)
        seen = set()  # a warning on several nodes counts for each node, and once in the total
        for name, pk, at in warnings.values_list(F(column), "pk", "issued_at"):
            self._group(name, at.timestamp()).warnings += 1
            seen.add(pk)
        self.total.warnings = len(seen)

    def _add_capacity(self) -> None:
        """Only if the rows include everyone's allocations, because a project has no capacity."""
        scope = self.scope
        whole = scope.person.is_staff and not (scope.project or scope.priority or scope.kind)
        if not whole or scope.by == BY_ALLOCATION:
            return
        nodes = capacity.histories(scope.node, self.backdated)
        cluster = capacity.combine_histories(nodes.values())
        self.held_unconfirmed = bool(cluster and cluster.has_gap(scope.start, self.end))
        self.total.capacity = capacity.capacity_hours(cluster, scope.start, self.end)
        if self.in_periods:
            spans = pairwise([*map(midnight, self.days), self.end])
            for day, (start, end) in zip(self.days, spans, strict=True):
                self.groups[day].capacity = capacity.capacity_hours(cluster, start, end)
        elif scope.by == By.NODE:
            for name, history in nodes.items():
                if hours := capacity.capacity_hours(history, scope.start, self.end):
                    self.groups[name].capacity = hours
