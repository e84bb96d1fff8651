"""Starts, pauses, stops and ends allocations. Call these under the plan's lock.

An `order_` function only records what the portal wants. `update_from_readings` changes the state
later, when a node's report shows the effect.
"""

from datetime import datetime

from core_app.engine import outbox
from core_app.engine.decision_log import log_decision
from core_app.models import Act, Person, Policy
from scheduler_app.backends import backend_of
from scheduler_app.backends.gpu_processes import (
    GpuProcess,
    ProcessesOnGpus,
    accounts_of,
    processes_on_gpus,
)
from scheduler_app.models import (
    Allocation,
    BorrowingBan,
    EndReason,
    Extension,
    Gpu,
    Holding,
    State,
    Wait,
)
from scheduler_app.queries.team_processes import people_with_processes

from .restarts import notify_late_processes, stop_watching_team, watch_for_restarts
from .turns import credit_unused_hours

MAX_OUTSIDER_MAILS = 10  # per allocation; its page still shows every outsider
# These stop many allocations at once, and `interrupt_all` credits their hours together.
INTERRUPTIONS = (EndReason.MAINTENANCE, EndReason.NODE_FAILURE)


def start_if_free(allocation: Allocation, policy: Policy, now: datetime) -> None:
    """Start the allocation if enough GPUs are seen to be free. Otherwise it starts late."""
    if gpus := backend_of(allocation.nodes[0]).gpus_to_start(allocation, policy, now):
        start(allocation, gpus, now.replace(microsecond=0), policy, now)


def start(
    allocation: Allocation, gpus: list[Gpu], at: datetime, policy: Policy, now: datetime
) -> None:
    bind_gpus(allocation, gpus, at, now)
    log_decision(None, Act.STARTED, allocation, detail=allocation.node_names)
    notify_team("started", allocation, gpus=gpus, policy=policy)


def bind_gpus(allocation: Allocation, gpus: list[Gpu], start: datetime, now: datetime) -> None:
    allocation.state, allocation.firm = State.ACTIVE, True
    allocation.starts_at, allocation.ends_at = start, start + allocation.duration
    allocation.wait_reason, allocation.waits_for = "", None
    allocation.backend = gpus[0].node.backend
    allocation.floating = backend_of(allocation).gpus_float(gpus)
    allocation.judged_from = max(now, allocation.exempt_until or now)
    allocation.save()
    stop_watching_team(gpus, now)
    Holding.objects.bulk_create(Holding(allocation=allocation, gpu=gpu) for gpu in gpus)


def order_pause(allocation: Allocation, now: datetime) -> None:
    allocation.pause_wanted, allocation.ordered_at = True, now
    allocation.save()
    _save_ordered_accounts(allocation)
    log_decision(None, Act.PAUSE_ORDERED, allocation)


def order_resume(allocation: Allocation, actor: Person, reason: str, now: datetime) -> None:
    allocation.pause_wanted, allocation.ordered_at = False, now
    allocation.save()
    log_decision(actor, Act.RESUME_ORDERED, allocation, reason)


def order_stop(allocation: Allocation, why: EndReason, now: datetime) -> None:
    assert allocation.ends_at
    allocation.state, allocation.end_reason = State.STOPPING, why
    allocation.pause_wanted, allocation.ordered_at = False, now
    allocation.stopped_at = min(now, allocation.ends_at)
    allocation.save()
    _save_ordered_accounts(allocation)
    pending = allocation.extensions.filter(state=Extension.State.PENDING)
    pending.update(state=Extension.State.LAPSED, decided_at=now)
    if now < allocation.ends_at and why not in INTERRUPTIONS:
        credit_unused_hours([allocation], now)
    if not allocation.is_enforced:
        end(allocation, now)


def _save_ordered_accounts(allocation: Allocation) -> list[GpuProcess]:
    """Save the accounts whose processes the order affects. Return the new accounts' processes."""
    own = processes_on_gpus(allocation, enforced_only=True).own
    known = set(allocation.ordered_accounts)
    if new := accounts_of(own) - known:
        allocation.ordered_accounts = sorted(known | new)
        allocation.save(update_fields=["ordered_accounts"])
    return [seen for seen in own if seen.user in new]


def terminate_idle(
    allocation: Allocation, policy: Policy, now: datetime, idle_since: datetime | None = None
) -> Wait | None:
    """Stop it for underutilization.

    Its requester then cannot borrow and, unless it never ran a process, gets no new slot either.
    """
    log_decision(None, Act.TERMINATED, allocation)
    order_stop(allocation, EndReason.UNDERUTILIZATION, now)
    until = now.replace(microsecond=0) + policy.wait_after_termination
    BorrowingBan.objects.create(allocation=allocation, person=allocation.requester, until=until)
    if not allocation.ran_a_process:
        return None
    return Wait.objects.create(
        allocation=allocation, person=allocation.requester, until=until, idle_since=idle_since
    )


def cancel(allocation: Allocation, now: datetime) -> None:
    allocation.state, allocation.end_reason = State.ENDED, EndReason.CANCELLED
    allocation.starts_at = allocation.ends_at = allocation.waits_for = None
    allocation.ended_at, allocation.wait_reason = now, ""
    allocation.save()
    allocation.placements.all().delete()
    credit_unused_hours([allocation], now)


def end(allocation: Allocation, now: datetime, forced: bool = False) -> None:
    """Release the GPUs.

    After a forced end, only processes marked with its number are still stopped.
    """
    allocation.state, allocation.ended_at, allocation.ordered_at = State.ENDED, now, None
    allocation.save()
    # A process that is still running counts as occupying these GPUs only from now.
    allocation.bound_gpus().exclude(busy_since=None).update(busy_since=now)
    allocation.holdings.kept().update(released_at=now)
    watch_for_restarts(allocation, now, whole_team=not forced)
    log_decision(None, Act.ENDED, allocation)


def update_from_readings(pk: int, policy: Policy, now: datetime) -> None:
    """Update a holder's state from the last reports of its nodes."""
    allocation = Allocation.objects.get(pk=pk)
    if allocation.state == State.STOPPING:
        if backend_of(allocation).has_stopped(allocation):
            end(allocation, now)
        elif not policy.restored_from:
            # The requester was told of the stop, even if the node could not be read at the time.
            new, told = _save_ordered_accounts(allocation), allocation.requester.unix_name
            notify_late_processes(allocation, [seen for seen in new if seen.user != told])
    elif allocation.is_running:
        if allocation.pause_wanted:
            _save_ordered_accounts(allocation)
        if allocation.ordered_at and backend_of(allocation).has_followed_pause(allocation):
            _complete_pause_or_resume(allocation, now)
        processes = processes_on_gpus(allocation)
        _track_activity(allocation, processes, policy, now)
        _report_outsiders(allocation, processes)


def _complete_pause_or_resume(allocation: Allocation, now: datetime) -> None:
    allocation.ordered_at = None
    if allocation.pause_wanted:
        allocation.state = State.PAUSED
        log_decision(None, Act.PAUSED, allocation)
    else:
        allocation.state = State.ACTIVE
        allocation.judged_from = max(now, allocation.exempt_until or now)
        log_decision(None, Act.RESUMED, allocation)
        notify_team("resumed", allocation)
        allocation.ordered_accounts = []
    allocation.save()


def _track_activity(
    allocation: Allocation, processes: ProcessesOnGpus, policy: Policy, now: datetime
) -> None:
    ran = allocation.ran_a_process or bool(processes.own or processes.shared)
    empty = processes.seen_after(now - policy.fresh_for) and not processes.everyone
    empty_since = (allocation.empty_since or now) if empty else None
    if (ran, empty_since) != (allocation.ran_a_process, allocation.empty_since):
        allocation.ran_a_process, allocation.empty_since = ran, empty_since
        allocation.save(update_fields=["ran_a_process", "empty_since"])
    gone = ran and empty_since is not None and now - empty_since >= policy.gone_after
    if gone and allocation.first_notice("gone") and not allocation.is_loan:  # which ends by itself
        link = allocation.get_absolute_url()
        outbox.send("finished_or_crashed", [allocation.requester], link, allocation=allocation)


def _report_outsiders(allocation: Allocation, processes: ProcessesOnGpus) -> None:
    """Mail about outsiders and shared processes: once per account, and several in one mail."""
    for kind, found in [("outsider", processes.outsiders), ("shared_process", processes.shared)]:
        unreported = {
            notice: seen
            for seen in found
            # NVML lists the team's own job, with no owner, for a while after it ends.
            if seen.user or not allocation.ran_a_process
            if (notice := f"{kind}:{seen.user}") not in allocation.notices
        }
        if unreported and allocation.notices.count("strangers") < MAX_OUTSIDER_MAILS:
            allocation.notices += ["strangers", *unreported]
            allocation.save(update_fields=["notices"])
            people = [allocation.requester, *Person.objects.sysadmins()]
            link = allocation.get_absolute_url()
            outbox.send(kind, people, link, allocation=allocation, found=[*unreported.values()])


def team_recipients(allocation: Allocation) -> list[Person]:
    """The requester, the PI, and anyone else who has work running there."""
    return [*allocation.contacts(), *people_with_processes(allocation)]


def notify_team(kind: str, allocation: Allocation, **context: object) -> None:
    link = allocation.get_absolute_url()
    outbox.send(kind, team_recipients(allocation), link, "", allocation=allocation, **context)


def notify_borrower(kind: str, loan: Allocation, by_mail: bool = False, **context: object) -> None:
    """By default, a loan's routine news goes only to the inbox. `gpu run` also shows it."""
    send = outbox.send if by_mail else outbox.send_as_routine
    send(kind, [loan.requester], loan.get_absolute_url(), "", allocation=loan, **context)


def is_stuck(allocation: Allocation, policy: Policy, now: datetime) -> bool:
    if allocation.state != State.STOPPING or allocation.ordered_at is None:
        return False
    return now - allocation.ordered_at >= policy.stuck_after
