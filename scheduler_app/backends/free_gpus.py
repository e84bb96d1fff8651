"""Finds free GPUs for an allocation that is starting, from the nodes' last reports."""

from datetime import datetime, timedelta
from typing import Any

from django.db.models import Exists, F, Max, OuterRef, Q, QuerySet

from core_app.models import Policy
from scheduler_app.models import Allocation, Gpu, Holding

from .gpu_processes import has_early_job


def unheld_gpus() -> QuerySet[Gpu]:
    held = Holding.objects.live().filter(gpu=OuterRef("pk"))
    return Gpu.objects.filter(~Exists(held), status=Gpu.Status.CONFIRMED)


def unheld_gpus_on(node: int) -> QuerySet[Gpu]:
    return unheld_gpus().filter(node=node)


def _with_left_at(gpus: QuerySet[Gpu]) -> QuerySet[Any]:
    """Add when the gap between holders began on each GPU. None follows a loan or a give-back."""
    not_lent = Q(holdings__allocation__is_loan=False, holdings__given_back_at=None)
    return gpus.annotate(left_at=Max("holdings__allocation__stopped_at", filter=not_lent))


def best_to_lend(gpus: list[Gpu], count: int) -> list[Gpu]:
    """Those that an approved allocation left last. The next must leave a gap, but not a loan."""
    rows = _with_left_at(Gpu.objects.filter(pk__in=[gpu.pk for gpu in gpus]))
    return list(rows.order_by(F("left_at").desc(nulls_last=True), "index")[:count])


def find_free_gpus(allocation: Allocation, policy: Policy, now: datetime) -> list[Gpu] | None:
    """The free GPUs that the allocation needs on each node, or None if there are too few."""
    gpus: list[Gpu] = []
    for placement in allocation.placements.all():
        free = _free_on(placement.node_id, allocation, policy, now)
        if len(free) < placement.gpus:
            return None
        gpus += free[: placement.gpus]
    return gpus


def _free_on(node: int, allocation: Allocation, policy: Policy, now: datetime) -> list[Gpu]:
    """GPUs with no process come first, unless the node would then stop the team's early job.

    Within each group, the one released longest ago is first.
    """
    healthy = unheld_gpus_on(node).filter(faulty_since=None).select_related("node")
    unheld = _with_left_at(healthy).order_by(F("left_at").asc(nulls_first=True), "index")
    free = [
        gpu
        for gpu in unheld
        if gpu.seen_after(now - policy.fresh_for)
        and (gpu.free_for(set()) or has_early_job(gpu, gpu.node, allocation))
        and (gpu.left_at is None or gpu.left_at + policy.holder_gap < now + timedelta(seconds=1))
    ]
    return sorted(free, key=lambda gpu: bool(gpu.processes) != gpu.node.stops_unbooked_use)
