"""Runs the planner, stores the plan, and notifies the teams. Call these under the plan's lock."""

import logging
from datetime import datetime

from django.db import transaction

from core_app.engine import outbox
from core_app.models import Policy
from scheduler_app.models import Allocation, Extension, Placement, State
from scheduler_app.planner import Claim, Share, Slot, loses_its_pin, plan
from scheduler_app.queries.loans.capacity import Capacity, live_loans
from scheduler_app.queries.snapshot import Snapshot, from_timestamp, take_snapshot, to_timestamp
from scheduler_app.queries.wait_reasons import (
    RECALLING,
    UNAVAILABLE,
    get_no_slot_reason,
    wait_reason,
)
from scheduler_app.rules.turn_delays import delayed_by_turns
from scheduler_app.rules.turns import Planned, firm_by_age

from .lifecycle import start_if_free
from .loans import recalls
from .loans.renewals import renew_or_end_loans
from .loans.starts import start_waiting_loans

logger = logging.getLogger(__name__)

SLOT_FIELDS = [
    "state",
    "starts_at",
    "ends_at",
    "firm",
    "pinned",
    "earliest_start",
    "promised_at",
    "wait_reason",
    "no_slot_reason",
    "waits_for_id",
]


def replan(policy: Policy, now: datetime) -> None:
    """Plan again, start what is due and has free GPUs, mail the changes, and lend what is left."""
    snapshot = store_plan(policy, now)
    capacity = Capacity(snapshot, live_loans(), policy, now)
    if not policy.restored_from:
        for allocation, shares in recalls.moves_away_from_loans(capacity):
            _save_placements(allocation, shares)
            snapshot.placed[allocation.pk] = shares
        recalls.recall_loans(capacity, now)
    due = [each for each in snapshot.waiting.values() if each.starts_at and each.starts_at <= now]
    for allocation in sorted(due, key=lambda each: (each.promised_at or now, each.pk)):
        try:
            with transaction.atomic():
                if recalls.waits_for_loans(allocation, capacity):
                    allocation.wait_reason = RECALLING
                    allocation.save(update_fields=["wait_reason"])
                else:
                    start_if_free(allocation, policy, now)
        except Exception:  # one failure must not block the other allocations
            logger.exception("%s could not be started", allocation.code)
            allocation.refresh_from_db()
    for allocation in snapshot.waiting.values():
        if allocation.is_waiting and allocation.firm:
            _notify_of_slot(allocation, snapshot.names(snapshot.placed[allocation.pk]), policy, now)
    if capacity.loans and not policy.restored_from:
        renew_or_end_loans(capacity, start_waiting_loans(capacity, now), now)


def store_plan(policy: Policy, now: datetime) -> Snapshot:
    snapshot = take_snapshot(policy, now)
    claims = snapshot.claims()
    slots = plan(snapshot.cluster, claims)
    contested = _pending_extension_starts()
    aged = _firm_by_age(snapshot, slots, policy, now)
    delayed = delayed_by_turns(snapshot.cluster, claims, slots) if policy.fair_turns else ()
    for claim in claims:
        allocation, slot = snapshot.waiting[claim.id], slots.get(claim.id)
        before = [getattr(allocation, name) for name in SLOT_FIELDS]
        if slot and _turns_firm(slot, claim.id in aged, contested, policy, now):
            allocation.firm = True
        _set_slot(allocation, claim, slot, claim.id in delayed, snapshot, policy, now)
        if before != [getattr(allocation, name) for name in SLOT_FIELDS]:
            allocation.save(update_fields=SLOT_FIELDS)
        shares = slot.shares if slot else {}
        if shares != snapshot.placed[claim.id]:
            _save_placements(allocation, shares)
            snapshot.placed[claim.id] = shares
    return snapshot


def book(allocation: Allocation, slot: Slot) -> None:
    """Give the allocation this slot as a firm one. The caller has checked that it is free."""
    allocation.firm = True
    allocation.starts_at = allocation.promised_at = from_timestamp(slot.start)
    allocation.ends_at = from_timestamp(slot.end)
    allocation.save()
    _save_placements(allocation, slot.shares)


def _pending_extension_starts() -> dict[int, int]:
    """For each node, the time from which a pending extension would use it."""
    contested: dict[int, int] = {}
    pending = Placement.objects.filter(allocation__extensions__state=Extension.State.PENDING)
    for node, end in pending.order_by().values_list("node", "allocation__ends_at"):
        assert end
        contested[node] = min(to_timestamp(end), contested.get(node, to_timestamp(end)))
    return contested


def _firm_by_age(
    snapshot: Snapshot, slots: dict[int, Slot], policy: Policy, now: datetime
) -> set[int]:
    """With fair turns, only each project's next, or a week-old flood would all turn firm."""
    waiting = [allocation for pk, allocation in snapshot.waiting.items() if pk in slots]
    if not policy.fair_turns:
        return {each.pk for each in waiting if now - each.queued_at >= policy.firm_after}
    planned = (
        Planned(slots[each.pk].start, each.pk, each.project_id, each.queued_at.timestamp())
        for each in waiting
    )
    return firm_by_age(planned, policy.firm_after.total_seconds(), now.timestamp())


def _turns_firm(
    slot: Slot, by_age: bool, contested: dict[int, int], policy: Policy, now: datetime
) -> bool:
    if any(node in contested and slot.start >= contested[node] for node in slot.shares):
        return False
    return by_age or from_timestamp(slot.start) - now <= policy.firm_within


def _set_slot(
    allocation: Allocation,
    claim: Claim,
    slot: Slot | None,
    by_turns: bool,
    snapshot: Snapshot,
    policy: Policy,
    now: datetime,
) -> None:
    allocation.state = State.QUEUED
    allocation.no_slot_reason = "" if slot else get_no_slot_reason(claim, snapshot)
    if slot is None:
        allocation.starts_at = allocation.ends_at = allocation.waits_for_id = None
        allocation.wait_reason = UNAVAILABLE
        return
    allocation.starts_at, allocation.ends_at = from_timestamp(slot.start), from_timestamp(slot.end)
    allocation.wait_reason = wait_reason(allocation, slot, snapshot, by_turns)
    allocation.waits_for_id = slot.behind
    if loses_its_pin(claim, slot):
        allocation.pinned, allocation.earliest_start = False, allocation.promised_at
    if allocation.firm:
        allocation.promised_at = from_timestamp(slot.promised)
        if allocation.promised_at <= now and allocation.starts_at - now <= policy.occupied_after:
            allocation.state = State.STARTING


def _save_placements(allocation: Allocation, shares: dict[int, Share]) -> None:
    allocation.placements.all().delete()
    Placement.objects.bulk_create(
        Placement(
            allocation=allocation,
            node_id=node,
            gpus=share.gpus,
            cpus=share.cpus,
            ram_gb=share.ram_gb,
            storage_gb=share.storage_gb,
        )
        for node, share in shares.items()
    )
    allocation.refresh_from_db(fields=["placements"])


def _notify_of_slot(allocation: Allocation, nodes: str, policy: Policy, now: datetime) -> None:
    start, told = allocation.starts_at, allocation.told_start
    if allocation.told_at is None:
        if start is None:
            return
        kind = "slot_firm"
    else:
        moved = start != told and not (start and told and abs(start - told) < policy.tell_move_of)
        # A change of node counts too: the team may be waiting on the node named in the last mail.
        moved |= nodes != allocation.told_nodes
        lost_or_regained = (start is None) != (told is None)
        too_soon = now - allocation.told_at < policy.tell_move_every and not lost_or_regained
        if not moved or too_soon:
            return
        kind = "slot_moved"
    link = allocation.get_absolute_url()
    outbox.send(kind, allocation.contacts(), link, allocation=allocation, was=told)
    mark_slot_notified(allocation, now)


def mark_slot_notified(allocation: Allocation, now: datetime) -> None:
    allocation.told_start, allocation.told_at = allocation.starts_at, now
    allocation.told_nodes = allocation.node_names
    allocation.save(update_fields=["told_start", "told_nodes", "told_at"])
