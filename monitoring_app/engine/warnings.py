"""Issues an idle warning, sends its reminder, and then acts on it or closes it."""

from datetime import datetime

from core_app.engine import outbox
from core_app.engine.decision_log import log_decision
from core_app.models import Act, IdleAction, Mail, Person, Policy
from core_app.utils.formats import format_percent
from monitoring_app.models import IdleWarning, Watch
from monitoring_app.queries.countdown import deadline_of
from monitoring_app.queries.enforcement_blockers import enforcement_blocker, enforcement_blocker_now
from monitoring_app.rules.idle_rule import Stretch, average
from scheduler_app.engine import lifecycle
from scheduler_app.models import Allocation, BorrowingBan
from scheduler_app.queries.loans.lenders import lending_nodes
from scheduler_app.queries.queue import may_requeue
from scheduler_app.queries.team_processes import people_with_processes

Outcome = IdleWarning.Outcome


def issue_warning(allocation: Allocation, stretch: Stretch, policy: Policy, now: datetime) -> None:
    only_warn = enforcement_blocker(allocation, policy)
    warning = allocation.warnings.create(
        issued_at=now,
        average=average(stretch.recent[-policy.warn_after :]),
        idle_for=stretch.known * policy.minute,
        action=IdleAction.WARN_ONLY if only_warn else policy.idle_action,
    )
    log_decision(None, Act.WARNED, allocation, detail=format_percent(warning.average))
    team = allocation.contacts()
    repeated = allocation.warnings.count() >= policy.copy_sysadmins_from
    people = [
        *team,
        *_unwarned_teammates(warning),
        *(Person.objects.sysadmins() if repeated else []),
    ]
    deadline = deadline_of(stretch, policy.floor_minute(now), now, policy, now)
    mails = _send("warning", people, warning, policy, deadline)
    warning.mails.set(mail for mail in mails if mail.recipient in team)


def warn_newcomers(warning: IdleWarning, watch: Watch, policy: Policy, now: datetime) -> None:
    """Send an open warning to teammates who have started a process since it was issued.

    If every recipient was deactivated before the mail was accepted, send it to the new contacts.
    """
    warning.allocation = allocation = watch.allocation
    if not (watch.stretch and watch.stretch.warned and allocation.ordered_at is None):
        return
    deadline = deadline_of(watch.stretch, watch.cursor, warning.accepted_at or now, policy, now)
    if people := _unwarned_teammates(warning):
        _send("warning", people, warning, policy, deadline)
    if not warning.accepted_at and not warning.mails.filter(recipient__is_active=True).exists():
        warning.mails.add(*_send("warning", allocation.contacts(), warning, policy, deadline))


def _unwarned_teammates(warning: IdleWarning) -> list[Person]:
    allocation = warning.allocation
    return [
        person
        for person in people_with_processes(allocation)
        if person not in allocation.contacts()
        if allocation.first_notice(f"warning {warning.pk}:{person.pk}")
    ]


def send_reminder(allocation: Allocation, stretch: Stretch, policy: Policy, now: datetime) -> None:
    warning = allocation.warnings.open().get()
    if warning.acknowledged_at is None:
        judged_until, accepted_at = allocation.watch.cursor, warning.accepted_at or now
        deadline = deadline_of(stretch, judged_until, accepted_at, policy, now)
        people = [*lifecycle.team_recipients(allocation), *Person.objects.sysadmins()]
        _send("warning_reminder", people, warning, policy, deadline)


def _send(
    kind: str, people: list[Person], warning: IdleWarning, policy: Policy, deadline: datetime
) -> list[Mail]:
    allocation = warning.allocation
    context = {"allocation": allocation, "warning": warning, "policy": policy, "deadline": deadline}
    return outbox.send(kind, people, allocation.get_absolute_url(), "", **context)


def enforce_warning(
    allocation: Allocation, policy: Policy, now: datetime, idle_since: datetime | None = None
) -> None:
    """Pause or terminate, unless enforcement is blocked. If it is, the rule retries each minute."""
    warning = allocation.warnings.open().get()
    if warning.action == IdleAction.WARN_ONLY or enforcement_blocker_now(allocation, policy, now):
        return
    link = allocation.get_absolute_url()
    if warning.action == IdleAction.PAUSE:
        close_warning(allocation, Outcome.PAUSED, now)
        lifecycle.order_pause(allocation, now)
        people = [*lifecycle.team_recipients(allocation), *Person.objects.sysadmins()]
        outbox.send("paused", people, link, allocation=allocation)
    else:
        close_warning(allocation, Outcome.TERMINATED, now)
        wait = lifecycle.terminate_idle(allocation, policy, now, idle_since)
        again = may_requeue(allocation)
        bans = BorrowingBan.objects.in_force(now).filter(allocation=allocation)
        ban = bans.first() if lending_nodes() else None
        lifecycle.notify_team(
            "terminated", allocation, wait=wait, ban=ban, policy=policy, may_requeue=again
        )


def close_warning(allocation: Allocation, outcome: Outcome, now: datetime) -> None:
    closed = allocation.warnings.open().update(outcome=outcome, closed_at=now)
    if closed and outcome == Outcome.CORRECTED:
        log_decision(None, Act.CORRECTED, allocation)
        lifecycle.notify_team("corrected", allocation)
