"""Previews and applies the decisions that move other people's slots.

A preview runs the real service and rolls it back, so it cannot differ from the confirmed result.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from django.utils import timezone
from django.utils.translation import gettext as _

from core_app.engine.decision_log import log_decision
from core_app.errors import NeedsConfirmation
from core_app.models import Act, Person, Policy
from core_app.preconditions import require_reason
from core_app.rules.working_hours import ANY_TIME
from core_app.utils.formats import format_duration, format_timestamp
from scheduler_app.models import Allocation, Node
from scheduler_app.planner import Plan
from scheduler_app.queries.snapshot import NO_NODES, from_timestamp, take_snapshot, to_timestamp

from .lifecycle import notify_team
from .planning import book, mark_slot_notified, replan, store_plan

# Previews are compared in steps of this size, because a late start slips a little at each sweep.
PREVIEW_STEP = timedelta(minutes=5)


@dataclass(frozen=True)
class Effect:
    """What a decision does to one allocation."""

    allocation: Allocation
    was: datetime | None
    becomes: datetime | None  # None if it is left without a slot
    firm: bool = True
    cut_short: bool = False  # if true, `was` and `becomes` are its end, not its start
    nodes: str = ""  # the subject's new nodes, which cannot be queried after the rollback

    @property
    def by(self) -> timedelta | None:
        return abs(self.becomes - self.was) if self.was and self.becomes else None

    @property
    def is_serious(self) -> bool:
        """Whether a firm slot is delayed, or the allocation is left without a slot."""
        return self.firm or self.becomes is None


class Unconfirmed(NeedsConfirmation):
    """The preview of a decision that moves slots."""

    template = "parts/effects.html"

    def __init__(self, effects: list[Effect], stale: bool, subject: Effect | None = None) -> None:
        self.effects, self.subject = effects, subject
        super().__init__(
            _("The plan has changed since the preview. Check the effects again.")
            if stale
            else _("Check who is affected, then confirm."),
            fingerprint(effects, subject),
            stale,
        )

    @property
    def consequences(self) -> dict[str, object]:
        return {"effects": self.effects, **({"subject": self.subject} if self.subject else {})}


def fingerprint(effects: list[Effect], subject: Effect | None = None) -> str:
    facts: list[object] = [
        *sorted((e.allocation.pk, e.firm, e.cut_short, _extent(e)) for e in effects)
    ]
    if subject and subject.becomes:
        at_once = subject.becomes <= timezone.now()
        facts += [
            subject.nodes,
            0 if at_once else to_timestamp(subject.becomes) // PREVIEW_STEP.seconds,
        ]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def _extent(effect: Effect) -> tuple[int, ...]:
    """The size of the effect, in values that do not change while someone reads the preview."""
    if effect.cut_short and effect.was and effect.becomes:
        at_once = effect.becomes <= timezone.now()
        return to_timestamp(effect.was), 0 if at_once else to_timestamp(effect.becomes)
    return (-1 if effect.by is None else effect.by // PREVIEW_STEP,)


@dataclass
class Change:
    """The service fills this in, inside `requiring_confirmation` or `displacing_others`."""

    subject: Allocation | None = None  # what the decision is about
    effects: list[Effect] = field(default_factory=list)
    on_subject: Effect | None = None  # where the subject goes, if it is not delayed


@contextmanager
def requiring_confirmation(
    policy: Policy, now: datetime, confirmed: str, *, always: bool = False, tentative: bool = False
) -> Iterator[Change]:
    """Raise `Unconfirmed` if the block delays a firm slot, unless `confirmed` matches the effects.

    Leaving an allocation without a slot also needs confirmation. With `tentative`, so does delaying
    a tentative slot. With `always`, confirmation is needed even if nothing is delayed.
    """
    with tracking_delays(policy, now) as change:
        yield change
    needed = always or any(effect.is_serious or tentative for effect in change.effects)
    if (needed or confirmed) and confirmed != fingerprint(change.effects, change.on_subject):
        raise Unconfirmed(change.effects, stale=bool(confirmed), subject=change.on_subject)


@contextmanager
def tracking_delays(policy: Policy, now: datetime) -> Iterator[Change]:
    """Plan before and after the block, and note whose slots it delayed."""
    before = {pk: (a.starts_at, a.firm) for pk, a in store_plan(policy, now).waiting.items()}
    change = Change()
    yield change
    for pk, allocation in store_plan(policy, now).waiting.items():
        was, firm = before.get(pk, (None, False))
        if was and (allocation.starts_at is None or allocation.starts_at > was):
            change.effects.append(Effect(allocation, was, allocation.starts_at, firm))
        elif pk in before and allocation == change.subject:
            start, nodes = allocation.starts_at, allocation.node_names
            change.on_subject = Effect(allocation, was, start, allocation.firm, nodes=nodes)
    change.effects.sort(key=lambda effect: (effect.was or now, effect.allocation.pk))


@contextmanager
def displacing_others(
    actor: Person,
    reason: str,
    confirmed: str,
    policy: Policy,
    now: datetime,
    always: bool = False,
    reason_field: str = "reason",
) -> Iterator[Change]:
    """Like `requiring_confirmation`, but the subject goes first, and displaced teams are told."""
    with requiring_confirmation(policy, now, confirmed, always=always) as change:
        yield change
        displace_conflicting_slots(change.subject, policy, now)
    for effect in change.effects:
        if effect.allocation != change.subject and (effect.firm or always):
            require_reason(reason, reason_field)
            assert change.subject
            detail = (
                f"{change.subject.code}: {_old_and_new(effect)} (+{format_duration(effect.by)})"
            )
            log_decision(actor, Act.DISPLACED, effect.allocation, reason, detail)
            _notify_displaced("displaced", effect, now, actor=actor, reason=reason)
    replan(policy, now)


def displace_conflicting_slots(favoured: Allocation | None, policy: Policy, now: datetime) -> None:
    """Move the firm slots that no longer fit to other nodes.

    If none is free, they lose their time.
    """
    snapshot = take_snapshot(policy, now)
    first = favoured.pk if favoured else None
    firm = [claim for claim in snapshot.claims() if claim.firm and claim.start is not None]
    kept = Plan(snapshot.cluster)
    displaced_claims = []
    for claim in sorted(firm, key=lambda c: (c.id != first, not c.pinned, c.rank)):
        allocation = snapshot.waiting[claim.id]
        assert allocation.starts_at and allocation.ends_at and claim.start
        fixed = replace(
            claim,
            length=int((allocation.ends_at - allocation.starts_at).total_seconds()),
            not_before=claim.start,
            flexibility=ANY_TIME,
        )
        slot = kept.earliest(replace(fixed, only_on=claim.nodes))
        if slot and slot.start == claim.start:
            kept.add(replace(fixed, only_on=claim.nodes))
        else:
            displaced_claims.append((allocation, replace(fixed, nodes=NO_NODES)))
    for allocation, claim in displaced_claims:
        slot = kept.earliest(claim)
        if slot and slot.start == claim.not_before:
            kept.add(claim)
            book(allocation, slot)
            continue
        withdraw_promise(allocation, from_timestamp(claim.not_before))


def withdraw_promise(allocation: Allocation, start: datetime) -> None:
    """Drop the promised start.

    The next plan gives it the first gap between the other firm slots.
    """
    if allocation.pinned or not allocation.start_sooner:
        allocation.earliest_start = start
    allocation.pinned, allocation.promised_at = False, None
    allocation.save()


def notify_of_lost_hardware(
    actor: Person | None, effects: list[Effect], node: Node | str, reason: str, now: datetime
) -> None:
    """Log and mail each slot that was lost or delayed because hardware left the plan."""
    for effect in effects:
        if effect.is_serious and not effect.cut_short:
            detail = f"{node}: {_old_and_new(effect)}"
            log_decision(actor, Act.DISPLACED, effect.allocation, reason, detail)
            _notify_displaced("slot_lost", effect, now, node=node, reason=reason)


def _old_and_new(effect: Effect) -> str:
    return f"{format_timestamp(effect.was)} → {format_timestamp(effect.becomes)}"


def _notify_displaced(kind: str, effect: Effect, now: datetime, **context: object) -> None:
    notify_team(kind, effect.allocation, effect=effect, **context)
    if effect.allocation.firm:
        mark_slot_notified(
            effect.allocation, now
        )  # so that `replan` does not mail the same move again
