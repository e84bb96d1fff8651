"""Sums minutes into hours of `Usage`, which reports read, and deletes old minutes.

An hour is always summed again from all its minutes, so a late reading is counted exactly once.
"""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import groupby

from django.db import transaction
from django.db.models import Count, F, Max, Q, QuerySet, Sum
from django.db.models.functions import TruncHour
from django.utils import timezone

from core_app.engine.lock import sweep_batches
from core_app.models import Policy
from monitoring_app.models import Credit, Reading, Usage
from monitoring_app.queries.readings import NOT_GIVEN_BACK
from monitoring_app.queries.usage import HOUR, floor_hour, retention_start
from scheduler_app.engine.node_lock import lock_nodes
from scheduler_app.models import Gpu, Node, Placement
from scheduler_app.models.allocations import held_since, held_until

INTERVAL_MINUTES = 5  # minutes
# These keep each sweep short, and so the time for which it has the plan's lock.
NODES_PER_SWEEP = 100
MAX_STEP = timedelta(days=1)


def sweep() -> None:
    due = timezone.now() - INTERVAL_MINUTES * Policy.current().minute
    nodes = Node.objects.filter(unsummed_from__lte=due).order_by("unsummed_from")
    sweep_batches(
        nodes.values_list("pk", flat=True)[:NODES_PER_SWEEP], _roll_up_batch, NODES_PER_SWEEP
    )


def _roll_up_batch(ids: Sequence[int], policy: Policy, now: datetime) -> None:
    roll_up(Node.objects.filter(pk__in=ids), policy, now)


@transaction.atomic
def roll_up(nodes: QuerySet[Node], policy: Policy, now: datetime) -> None:
    """Sum these nodes' new minutes, up to LONGEST_STEP of them. Call it under the plan's lock."""
    # Otherwise a reading could arrive after the sums and before `unsummed_from` is cleared.
    locked = Node.objects.filter(pk__in=lock_nodes(nodes))
    behind = locked.order_by("unsummed_from").values_list("unsummed_from", "pk")
    hours = [(floor_hour(moment), pk) for moment, pk in behind if moment]
    for start, group in groupby(hours, key=lambda pair: pair[0]):
        ids, end = [pk for _hour, pk in group], start + MAX_STEP
        Usage.objects.filter(node__in=ids, hour__gte=start, hour__lt=end).delete()
        Usage.objects.bulk_create(_hourly_usage(ids, start, end, policy))
        Node.objects.filter(pk__in=ids).update(unsummed_from=end if end < now else None)
        before = min(end, retention_start(now))
        # With a join, Django would delete through a subquery on the same table. PostgreSQL may run
        # that row by row, which takes minutes.
        gpus = Gpu.objects.filter(node__in=ids)
        Reading.objects.filter(gpu__in=gpus, minute__lt=before).delete()
        holders = Placement.objects.filter(node__in=ids).values("allocation")
        Credit.objects.filter(allocation__in=holders, minute__lt=before).delete()


def _hourly_usage(
    nodes: Sequence[int], start: datetime, end: datetime, policy: Policy
) -> Iterator[Usage]:
    span = Q(minute__gte=start, minute__lt=end)
    bound = Reading.objects.filter(span, gpu__node__in=nodes)
    floating = Credit.objects.filter(span, allocation__placements__node__in=nodes)
    minute = policy.minute / HOUR
    # These two avoid reading every allocation that these nodes ever had.
    recent = held_since(start, "allocation__")
    held = Q(gpu__holdings__released_at=None) | Q(gpu__holdings__released_at__gte=start)
    for minutes, holder, node, floats, still_held in [
        (bound, "gpu__holdings__allocation", "gpu__node", False, held & NOT_GIVEN_BACK),
        (floating, "allocation", "allocation__placements__node", True, recent),
    ]:
        leaves = held_until(f"{holder}__")
        theirs = {
            f"{holder}__floating": floats,
            f"{holder}__starts_at__lte": F("minute"),
            f"{holder}__queued_at__lte": F("minute"),  # it may have been added while running
            "minute__lte": leaves - policy.minute,
        }
        hours = minutes.filter(still_held, **theirs).values(
            holder_id=F(holder),
            on=F(node),
            booked=F(f"{holder}__gpus"),
            hour=TruncHour("minute", tzinfo=UTC),
        )
        for row in hours.annotate(
            known=Count("utilization"),
            percent=Sum("utilization", default=0),
            idle=Count("utilization", filter=Q(utilization__lt=policy.idle_threshold)),
            peak=Max("memory_mib"),
            watts=Sum("power_w"),
        ):
            each = minute * (row["booked"] if floats else 1)  # a credit covers all its GPUs
            yield Usage(
                allocation_id=row["holder_id"],
                node_id=row["on"],
                hour=row["hour"],
                measured=row["known"] * each,
                used=row["percent"] / 100 * each,
                idle=row["idle"] * each,
                peak_memory_mib=row["peak"],
                energy_wh=None if row["watts"] is None else row["watts"] * minute,
            )
