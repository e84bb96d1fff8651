"""Allocations that a sysadmin enters without a request, to adopt a cluster that is in use."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache, cached_property

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils.translation import gettext as _

from core_app.engine.decision_log import log_decision
from core_app.engine.lock import plan_lock
from core_app.models import Act, Person, Policy
from core_app.preconditions import require, require_impartial
from core_app.rules.working_hours import ANY_TIME
from core_app.utils.formats import format_datetime
from scheduler_app.engine.displacement import displacing_others
from scheduler_app.engine.lifecycle import bind_gpus, notify_team
from scheduler_app.engine.planning import book
from scheduler_app.engine.turns import give_places
from scheduler_app.models import Allocation, Gpu, Holding, MaintenanceWindow, Node, Placement
from scheduler_app.planner import FOREVER, Demand, Machine, Plan, Slot, share
from scheduler_app.queries.pinning import check_pin, is_on_time
from scheduler_app.queries.snapshot import (
    Snapshot,
    from_timestamp,
    machines,
    take_snapshot,
    to_timestamp,
)
from scheduler_app.queries.validation import (
    check_demand,
    check_future,
    check_hours,
    check_node,
    misfit_message,
)

from .queue import enqueue


def enter_queued(
    actor: Person,
    allocation: Allocation,
    *,
    node: Node | None = None,
    pinned_start: datetime | None = None,
    reason: str = "",
    confirmed: str = "",
) -> Allocation:
    """Put an unsaved allocation in the queue."""
    require(actor.is_sysadmin)
    require_impartial(actor, allocation.requester)
    with plan_lock() as (policy, now):
        _check(allocation, policy)
        check_future(allocation.earliest_start, now, "earliest_start")
        allocation.submitted_at = now
        enqueue(
            actor,
            allocation,
            policy,
            now,
            node=node,
            pinned_start=pinned_start,
            reason=reason,
            confirmed=confirmed,
        )
        log_decision(actor, Act.ENTERED, allocation, reason)
        return allocation


def enter_running(
    actor: Person,
    allocation: Allocation,
    gpus: list[Gpu],
    *,
    started_at: datetime | None = None,
    reason: str = "",
    confirmed: str = "",
) -> Allocation:
    """Record an unsaved allocation as running on those GPUs. Its time counts from `started_at`."""
    require(actor.is_sysadmin)
    with plan_lock() as (policy, now):
        gpus = list(Gpu.objects.filter(pk__in=[gpu.pk for gpu in gpus]).select_related("node"))
        start = _check_running(allocation, gpus, started_at, policy, now)
        with displacing_others(actor, reason, confirmed, policy, now) as change:
            _save_running(actor, allocation, gpus, start, reason, machines(), policy, now)
            change.subject = allocation
        return allocation


@contextmanager
def allocation_batch(
    actor: Person, reason: str, confirmed: str, policy: Policy, now: datetime
) -> Iterator["AllocationBatch"]:
    """Enter many allocations as one decision, with one preview. The caller holds the lock."""
    require(actor.is_sysadmin)
    with transaction.atomic(), displacing_others(actor, reason, confirmed, policy, now) as change:
        batch = AllocationBatch(actor, reason, policy, now)
        yield batch
        give_places([each for each in batch.entered if each.is_waiting], now)
        change.subject = next(iter(batch.entered), None)


class AllocationBatch:
    """Enter the running allocations before the queued ones. A refused one saves nothing."""

    def __init__(self, actor: Person, reason: str, policy: Policy, now: datetime) -> None:
        self.actor, self.reason, self.policy, self.now = actor, reason, policy, now
        self.entered: list[Allocation] = []
        self._offered = machines()
        self._check_demand = cache(check_demand)

    def running(self, allocation: Allocation, gpus: list[Gpu], started_at: datetime) -> None:
        policy, now = self.policy, self.now
        start = _check_running(allocation, gpus, started_at, policy, now)
        _save_running(self.actor, allocation, gpus, start, self.reason, self._offered, policy, now)
        self.entered.append(allocation)

    def queued(self, allocation: Allocation, node: Node | None, pinned: datetime | None) -> None:
        """A pinned start must not overlap a firm slot: a batch never displaces anyone that way."""
        require_impartial(self.actor, allocation.requester)
        _check(allocation, self.policy)
        check_pin(pinned, self.now, "pinned_start")
        self._check_demand(allocation.demand)
        if node and (
            node not in self._offered or misfit_message(allocation.demand, self._offered[node])
        ):
            check_node(allocation.demand, node)  # raises the error
        allocation.submitted_at = allocation.queued_at = self.now
        allocation.asked_start = allocation.earliest_start
        slot = self._reserve(allocation, node, pinned) if pinned else None
        allocation.save()
        if node:
            allocation.assigned_nodes.add(node)
        if slot:
            allocation.pinned = True
            book(allocation, slot)
        for act in (Act.QUEUED, Act.ENTERED):
            log_decision(self.actor, act, allocation, self.reason)
        self.entered.append(allocation)

    @cached_property
    def _firm_plan(self) -> tuple[Snapshot, Plan]:
        snapshot = take_snapshot(self.policy, self.now)
        return snapshot, snapshot.as_it_stands(firm_only=True)

    def _reserve(self, allocation: Allocation, node: Node | None, start: datetime) -> Slot:
        snapshot, plan = self._firm_plan
        claim = snapshot.claim(allocation)
        claim = replace(
            claim,
            id=FOREVER + len(self.entered),  # unsaved, so it has no pk
            not_before=max(claim.not_before, to_timestamp(start)),
            flexibility=ANY_TIME,
            only_on=frozenset([node.pk] if node else []),
        )
        slot = plan.earliest(claim)
        if slot is None:
            raise ValidationError({"pinned_start": _("No node that fits is available.")})
        if not is_on_time(slot.start, start):
            message = _("That time is not free. It could start at %(time)s.")
            raise ValidationError(
                {"pinned_start": message % {"time": format_datetime(from_timestamp(slot.start))}}
            )
        plan.add(claim)
        return slot


def _check_running(
    allocation: Allocation,
    gpus: list[Gpu],
    started_at: datetime | None,
    policy: Policy,
    now: datetime,
) -> datetime:
    """Validate an allocation that is already running, and return its start."""
    _check(allocation, policy)
    # Use UTC: adding hours to a local time would be wrong across a daylight saving change.
    start = (started_at or now).astimezone(UTC).replace(microsecond=0)
    if start > now:
        raise ValidationError({"started_at": _("What is running cannot start in the future.")})
    if start + allocation.duration <= now:
        message = _("Its time would have run out at %(time)s.")
        raise ValidationError(
            {"hours": message % {"time": format_datetime(start + allocation.duration)}}
        )
    _check_gpus(gpus, now)
    return start


def _save_running(
    actor: Person,
    allocation: Allocation,
    gpus: list[Gpu],
    start: datetime,
    reason: str,
    offered: dict[Node, Machine],
    policy: Policy,
    now: datetime,
) -> None:
    allocation.gpus, allocation.gpu_model = len(gpus), gpus[0].node.gpu_model
    allocation.submitted_at = allocation.queued_at = now
    bind_gpus(allocation, gpus, start, now)
    for node, count in Counter(gpu.node for gpu in gpus).items():
        _gpus, cpus, ram_gb, *_rest = share(Demand(count), offered[node])
        Placement.objects.create(
            allocation=allocation, node=node, gpus=count, cpus=cpus, ram_gb=ram_gb, storage_gb=0
        )
    log_decision(actor, Act.ENTERED, allocation, reason, allocation.node_names)
    notify_team("started", allocation, gpus=gpus, policy=policy)


def _check(allocation: Allocation, policy: Policy) -> None:
    given = {"title", "priority", *allocation.demand_fields()}
    allocation.clean_fields(exclude={field.name for field in allocation._meta.fields} - given)
    check_hours(allocation.duration.total_seconds() / 3600, policy)
    if not allocation.project.has_member(allocation.requester):
        message = _("%(person)s is not a current member of that project.")
        raise ValidationError({"requester": message % {"person": allocation.requester}})


def _check_gpus(gpus: list[Gpu], now: datetime) -> None:
    nodes = {gpu.node for gpu in gpus}
    held = Holding.objects.live().filter(gpu__in=gpus).first()
    exclusive = [node for node in nodes if node.exclusive]
    closed = MaintenanceWindow.objects.under_way(now).filter(nodes__in=nodes)
    if not gpus or any(gpu.status != Gpu.Status.CONFIRMED for gpu in gpus):
        problem = _("Choose one or more confirmed GPUs.")
    elif faulty := next((gpu for gpu in gpus if gpu.faulty_since), None):
        problem = _("%(gpu)s is faulty. Return it to use on its node's page first.") % {
            "gpu": faulty
        }
    elif held:
        problem = _("%(gpu)s is held by %(holder)s.") % {"gpu": held.gpu, "holder": held.allocation}
    elif len({node.gpu_model.casefold() for node in nodes}) > 1:
        problem = _("An allocation's GPUs must all be of one model.")
    elif len({node.backend for node in nodes}) > 1:
        problem = _("An allocation's nodes must all be Slurm's, or none of them.")
    elif Allocation.objects.holding().on_nodes(exclusive).exists():
        problem = _("That node is exclusive, and already has an allocation.")
    elif closed.exists() or any(node.out_of_service_since for node in nodes):
        problem = _("That node is in maintenance or out of service.")
    else:
        return
    raise ValidationError({"running_on": problem})
