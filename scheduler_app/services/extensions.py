"""Services that request, grant and deny more time for a running allocation (§6)."""

from datetime import datetime, timedelta
from decimal import Decimal

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from core_app.engine import outbox
from core_app.engine.decision_log import log_decision
from core_app.engine.lock import plan_lock
from core_app.errors import Refused
from core_app.models import Act, Person, Policy
from core_app.preconditions import require, require_impartial, require_reason
from core_app.utils.formats import format_datetime, format_duration, from_hours
from scheduler_app.backends import backend_of
from scheduler_app.engine.displacement import displacing_others
from scheduler_app.engine.extensions import close_extension
from scheduler_app.engine.lifecycle import notify_team
from scheduler_app.engine.planning import replan, store_plan
from scheduler_app.engine.turns import charge_extension
from scheduler_app.models import Allocation, Extension, MaintenanceWindow
from scheduler_app.queries.extensions import (
    LOANS_ARE_RENEWED,
    NO_EXTENSION_FITS,
    PENDING,
    extension_refusal,
    longest_extension,
)
from scheduler_app.queries.snapshot import from_timestamp, to_timestamp
from scheduler_app.queries.validation import check_hours


def request_extension(
    actor: Person, allocation: Allocation, hours: Decimal, justification: str
) -> Extension:
    require(allocation.may_be_managed_by(actor))
    with plan_lock() as (policy, now):
        allocation = _running(allocation)
        pending = allocation.extensions.filter(state=PENDING).exists()
        if refusal := extension_refusal(allocation, pending, policy, now):
            raise Refused(refusal)
        if not justification.strip():
            raise ValidationError({"justification": _("Give a technical justification.")})
        check_hours(hours, policy)
        longest = longest_extension(allocation, store_plan(policy, now), policy)
        if from_hours(hours) > longest:
            message = (
                _("A firm slot or maintenance follows. The longest that fits is %(time)s.")
                if longest
                else str(NO_EXTENSION_FITS)
            )
            raise ValidationError({"hours": message % {"time": format_duration(longest)}})
        extension = allocation.extensions.create(
            asked_by=actor, asked_at=now, duration=from_hours(hours), justification=justification
        )
        log_decision(
            actor,
            Act.EXTENSION_ASKED,
            allocation,
            justification,
            format_duration(extension.duration),
        )
        outbox.notify_sysadmins(
            "extension_asked",
            extension.get_absolute_url(),
            extension=extension,
            lapses_at=extension.lapses_at(policy),
        )
        return extension


def grant_extension(
    actor: Person,
    extension: Extension,
    hours: Decimal | None = None,
    reason: str = "",
    confirmed: str = "",
) -> None:
    """Grant what was asked for, or `hours` instead."""
    _require_decider(actor, extension.allocation)
    with plan_lock() as (policy, now):
        extension = _pending(extension)
        if hours is not None:
            check_hours(hours, policy)
        time = extension.duration if hours is None else from_hours(hours)
        _grant(actor, extension, time, reason, confirmed, policy, now)


def extend_allocation(
    actor: Person, allocation: Allocation, hours: Decimal, reason: str, confirmed: str = ""
) -> Extension:
    """Extend without a request, at any time. If a request is pending, this answers it."""
    _require_decider(actor, allocation)
    require_reason(reason)
    with plan_lock() as (policy, now):
        check_hours(hours, policy)
        extension = allocation.extensions.filter(state=PENDING).first() or Extension(
            allocation=allocation,
            asked_by=actor,
            asked_at=now,
            duration=from_hours(hours),
            justification=reason,
        )
        _grant(actor, extension, from_hours(hours), reason, confirmed, policy, now)
        return extension


def _grant(
    actor: Person,
    extension: Extension,
    time: timedelta,
    reason: str,
    confirmed: str,
    policy: Policy,
    now: datetime,
) -> None:
    with displacing_others(actor, reason, confirmed, policy, now) as change:
        change.subject = allocation = _running(extension.allocation)
        _refuse_faulty_gpus(allocation)
        assert allocation.ends_at
        allocation.duration += time
        allocation.ends_at += time
        allocation.reminded_at = now  # the mail below gives the new end
        if window := MaintenanceWindow.objects.cutting_short(allocation, now).first():
            message = _("It would run into the maintenance that begins at %(time)s.")
            raise ValidationError({"hours": message % {"time": format_datetime(window.starts_at)}})
        _check_obstacles(allocation, time, policy, now)
        allocation.save()
        charge_extension(allocation, now)
        extension.allocation, extension.granted = allocation, time
        close_extension(extension, Extension.State.GRANTED, actor, reason, now)
        log_decision(actor, Act.EXTENDED, allocation, reason, f"+{format_duration(time)}")
        notify_team("extension_granted", allocation, extension=extension)


def _refuse_faulty_gpus(allocation: Allocation) -> None:
    """The team may still ask, since the fault may clear before a sysadmin decides."""
    if gpu := allocation.bound_gpus().exclude(faulty_since=None).first():
        message = _("%(gpu)s is faulty. Return it to use on its node's page first.")
        raise Refused(message % {"gpu": gpu})


def _check_obstacles(
    allocation: Allocation, added: timedelta, policy: Policy, now: datetime
) -> None:
    assert allocation.ends_at
    old_end, end = to_timestamp(allocation.ends_at - added), to_timestamp(allocation.ends_at)
    backend = backend_of(allocation)
    windows = backend.obstacles(allocation.nodes, policy, now).windows
    if starts := [w.start for w in windows if w.start < end and w.end > old_end]:
        message = str(backend.MESSAGES.extension_meets_window)
        raise ValidationError(
            {"hours": message % {"time": format_datetime(from_timestamp(min(starts)))}}
        )


def deny_extension(actor: Person, extension: Extension, reason: str) -> None:
    _require_decider(actor, extension.allocation)
    require_reason(reason)
    with plan_lock() as (policy, now):
        extension = _pending(extension)
        close_extension(extension, Extension.State.DENIED, actor, reason, now)
        log_decision(actor, Act.EXTENSION_DENIED, extension.allocation, reason)
        notify_team("extension_denied", extension.allocation, extension=extension)
        replan(policy, now)


def _require_decider(actor: Person, allocation: Allocation) -> None:
    require(actor.is_sysadmin)
    require_impartial(actor, allocation.requester)


def _running(allocation: Allocation) -> Allocation:
    allocation = Allocation.objects.get(pk=allocation.pk)
    if allocation.is_loan:
        raise Refused(LOANS_ARE_RENEWED)
    if not allocation.is_running:
        raise Refused(_("Only a running allocation can be extended."))
    return allocation


def _pending(extension: Extension) -> Extension:
    extension = Extension.objects.get(pk=extension.pk)
    if extension.state != PENDING:
        raise Refused(_("This extension is no longer pending."))
    return extension
