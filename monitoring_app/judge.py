"""Feeds each allocation's minutes to the idle rule, in order, and carries out what it says."""

from dataclasses import astuple
from datetime import datetime

from django.db.models import Q
from django.utils import timezone

from cluster_portal.core.acts import sweep_rows
from cluster_portal.core.models import Policy
from scheduler_app.models import Allocation, State

from . import alerts, warnings
from .idle_rule import Event, Minute, Rule, step
from .models import IdleWarning, Watch
from .readings import known_minutes
from .restraints import standing_restraint

Outcome = IdleWarning.Outcome


def sweep() -> None:
    this_minute = Policy.current().floor_minute(timezone.now())
    up_to_date = Q(watch__checked_at__gte=this_minute, watch__cursor__gte=this_minute)
    warned = Q(pk__in=IdleWarning.objects.open().values("allocation"))
    due = Allocation.objects.filter((Q(state=State.ACTIVE) & ~up_to_date) | warned)
    sweep_rows(due.values_list("pk", flat=True), judge)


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


def judge(pk: int, policy: Policy, now: datetime) -> None:
    allocation = Allocation.objects.for_lists().get(pk=pk)
    if allocation.state != State.ACTIVE:
        warnings.close(allocation, Outcome.ENDED, now)
        return
    watch = _watch(allocation, policy, now)
    if allocation.is_exempt or allocation.ordered_at:  # or a pause or resume is on its way
        watch.stretch, watch.cursor = None, max(watch.cursor, policy.ceil_minute(now))
        warnings.close(allocation, Outcome.EXEMPTED, now)
    else:
        _judge_new_minutes(allocation, watch, policy, now)
    alerts.report_blindness(allocation, watch, policy, now)
    alerts.report_unsent_warning(allocation, policy, now)
    watch.checked_at = now
    watch.save()


def _watch(allocation: Allocation, policy: Policy, now: datetime) -> Watch:
    """Its state, begun afresh if it is no longer being judged under the same terms."""
    assert allocation.judged_from
    regime = repr(
        (
            policy.idle_action,
            policy.minute_seconds,
            astuple(rule_of(policy)),
            str(standing_restraint(allocation, policy)),
            [str(node.enforced_since) for node in allocation.nodes],
        )
    )
    watch = Watch.objects.filter(allocation=allocation).first()
    if watch and (watch.regime, watch.judged_from) == (regime, allocation.judged_from):
        return watch
    begins = allocation.judged_from
    if watch and watch.regime != regime:
        begins = max(begins, now)
    warnings.close(allocation, Outcome.EXEMPTED if allocation.is_exempt else Outcome.RESTARTED, now)
    return Watch(
        allocation=allocation,
        cursor=policy.ceil_minute(begins),
        judged_from=allocation.judged_from,
        regime=regime,
        blind=bool(watch and watch.blind),
    )


def _judge_new_minutes(allocation: Allocation, watch: Watch, policy: Policy, now: datetime) -> None:
    """Up to the last minute that every one of its nodes has reported."""
    reported = min(node.reported_until or watch.cursor for node in allocation.nodes)
    horizon = policy.floor_minute(min(reported, now))
    if watch.cursor >= horizon:
        return
    values = known_minutes(allocation, watch.cursor, horizon)
    rule, stretch = rule_of(policy), watch.stretch
    warning = allocation.warnings.open().first()
    accepted_at = warning.accepted_at if warning else None
    while watch.cursor < horizon:
        start, watch.cursor = watch.cursor, watch.cursor + policy.minute
        minute = Minute(
            values.get(start),
            # Only the newest: what an older minute calls for, a later one may have overtaken.
            fresh=watch.cursor == horizon and now - start <= policy.fresh_for,
            after_acceptance=accepted_at is not None and start >= accepted_at,
        )
        stretch, event = step(stretch, minute, rule)
        if event == Event.WARN and stretch:
            warnings.issue(allocation, stretch, policy, now)
        elif event == Event.REMIND and stretch:
            warnings.remind(allocation, stretch, policy, now)
        elif event == Event.ACT:
            warnings.act(allocation, policy, now)
        elif event in (Event.CORRECTED, Event.LAPSED):
            warnings.close(allocation, Outcome(event), now)
            accepted_at = None
    watch.stretch = stretch
