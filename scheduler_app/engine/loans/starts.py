"""Starts the loans that are waiting, or estimates when they will start."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from django.utils.translation import gettext as _
from django.utils.translation import override

from core_app.engine.decision_log import log_decision
from core_app.models import Act, Policy
from scheduler_app.backends.free_gpus import best_to_lend
from scheduler_app.engine import lifecycle
from scheduler_app.models import Allocation, Gpu, Placement
from scheduler_app.planner import Share, misfit, share
from scheduler_app.queries.loans.capacity import Capacity, live_loans
from scheduler_app.queries.loans.eligibility import lends_to, loan_refusal, recently_borrowed
from scheduler_app.queries.snapshot import from_timestamp, take_snapshot
from scheduler_app.queries.wait_reasons import LOAN_BUSY, UNAVAILABLE
from scheduler_app.rules.lending import Booking, first_room, free_until

# The borrower's own host is chosen over a node that is free for longer, if it offers this much.
ENOUGH_ON_OWN_HOST = 3600

# By node, the room kept for loans that wait. Loans that come after them are cut to fit.
Promised = defaultdict[int, list[Booking]]


class Offer(NamedTuple):
    node: int
    share: Share
    end: int


def start_waiting_loans(capacity: Capacity, now: datetime) -> Promised:
    promised: Promised = defaultdict(list)
    for loan in _in_order(capacity, now):
        shares = _shares_by_node(loan, capacity)
        with override(loan.requester.language):
            refusal = loan_refusal(loan, capacity.policy, now)
            if not (refusal or shares):
                refusal = _("No node that fits is open for loans any longer.")
        if refusal:
            log_decision(None, Act.CANCELLED, loan)
            lifecycle.cancel(loan, now)
            lifecycle.notify_borrower("loan_cancelled", loan, reason=refusal)
            continue
        bookings = {node: [*capacity.bookings(node), *promised[node]] for node in shares}
        empty = capacity.empty_gpus(shares)
        usable = {node: each for node, each in shares.items() if len(empty[node]) >= loan.gpus}
        if offer := _best_offer(loan, usable, bookings, capacity):
            _start(loan, offer, best_to_lend(empty[offer.node], loan.gpus), capacity, now)
        else:
            _keep_waiting(loan, shares, bookings, capacity, promised)
    return promised


def start_on(loan: Allocation, gpus: list[Gpu], policy: Policy, now: datetime) -> bool:
    """Start it on the GPUs that its borrower is already using, if the plan leaves room."""
    snapshot = take_snapshot(policy, now, as_free={gpu.pk for gpu in gpus})
    capacity = Capacity(snapshot, live_loans(), policy, now)
    shares = _shares_by_node(loan, capacity)
    bookings = {node: capacity.bookings(node) for node in shares}
    if offer := _best_offer(loan, shares, bookings, capacity):
        _start(loan, offer, gpus, capacity, now)
    return offer is not None


def _in_order(capacity: Capacity, now: datetime) -> Iterator[Allocation]:
    """Whoever has borrowed least goes first, then whoever holds fewer GPUs, then the oldest."""
    waiting = [loan for loan in capacity.loans if loan.is_waiting]
    borrowed = recently_borrowed({loan.requester_id for loan in waiting}, now) if waiting else {}

    def rank(loan: Allocation) -> tuple[int, int, int]:
        own = [each for each in capacity.loans if each.requester_id == loan.requester_id]
        held = sum(each.gpus for each in own if each.is_running)
        return borrowed.get(loan.requester_id, 0), held, loan.pk

    while waiting:  # not sorted once, because a start changes what its borrower holds
        waiting.remove(first := min(waiting, key=rank))
        yield first


def _shares_by_node(loan: Allocation, capacity: Capacity) -> dict[int, Share]:
    """What it would take of each node that could ever lend to it."""
    assigned = capacity.snapshot.assigned.get(loan.pk)
    return {
        pk: share(loan.demand, capacity.machines[pk])
        for pk, node in capacity.snapshot.nodes.items()
        if lends_to(node, loan.requester) and not misfit(loan.demand, capacity.machines[pk])
        if not assigned or pk in assigned
    }


def _asked_seconds(loan: Allocation) -> int:
    return int(loan.loan.asked_for.total_seconds())


def _shortest(loan: Allocation, capacity: Capacity) -> int:
    """A loan is never cut to less than its notice."""
    return max(min(_asked_seconds(loan), capacity.notice), 1)


def _best_offer(
    loan: Allocation,
    shares: dict[int, Share],
    bookings: dict[int, list[Booking]],
    capacity: Capacity,
) -> Offer | None:
    now, asked, offers = capacity.now, _asked_seconds(loan), []
    for node, wanted in shares.items():
        needed_at = free_until(capacity.machines[node], bookings[node], wanted, now)
        end = min(now + asked, capacity.latest_end(needed_at))
        if end - now >= _shortest(loan, capacity):
            offers.append(Offer(node, wanted, end))

    def rank(offer: Offer) -> tuple[bool, int, int]:
        is_own_host = offer.node == loan.loan.preferred_node_id
        enough = offer.end - now >= min(asked, ENOUGH_ON_OWN_HOST)
        return not (is_own_host and enough), -offer.end, capacity.machines[offer.node].vram_gb

    return min(offers, key=rank, default=None)


def _start(
    loan: Allocation, offer: Offer, gpus: list[Gpu], capacity: Capacity, now: datetime
) -> None:
    loan.duration = timedelta(seconds=offer.end - capacity.now)
    lifecycle.bind_gpus(loan, gpus, from_timestamp(capacity.now), now)
    count, cpus, ram_gb, storage_gb, _holders = offer.share
    Placement.objects.create(
        allocation=loan,
        node_id=offer.node,
        gpus=count,
        cpus=cpus,
        ram_gb=ram_gb,
        storage_gb=storage_gb,
    )
    loan.refresh_from_db(fields=["placements"])
    save_planned_starts(loan, capacity)
    log_decision(None, Act.STARTED, loan, detail=loan.node_names)
    lifecycle.notify_borrower("loan_started", loan, policy=capacity.policy)


def save_planned_starts(loan: Allocation, capacity: Capacity) -> None:
    slots = capacity.slots(loan.parts[0].node_id)
    loan.loan.planned_starts = {str(slot.allocation): slot.start for slot in slots}
    loan.loan.save(update_fields=["planned_starts"])


def _keep_waiting(
    loan: Allocation,
    shares: dict[int, Share],
    bookings: dict[int, list[Booking]],
    capacity: Capacity,
    promised: Promised,
) -> None:
    """Estimate its start, and keep that room for it."""
    length = _shortest(loan, capacity) + capacity.time_to_clear
    rooms = [
        (start, node)
        for node, wanted in shares.items()
        if (
            start := first_room(
                capacity.machines[node], bookings[node], wanted, capacity.now, length
            )
        )
    ]
    estimate: tuple[str, datetime | None, datetime | None] = UNAVAILABLE, None, None
    if rooms:
        start, node = min(rooms)
        end = start + _asked_seconds(loan) + capacity.time_to_clear
        end = min(end, free_until(capacity.machines[node], bookings[node], shares[node], start))
        promised[node].append(Booking(shares[node], start, end, loan.pk))
        starts_at = capacity.policy.ceil_minute(from_timestamp(start))
        estimate = LOAN_BUSY, starts_at, starts_at + loan.duration
    if estimate != (loan.wait_reason, loan.starts_at, loan.ends_at):
        loan.wait_reason, loan.starts_at, loan.ends_at = estimate
        loan.save(update_fields=["wait_reason", "starts_at", "ends_at"])
