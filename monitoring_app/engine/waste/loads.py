"""Keeps each team's peaks of CPU and RAM, and reports use that stays far over the booking (§1.1).

It makes a fixed number of queries, and one for each node that runs Slurm jobs.
It writes only the peaks that have risen or are far over.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from django.db.models import Sum

from core_app.engine import outbox
from core_app.engine.lock import plan_lock
from core_app.models import Person, Policy
from monitoring_app.models import NodeVitals, Peak
from monitoring_app.node.vitals import Load
from monitoring_app.queries.teams import members_of, team_accounts
from monitoring_app.rules.loads import SPARE, SUSTAINED_FOR, Holder, is_far_over, owner_of
from scheduler_app.backends import backend_of
from scheduler_app.engine.lifecycle import team_recipients
from scheduler_app.models import Allocation, Holding, Node
from scheduler_app.models.allocations import RUNNING

CORES, RAM_GB = Peak.Resource.values


class Figures(NamedTuple):
    """The columns of a `Peak`, because building thousands of models is slow."""

    used: float
    booked: int
    minutes_over: int = 0
    counted_at: datetime | None = None


@dataclass
class Team:
    """A running allocation, and what its nodes last measured of it."""

    accounts: set[str]
    starts_at: datetime
    booked: dict[str, int]
    used: dict[str, float] = field(default_factory=dict)
    measured_at: datetime | None = None  # on the node that reported last


def record_loads(policy: Policy, now: datetime) -> None:
    fresh = NodeVitals.objects.filter(at__gt=now - policy.fresh_for, at__lte=now)
    nodes = [row for row in fresh.values_list("node", "at", "data__loads") if row[2]]
    if not nodes:
        return
    teams = _teams()
    _attribute(nodes, teams)
    stored = Peak.objects.filter(allocation__state__in=RUNNING)
    rows = stored.values_list("allocation", "resource", *Figures._fields)
    peaks = {(pk, resource): Figures(*figures) for pk, resource, *figures in rows}
    changed, sustained = [], defaultdict(list)
    for pk, team in teams.items():
        for resource, measured in team.used.items():
            used, booked = round(measured, 1), team.booked[resource]
            before = peaks.get((pk, resource))
            after = _with_measurement(before, used, booked, resource, team.measured_at)
            if after != before:
                changed.append(Peak(allocation_id=pk, resource=resource, **after._asdict()))
                if after.minutes_over == SUSTAINED_FOR:
                    sustained[pk].append(Peak(resource=resource, used=used, booked=booked))
    # The mails go first, so that one that fails is tried again in the next minute.
    for pk, excesses in sustained.items():
        _report(pk, excesses, policy)
    Peak.objects.bulk_create(
        changed,
        update_conflicts=True,
        unique_fields=["allocation", "resource"],
        update_fields=Figures._fields,
    )


def _teams() -> dict[int, Team]:
    running = Allocation.objects.running().order_by()
    rows = running.values_list(
        "pk", "project", "requester__unix_name", "ordered_accounts", "is_loan", "starts_at"
    ).annotate(cores=Sum("placements__cpus", default=0), ram=Sum("placements__ram_gb", default=0))
    members = members_of({project for _pk, project, *_rest in rows})
    teams = {}
    for pk, project, requester, ordered, is_loan, starts_at, cores, ram_gb in rows:
        accounts = team_accounts(requester, ordered, is_loan, members[project])
        teams[pk] = Team(accounts, starts_at, {CORES: cores, RAM_GB: ram_gb})
    return teams


def _attribute(nodes: list[tuple[int, datetime, list[Load]]], teams: dict[int, Team]) -> None:
    """Add each load to the team that it clearly belongs to."""
    held: defaultdict[int, defaultdict[int, set[str]]] = defaultdict(lambda: defaultdict(set))
    for node, pk, uuid in Holding.objects.live().values_list(
        "gpu__node", "allocation", "gpu__uuid"
    ):
        if pk in teams:
            held[node][pk].add(uuid)
    with_jobs = [node for node, _at, loads in nodes if any("slurm_job" in each for each in loads)]
    jobs = {n.pk: backend_of(n).job_owners(n) for n in Node.objects.filter(pk__in=with_jobs)}
    for node, at, loads in nodes:
        job_owners = jobs.get(node, {})
        holders = [Holder(pk, teams[pk].accounts, gpus) for pk, gpus in held[node].items()]
        for load in loads:
            mark, job = load.get("allocation"), (load.get("slurm_job", ""), load["user"])
            if job in job_owners and (mark := job_owners[job]) is None:
                continue  # a job that Slurm runs outside the portal's reservations
            owner = owner_of(load["user"], load["gpus"], mark, holders)
            if owner is None or at < teams[owner].starts_at:
                continue
            team, ram_mib = teams[owner], load["ram_mib"]
            team.measured_at = max(at, team.measured_at or at)
            for resource, amount in [(CORES, load["cores"]), (RAM_GB, ram_mib and ram_mib / 1024)]:
                if amount is not None:
                    team.used[resource] = team.used.get(resource, 0) + amount


def _with_measurement(
    before: Figures | None, used: float, booked: int, resource: str, at: datetime | None
) -> Figures:
    after = before or Figures(used, booked)
    if used > after.used:
        after = after._replace(used=used, booked=booked)
    if not is_far_over(used, booked, SPARE[resource]):
        return after._replace(minutes_over=0)
    if at == after.counted_at or after.minutes_over >= SUSTAINED_FOR:
        return after
    return after._replace(minutes_over=after.minutes_over + 1, counted_at=at)


def _report(pk: int, excesses: list[Peak], policy: Policy) -> None:
    with plan_lock():
        allocation = Allocation.objects.get(pk=pk)
        new = [each for each in excesses if allocation.first_notice(Peak.notice_of(each.resource))]
        if new:
            people = [*team_recipients(allocation), *Person.objects.sysadmins()]
            context = {"excesses": new, "span": SUSTAINED_FOR * policy.minute}
            link = allocation.get_absolute_url()
            outbox.send("over_booking", people, link, "", allocation=allocation, **context)
