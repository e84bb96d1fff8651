"""Passes each allocation's minutes to `idle_rule.step`, in order, and carries out the result."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from datetime import datetime

from django.db.models import Exists, OuterRef, Prefetch, Q
from django.utils import timezone

from core_app.engine.lock import sweep_batches
from core_app.models import Policy
from core_app.models.policy import EPOCH
from core_app.utils import raw_sql
from monitoring_app.models import IdleWarning, Watch
from monitoring_app.queries.enforcement_blockers import enforcement_blocker
from monitoring_app.queries.readings import known_minutes_of, missing_readings
from monitoring_app.rules.idle_rule import Event, Minute, Rule, step
from scheduler_app.models import Allocation, Holding, Loan, Node, Placement, State

from . import alerts, warnings

Outcome = IdleWarning.Outcome

BATCH_SIZE = 250  # allocations in one transaction under the plan's lock
WATCH_FIELDS = ["cursor", "state", "judged_from", "regime", "checked_at", "blind"]


def sweep() -> None:
    unreported = Placement.objects.filter(allocation=OuterRef("pk")).exclude(
        node__reported_until__gt=OuterRef("watch__cursor")
    )
    checked = Q(watch__checked_at__gt=timezone.now() - Policy.current().minute)
    due = Allocation.objects.filter(~(checked & Exists(unreported)), state=State.ACTIVE)
    warned = IdleWarning.objects.open().values_list("allocation", flat=True)
    sweep_batches(sorted({*due.values_list("pk", flat=True), *warned}), apply_idle_rule, BATCH_SIZE)


def rule_of(policy: Policy) -> Rule:
    return Rule(
        threshold=policy.idle_threshold,
        warn_after=policy.warn_after,
        remind_after=policy.remind_after,
        act_after=policy.act_after,
        correction_window=policy.correction_window,
        idle_now_window=policy.idle_now_window,
        lapse_after=policy.lapse_after,
    )


def apply_idle_rule(ids: Sequence[int], policy: Policy, now: datetime) -> None:
    allocations = _load(ids)
    last_checked = {
        each.pk: each.watch.checked_at for each in allocations if hasattr(each, "watch")
    }
    in_force = IdleWarning.objects.open().filter(allocation__in=ids).prefetch_related("mails")
    warned = {warning.allocation_id: warning for warning in in_force}
    faulty = Holding.objects.live().filter(allocation__in=ids, gpu__faulty_since__isnull=False)
    on_faulty_gpus = set(faulty.values_list("allocation", flat=True))
    rule, watches = rule_of(policy), []
    terms = (policy.idle_action, policy.minute_seconds, astuple(rule))
    # Nearly all allocations need the same minutes, so each group's readings are one query.
    by_span = defaultdict(list)
    for allocation in allocations:
        outcome: Outcome | None = Outcome.ENDED
        if allocation.state == State.ACTIVE:
            is_faulty = allocation.pk in on_faulty_gpus
            watch, outcome = _current_watch(allocation, terms, is_faulty, policy, now)
            watches.append(watch)
            reported = min(node.reported_until or watch.cursor for node in allocation.nodes)
            if watch.cursor < (horizon := policy.floor_minute(min(reported, now))):
                by_span[watch.cursor, horizon].append(watch)
        if outcome and warned.pop(allocation.pk, None):
            warnings.close_warning(allocation, outcome, now)
    for (cursor, horizon), group in by_span.items():
        values = known_minutes_of([watch.allocation for watch in group], cursor, horizon)
        for watch in group:
            warning = warned.get(watch.pk)
            accepted_at = warning.accepted_at if warning else None
            _apply_to_minutes(watch, values[watch.pk], horizon, accepted_at, policy, now)
            if warning:
                warnings.warn_newcomers(warning, watch, policy, now)
    alerts.alert_missing_readings(_may_be_blind(watches, last_checked, policy, now), policy, now)
    for warning in warned.values():
        alerts.alert_unsent_warning(warning, policy, now)
    raw_sql.insert_new([watch for watch in watches if watch.pk not in last_checked])
    raw_sql.update([watch for watch in watches if watch.pk in last_checked], WATCH_FIELDS)
    _mark_idle_loans([watch for watch in watches if watch.allocation.is_loan])


def _mark_idle_loans(watches: list[Watch]) -> None:
    """An idle loan is the first to be recalled."""
    for idle in (True, False):
        ids = [watch.pk for watch in watches if bool(watch.stretch) == idle]
        Loan.objects.filter(pk__in=ids).exclude(idle=idle).update(idle=idle)


def _may_be_blind(
    watches: list[Watch], last_checked: Mapping[int, datetime], policy: Policy, now: datetime
) -> list[Watch]:
    """Leave out those with no new unknown minute, so as not to count an hour of their readings."""
    end = policy.floor_minute(now) - policy.minute
    recent = [watch for watch in watches if last_checked.get(watch.pk, EPOCH) >= end]
    start = end - policy.minute  # their last check went at least this far
    missing = missing_readings([watch.allocation for watch in recent], start, end, policy.minute)
    return [watch for watch in watches if watch.blind or missing.get(watch.pk, 1)]


def _load(ids: Sequence[int]) -> list[Allocation]:
    """The allocations with their nodes. Each node is loaded once, however many share it."""
    rows = Allocation.objects.filter(pk__in=ids).select_related("requester", "watch")
    allocations = list(rows.prefetch_related(Prefetch("placements", to_attr="listed_parts")))
    placements = [each for allocation in allocations for each in allocation.parts]
    nodes = Node.objects.in_bulk({placement.node_id for placement in placements})
    for placement in placements:
        placement.node = nodes[placement.node_id]
    return allocations


def _current_watch(
    allocation: Allocation,
    terms: tuple[object, ...],
    is_faulty: bool,
    policy: Policy,
    now: datetime,
) -> tuple[Watch, Outcome | None]:
    """The rule's state for an allocation, and the outcome for its warning if the count restarts.

    The count restarts after an exemption or a resume, and after any change to the action, the
    rule's numbers, a node's enforcement or the enforcement blocker. So a warning that announced no
    action never leads to one. Nothing counts while one of its GPUs is faulty.
    """
    assert allocation.judged_from
    enforced = [str(node.enforced_since) for node in allocation.nodes]
    regime = repr((*terms, str(enforcement_blocker(allocation, policy)), enforced))
    if is_faulty:
        regime = Outcome.FAULTY_GPU.value
    watch: Watch | None = getattr(allocation, "watch", None)
    outcome = None
    if not watch or (watch.regime, watch.judged_from) != (regime, allocation.judged_from):
        begins = allocation.judged_from
        if watch and watch.regime != regime:
            begins = max(begins, now)
        outcome = Outcome.EXEMPTED if allocation.is_exempt else Outcome.RESTARTED
        watch = Watch(
            allocation=allocation,
            cursor=policy.ceil_minute(begins),
            judged_from=allocation.judged_from,
            regime=regime,
            blind=bool(watch and watch.blind),
        )
    # A pending order restarts it too.
    if allocation.is_exempt or allocation.ordered_at or is_faulty:
        watch.stretch, watch.cursor = None, max(watch.cursor, policy.ceil_minute(now))
        outcome = Outcome.FAULTY_GPU if is_faulty else outcome or Outcome.EXEMPTED
    watch.checked_at = now
    return watch, outcome


def _apply_to_minutes(
    watch: Watch,
    values: Mapping[datetime, float],
    horizon: datetime,
    accepted_at: datetime | None,
    policy: Policy,
    now: datetime,
) -> None:
    """Apply the rule up to `horizon`, the end of the last minute that all its nodes reported."""
    allocation, rule, stretch = watch.allocation, rule_of(policy), watch.stretch
    while watch.cursor < horizon:
        start, watch.cursor = watch.cursor, watch.cursor + policy.minute
        minute = Minute(
            values.get(start),
            # Only the latest minute is fresh, because a later one could show that work has resumed.
            fresh=watch.cursor == horizon and now - start <= policy.fresh_for,
            after_acceptance=accepted_at is not None and start >= accepted_at,
        )
        stretch, event = step(stretch, minute, rule)
        if event == Event.WARN and stretch:
            warnings.issue_warning(allocation, stretch, policy, now)
        elif event == Event.REMIND and stretch:
            warnings.send_reminder(allocation, stretch, policy, now)
        elif event == Event.ACT and stretch:
            began = watch.cursor - (stretch.known + stretch.unknown) * policy.minute
            warnings.enforce_warning(allocation, policy, now, began)
        elif event in (Event.CORRECTED, Event.LAPSED):
            warnings.close_warning(allocation, Outcome(event), now)
            accepted_at = None
    watch.stretch = stretch
