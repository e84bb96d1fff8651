"""Services that make an allocation smaller: fewer GPUs, or less time. Neither signals anything."""

from collections import Counter
from collections.abc import Collection
from datetime import datetime, timedelta
from decimal import Decimal

from django.core.exceptions import ValidationError
from django.utils.text import Truncator
from django.utils.translation import gettext as _

from core_app.engine import outbox
from core_app.engine.decision_log import log_decision
from core_app.engine.lock import plan_lock
from core_app.errors import Refused
from core_app.models import Act, Person, Policy
from core_app.preconditions import require, require_reason
from core_app.utils.formats import format_datetime, format_duration, from_hours
from scheduler_app.backends import backend_of
from scheduler_app.backends.gpu_processes import GpuProcess
from scheduler_app.engine.extensions import close_extension
from scheduler_app.engine.lifecycle import team_recipients
from scheduler_app.engine.planning import replan
from scheduler_app.engine.turns import credit_unused_hours
from scheduler_app.models import Allocation, Extension, Gpu, Loan, Placement


def giving_back_refusal(allocation: Allocation) -> str:
    """Why it cannot give back some of its GPUs now. Empty if it can."""
    if not allocation.is_running:
        return _("Only a running allocation can give back some of its GPUs.")
    return str(backend_of(allocation).MESSAGES.no_giving_back)


def why_not_free(gpu: Gpu, policy: Policy, now: datetime) -> str:
    """Why this GPU cannot be given back now. Empty if it can."""
    if not gpu.seen_after(now - policy.fresh_for):
        return _("%(gpu)s has no recent list of processes, so it may be in use.") % {"gpu": gpu}
    if gpu.processes:
        first = GpuProcess.of(gpu, gpu.processes[0])
        return _("%(gpu)s has a process: %(process)s.") % {"gpu": gpu, "process": first}
    return ""


def give_back_gpus(
    actor: Person, allocation: Allocation, gpus: Collection[str], reason: str = ""
) -> None:
    """Release only these GPUs, given by UUID. One that it has already given back is skipped."""
    _require_manager(actor, allocation, reason)
    with plan_lock() as (policy, now):
        allocation = Allocation.objects.get(pk=allocation.pk)
        if not (leaving := _gpus_to_give_back(allocation, gpus, policy, now)):
            return
        assert allocation.starts_at and allocation.ends_at
        until = max(allocation.starts_at, policy.floor_minute(min(now, allocation.ends_at)))
        allocation.holdings.filter(gpu__in=leaving).update(released_at=now, given_back_at=until)
        # Memory that is still in use counts as occupying these GPUs only from now.
        occupied = Gpu.objects.filter(pk__in=[gpu.pk for gpu in leaving]).exclude(busy_since=None)
        occupied.update(busy_since=now)
        _shrink(allocation, Counter(gpu.node_id for gpu in leaving))
        log_decision(actor, Act.GPUS_GIVEN_BACK, allocation, reason, ", ".join(map(str, leaving)))
        _notify_the_others("gpus_given_back", allocation, actor, reason, gpus=leaving)
        credit_unused_hours([allocation], now)
        replan(policy, now)


def _gpus_to_give_back(
    allocation: Allocation, uuids: Collection[str], policy: Policy, now: datetime
) -> list[Gpu]:
    if not uuids:
        raise ValidationError({"gpus": _("Choose at least one GPU.")})
    given_back = allocation.holdings.exclude(given_back_at=None).values_list("gpu__uuid", flat=True)
    if not (wanted := set(uuids) - set(given_back)):
        return []
    if refusal := giving_back_refusal(allocation):
        raise Refused(refusal)
    held = list(allocation.bound_gpus())
    if unknown := wanted - {gpu.uuid for gpu in held}:
        message = _("This allocation holds no GPU with the UUID “%(uuid)s”.")
        raise ValidationError({"gpus": message % {"uuid": Truncator(min(unknown)).chars(96)}})
    if len(wanted) == len(held):
        message = _("It must keep at least one GPU. To give them all back, release the allocation.")
        raise ValidationError({"gpus": message})
    leaving = [gpu for gpu in held if gpu.uuid in wanted]
    if problems := [why for gpu in leaving if (why := why_not_free(gpu, policy, now))]:
        if any(gpu.processes for gpu in leaving):
            problems.append(
                _(
                    "JAX and TensorFlow open every visible GPU, even one that they do not use. "
                    "End the process, or start it again with fewer GPUs in CUDA_VISIBLE_DEVICES."
                )
            )
        raise Refused(" ".join([_("Nothing was given back."), *problems]))
    return leaving


def _shrink(allocation: Allocation, leaving: Counter[int]) -> None:
    """Take these numbers of GPUs out of its placements, by node, and out of what it asks for.

    Cores and RAM that came with the GPUs go back with them, or nobody could book those GPUs. On one
    node, an amount that the team asked for by number is kept.
    """
    parts, asked = allocation.parts, allocation.gpus
    amounts = ["cpus", "ram_gb", "storage_gb"]
    whole_nodes = len(parts) > 1
    scaled = [name for name in amounts if whole_nodes or getattr(allocation, name) is None]
    for part in parts:
        had, part.gpus = part.gpus, part.gpus - leaving[part.node_id]
        _scale(part, scaled, part.gpus, had)
        if part.gpus:
            part.save()
        else:
            part.delete()
    allocation.original_gpus = allocation.gpus_at_start
    # Whole nodes may have had more GPUs than were asked for.
    allocation.gpus = min(asked, sum(part.gpus for part in parts))
    _scale(allocation, scaled, allocation.gpus, asked)
    allocation.save()


def _scale(row: Allocation | Placement, amounts: list[str], kept: int, had: int) -> None:
    for name in amounts:
        if amount := getattr(row, name):
            setattr(row, name, max(amount * kept // had, 1))


def shorten_allocation(
    actor: Person,
    allocation: Allocation,
    hours: Decimal | None = None,
    ends_at: datetime | None = None,
    reason: str = "",
) -> None:
    """Give its new time in all, or its new end. Asking for the time that it has does nothing."""
    _require_manager(actor, allocation, reason)
    with plan_lock() as (policy, now):
        allocation = Allocation.objects.get(pk=allocation.pk)
        if not (allocation.is_waiting or allocation.is_running):
            raise Refused(_("This allocation has already been stopped."))
        was, duration = allocation.duration, _new_duration(allocation, hours, ends_at)
        if duration == was:
            return
        _check_shorter(allocation, duration, "ends_at" if ends_at else "hours", policy, now)
        allocation.duration = duration
        if allocation.starts_at:
            allocation.ends_at = allocation.starts_at + duration
        if allocation.is_running:
            allocation.reminded_at = now  # the team is told of the new end below
            allocation.first_notice(allocation.shortened_notice)
        allocation.save()
        if allocation.is_loan:
            asked_for = min(allocation.loan.asked_for, duration)
            Loan.objects.filter(pk=allocation.pk).update(longest=duration, asked_for=asked_for)
        detail = f"{format_duration(was)} → {format_duration(duration)}"
        log_decision(actor, Act.SHORTENED, allocation, reason, detail)
        for extension in allocation.extensions.filter(state=Extension.State.PENDING):
            close_extension(extension, Extension.State.LAPSED, None, "", now)
            log_decision(None, Act.EXTENSION_LAPSED, allocation)
        _notify_the_others("shortened", allocation, actor, reason)
        credit_unused_hours([allocation], now)
        replan(policy, now)


def _new_duration(
    allocation: Allocation, hours: Decimal | None, ends_at: datetime | None
) -> timedelta:
    if hours is not None and ends_at is None:
        return from_hours(hours)
    if hours is not None or ends_at is None:
        raise ValidationError({"hours": _("Give either the hours or the new end.")})
    if allocation.is_waiting or not allocation.starts_at:
        message = _("It has not started, so its end can still move. Give the hours instead.")
        raise ValidationError({"ends_at": message})
    return ends_at.replace(microsecond=0) - allocation.starts_at


def _check_shorter(
    allocation: Allocation, duration: timedelta, field: str, policy: Policy, now: datetime
) -> None:
    """Everyone in the team gets at least the notice that a recalled loan gets."""
    notice = policy.recall_notice
    if duration > allocation.duration:
        message = _("That is not shorter: it has %(time)s in all.")
        raise ValidationError({field: message % {"time": format_duration(allocation.duration)}})
    if allocation.is_waiting and duration < notice:
        message = _("It must last at least %(time)s.") % {"time": format_duration(notice)}
        raise ValidationError({field: message})
    start = allocation.starts_at if allocation.is_running else None
    if start and start + duration < now.replace(microsecond=0) + notice:
        message = _(
            "It began on %(start)s, and its new end must be at least %(time)s from now, so that "
            "its jobs can save their work. To end it now, release it."
        )
        facts = {"start": format_datetime(start), "time": format_duration(notice)}
        raise ValidationError({field: message % facts})


def _require_manager(actor: Person, allocation: Allocation, reason: str) -> None:
    require(allocation.may_be_managed_by(actor))
    if actor != allocation.requester and not allocation.project.is_led_by(actor):
        require_reason(reason)  # a sysadmin, who is changing someone else's


def _notify_the_others(
    kind: str, allocation: Allocation, actor: Person, reason: str, **context: object
) -> None:
    team = [allocation.requester] if allocation.is_loan else team_recipients(allocation)
    others, link = [person for person in team if person != actor], allocation.get_absolute_url()
    outbox.send(
        kind, others, link, "", allocation=allocation, actor=actor, reason=reason, **context
    )
