"""The news of an allocation that a terminal prints. It prints each id only once."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from django.utils.translation import gettext as _

from core_app.models import Act, Decision, IdleAction, Policy
from core_app.utils.formats import format_datetime, format_duration, one_line, printable
from monitoring_app.models import Peak
from monitoring_app.queries.countdown import countdown
from monitoring_app.queries.health import troubles_of
from monitoring_app.queries.waste import give_back_command, waste_of
from scheduler_app.models import Allocation, EndReason, Gpu, MaintenanceWindow, State


class Notice(NamedTuple):
    id: str
    text: str
    urgent: bool = True


def notices_of(allocation: Allocation, policy: Policy, now: datetime) -> list[Notice]:
    if allocation.is_waiting:
        return []
    if allocation.is_running:
        notices = [
            *_idleness(allocation, policy, now),
            *_end(allocation, policy, now),
            *_maintenance(allocation, now),
            *_faulty_gpus(allocation),
            *_changes(allocation),
            *_advice(allocation),
        ]
    else:
        notices = [_stop(allocation)]
    return [each._replace(text=f"{allocation.code}: {each.text}") for each in notices]


def _idleness(allocation: Allocation, policy: Policy, now: datetime) -> Iterator[Notice]:
    if allocation.pause_wanted:
        text = _(
            "It is paused for underutilization until a sysadmin resumes or ends it. "
            "Its time keeps running."
        )
        # `judged_from` changes when it resumes, so a second pause is printed too.
        yield Notice(f"paused:{_stamp(allocation.judged_from)}", text)
    elif found := countdown(allocation, policy, now):
        warning = found.warning
        idle = _("Underutilization warning: its GPUs have been idle for %(time)s.")
        idle %= {"time": format_duration(warning.idle_for)}
        if found.stale or found.restraint or not found.deadline:
            yield Notice(f"idle:{warning.pk}", idle)
            return
        if warning.action == IdleAction.PAUSE:
            text = _("If they are still idle on %(time)s, its processes will be paused.")
        else:
            text = _("If they are still idle on %(time)s, its processes will be terminated.")
        text %= {"time": format_datetime(found.deadline)}
        yield Notice(f"idle-deadline:{warning.pk}", f"{idle} {text}")


def _end(allocation: Allocation, policy: Policy, now: datetime) -> Iterator[Notice]:
    assert allocation.ends_at
    stamp, time = _stamp(allocation.ends_at), format_datetime(allocation.ends_at)
    if allocation.is_enforced:
        text = _(
            "Save a checkpoint. Your processes on its GPUs get TERM on %(end)s, "
            "and KILL %(grace)s later."
        )
        what_follows = text % {"end": time, "grace": format_duration(policy.kill_after)}
    else:
        what_follows = _("Its GPUs are yours until %s.") % time
    ending = Notice(f"ending:{stamp}", _("Its time is almost up.") + f" {what_follows}")
    if not allocation.is_loan:
        if allocation.ends_at - now <= policy.recall_notice:
            yield ending
    elif allocation.loan.recalled_at:
        text = _("The loan is recalled, because its GPUs are needed.")
        yield Notice(f"recalled:{stamp}", f"{text} {what_follows}")
    elif allocation.loan.notified_at:
        yield ending
    elif Decision.objects.about(allocation).filter(act=Act.RENEWED).exists():
        text = _("The loan was renewed until %(time)s.") % {"time": time}
        yield Notice(f"renewed:{stamp}", text, urgent=False)


def _maintenance(allocation: Allocation, now: datetime) -> Iterator[Notice]:
    if window := MaintenanceWindow.first_to_cut_short(allocation, now):
        text = _("Maintenance begins on %(time)s, before its time is up. It will be stopped then.")
        text %= {"time": format_datetime(window.starts_at)}
        yield Notice(f"maintenance:{_stamp(window.starts_at)}", text)


def _faulty_gpus(allocation: Allocation) -> Iterator[Notice]:
    for fault in troubles_of(allocation):
        if fault.takes_gpu_out:
            yield Notice(f"fault:{fault.pk}", _printable(f"{fault}."))


def _changes(allocation: Allocation) -> Iterator[Notice]:
    """The variables of a command that is already running still have the old values."""
    if allocation.shortened_notice in allocation.notices:
        text = _("It was shortened, and now ends on %s.") % format_datetime(allocation.ends_at)
        yield Notice(allocation.shortened_notice, text)
    if allocation.original_gpus:
        kept = list(allocation.bound_gpus())
        text = _("Some GPUs were given back. Start new jobs only on those that it keeps: %s.")
        yield Notice(f"kept:{len(kept)}", text % _listed(kept), urgent=False)


def _advice(allocation: Allocation) -> Iterator[Notice]:
    waste = waste_of(allocation)
    if waste.stuck:
        text = _(
            "Full utilization at little power, as in a deadlock: %(gpus)s. "
            "Check that its log still advances."
        )
        text %= {"gpus": _listed(waste.stuck)}
        yield Notice("stuck", _("Your job may be stuck.") + f" {text}")
    if waste.unused:
        text = _("Idle while the others work: %(gpus)s.") % {"gpus": _listed(waste.unused)}
        if command := give_back_command(allocation, waste.unused):
            text += " " + _("To give them back: %s") % _printable(command)
        yield Notice("unused", text, urgent=False)
    for resource, text in [
        (Peak.Resource.CORES, _("Its team has used far more CPU cores than it booked.")),
        (Peak.Resource.RAM_GB, _("Its team has used far more RAM than it booked.")),
    ]:
        if (notice := Peak.notice_of(resource)) in allocation.notices:
            yield Notice(notice, text, urgent=False)


def _listed(gpus: Iterable[Gpu]) -> str:
    return _printable(", ".join(map(str, gpus)))


def _stop(allocation: Allocation) -> Notice:
    if allocation.state == State.STOPPING:
        text = _("It is being stopped (%(why)s).")
    else:
        text = _("It has ended (%(why)s).")
    text %= {"why": allocation.get_end_reason_display()}
    if allocation.end_reason == EndReason.STOPPED_BY_ADMIN:
        stops = Decision.objects.about(allocation).filter(act=Act.STOPPED)
        text += f" {_printable(stops.values_list('reason', flat=True).first() or '')}"
    return Notice("stopped", text.rstrip())


def _printable(typed: str) -> str:
    """A terminal would obey the control characters in what a person typed."""
    return one_line(printable(typed, " "))


def _stamp(moment: datetime | None) -> int:
    return int(moment.timestamp()) if moment else 0
