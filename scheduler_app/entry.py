"""Allocations that a sysadmin enters with no request, so that a cluster in use can move in."""

from collections import Counter
from datetime import UTC, datetime

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from cluster_portal.core.acts import plan_lock, record, require, require_impartial
from cluster_portal.core.formats import when
from cluster_portal.core.models import Act, Person, Policy

from .displacement import deciding
from .lifecycle import begin, tell_team
from .limits import check_future, check_hours
from .models import Allocation, Gpu, Holding, MaintenanceWindow, Node, Placement
from .planner import Demand, share
from .queue import enqueue
from .snapshot import machines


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
        record(actor, Act.ENTERED, allocation, reason)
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
        _check(allocation, policy)
        # In UTC, since adding hours to a local time would count a clock change.
        start = (started_at or now).astimezone(UTC).replace(microsecond=0)
        if start > now:
            raise ValidationError({"started_at": _("What is running cannot start in the future.")})
        if start + allocation.duration <= now:
            message = _("Its time would have run out at %(time)s.")
            raise ValidationError({"hours": message % {"time": when(start + allocation.duration)}})
        gpus = list(Gpu.objects.filter(pk__in=[gpu.pk for gpu in gpus]).select_related("node"))
        _check_gpus(gpus, now)
        with deciding(actor, reason, confirmed, policy, now) as change:
            allocation.gpus, allocation.gpu_model = len(gpus), gpus[0].node.gpu_model
            allocation.submitted_at = allocation.queued_at = now
            begin(allocation, gpus, start, now)
            offered = machines()
            for node, count in Counter(gpu.node for gpu in gpus).items():
                _gpus, cpus, ram_gb, *_rest = share(Demand(count), offered[node])
                Placement.objects.create(
                    allocation=allocation,
                    node=node,
                    gpus=count,
                    cpus=cpus,
                    ram_gb=ram_gb,
                    storage_gb=0,
                )
            record(actor, Act.ENTERED, allocation, reason, allocation.node_names)
            tell_team("started", allocation, gpus=gpus, policy=policy)
            change.subject = allocation
        return allocation


def _check(allocation: Allocation, policy: Policy) -> None:
    given = {"title", "priority", *allocation.demand_fields()}
    allocation.clean_fields(exclude={field.name for field in allocation._meta.fields} - given)
    check_hours(allocation.duration.total_seconds() / 3600, policy)
    if not allocation.project.has_member(allocation.requester):
        message = _("%(person)s is not a current member of that project.")
        raise ValidationError({"requester": message % {"person": allocation.requester}})


def _check_gpus(gpus: list[Gpu], now: datetime) -> None:
    nodes = {gpu.node for gpu in gpus}
    held = Holding.objects.filter(gpu__in=gpus, released_at=None).first()
    exclusive = [node for node in nodes if node.exclusive]
    closed = MaintenanceWindow.objects.ahead(now).filter(nodes__in=nodes, starts_at__lte=now)
    if not gpus or any(gpu.status != Gpu.Status.CONFIRMED for gpu in gpus):
        problem = _("Choose one or more confirmed GPUs.")
    elif held:
        problem = _("%(gpu)s is held by %(holder)s.") % {"gpu": held.gpu, "holder": held.allocation}
    elif len({node.gpu_model for node in nodes}) > 1:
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
