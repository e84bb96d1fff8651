"""Every figure against a separate sum over the raw minutes and the allocations' rows."""

from collections import Counter, defaultdict
from datetime import UTC, date
from decimal import Decimal
from itertools import product
from random import Random
from statistics import mean, median, quantiles
from zoneinfo import ZoneInfo

import pytest
from pytest import approx

from monitoring_app.models import Credit, IdleWarning, Reading
from monitoring_app.reports.sheets import FIGURES
from scheduler_app.models import Allocation, Gpu
from scheduler_app.services.allocations import release_allocation
from scheduler_app.services.manual_allocations import enter_running
from scheduler_app.services.queue import requeue_allocation
from tests.monitoring_app.reports.reading import csv_rows, report_for
from tests.support.world import A40, DAY, HOUR, MINUTE, confirm, fresh, santiago

SANTIAGO = ZoneInfo("America/Santiago")
SUMS = ["held", "measured", "used", "idle", "off_hours", "released", "terminated", "warnings"]
# A month's last day, the Saturday whose midnight changes the clocks, and that weekend's length
SEASONS = {
    "back": (date(2027, 3, 31), date(2027, 4, 3), [25, 24]),
    "forward": (date(2027, 8, 31), date(2027, 9, 4), [24, 23]),
}


def at(day, hour):
    return santiago(day.year, day.month, day.day, hour).astimezone(UTC)


def pass_time(world, busy, dice):
    for minutes in (100, 110, 150):
        for allocation in busy:
            for card in (card for server in world.servers for card in server.cards_of(allocation)):
                card.utilization = dice.choice([None, 4, 35.5, 80, 97, 100])
        world.advance_at_once(minutes * MINUTE)


def live_through(world, month_end, saturday):
    """Returns how many hours each allocation waited, as the story has it."""
    dice = Random(6)
    world.clock.move_to(at(month_end, 16) + 7 * MINUTE)
    world.set_policy(warn_after=50, remind_after=10, act_after=20)
    world.add_server("alpha", 2), world.add_server("beta", 2)
    gamma = world.add_server("gamma", 2, A40)
    wide = world.allocate(gpus=4, gpu_model="A100", hours=Decimal(9), priority="P1")
    behind = world.allocate(world.outsider, gpu_model="A100", hours=Decimal(200))
    cancelled = world.allocate(gpus=4, gpu_model="A100")
    idle = world.allocate(gpu_model="A40", priority="P3")
    moved_in = Allocation(
        project=world.other_project, requester=world.outsider, title="Moved in", duration=12 * HOUR
    )
    free = list(Gpu.objects.filter(node=gamma.node, holdings=None))
    confirm(enter_running, world.sysadmin, moved_in, free, started_at=world.now - 10 * HOUR)
    release_allocation(world.student, cancelled)
    world.work(wide), world.work(moved_in, 60), world.work(idle, 1)
    for minutes in (60, 60, 420, 1, 5):
        world.advance_at_once(minutes * MINUTE)
    assert (fresh(idle).end_reason, fresh(behind).state) == ("underutilization", "active")

    world.skip_unmeasured_to(at(saturday, 20) + 11 * MINUTE)
    again = requeue_allocation(world.student, idle)
    # As Slurm's would, its minutes go by its credits and not by its GPUs.
    floating = world.allocate(gpus=2, gpu_model="A100", hours=Decimal(5))
    Allocation.objects.filter(pk=floating.pk).update(floating=True)
    Credit.objects.bulk_create(
        Credit(
            allocation=floating,
            minute=world.now + n * MINUTE,
            utilization=dice.choice([None, 2, 70, 100]),
            power_w=dice.choice([None, 310]),
        )
        for n in range(300)
    )
    world.work(behind), world.work(again)
    pass_time(world, [behind, again], dice)
    release_allocation(world.student, again)
    world.advance_at_once(20 * MINUTE)
    assert fresh(behind).is_running
    waited = (fresh(behind).starts_at - fresh(wide).starts_at) / HOUR
    return {wide.pk: 0, behind.pk: waited, idle.pk: 0, again.pk: 0, floating.pk: 0}


def key_of(by, allocation, node, moment, since):
    day = moment.astimezone(SANTIAGO).date()
    return {
        "day": day,
        "week": max(day - day.weekday() * DAY, since),
        "month": max(day.replace(day=1), since),
        "project": allocation.project.name,
        "person": allocation.requester.username,
        "node": node.name,
        "priority": allocation.priority,
    }[by]


def raw_facts(now):
    """(allocation, node, moment, amounts) for the time held, each reading, warning and stop."""
    for allocation in Allocation.objects.exclude(starts_at=None).for_lists():
        start, stop = allocation.starts_at, allocation.stopped_at or now
        minutes = [start + n * MINUTE for n in range((stop - start) // MINUTE)]
        for placement in allocation.placements.all():
            node, gpus = placement.node, placement.gpus
            for hour, count in Counter(minute.replace(minute=0) for minute in minutes).items():
                local, held = hour.astimezone(SANTIAGO), count * gpus / 60
                off = local.weekday() > 4 or not 9 <= local.hour < 18
                yield allocation, node, hour, {"held": held, "off_hours": off * held}
            rows = Reading.objects.filter(gpu__in=allocation.bound_gpus().filter(node=node))
            each = (gpus if allocation.floating else 1) / 60
            for row in allocation.credits.all() if allocation.floating else rows:
                if start <= row.minute < stop and row.power_w is not None:
                    yield allocation, node, row.minute, {"energy_kwh": row.power_w / 60_000}
                if start <= row.minute < stop and row.utilization is not None:
                    amounts = {"measured": each, "used": each * row.utilization / 100}
                    amounts["idle"] = each * (row.utilization < 10)
                    yield allocation, node, row.minute, amounts
            how = {"released": "released", "underutilization": "terminated"}
            if name := how.get(allocation.end_reason):
                left = allocation.duration - (stop - start)
                yield allocation, node, stop, {name: gpus * left / HOUR}
    for warning in IdleWarning.objects.all():
        yield warning.allocation, warning.allocation.nodes[0], warning.issued_at, {"warnings": 1}


def assert_sums(figures, expected):
    found = {name: getattr(figures, name) for name in SUMS}
    assert found == approx({name: expected[name] for name in SUMS}, abs=1e-6)
    assert figures.energy_kwh == (
        approx(expected["energy_kwh"]) if expected["energy_kwh"] else None
    )


@pytest.mark.parametrize("season", SEASONS)
def test_totals_equal_the_raw_rows_across_a_months_end_and_a_clock_change(world, visit, season):
    month_end, saturday, weekend = SEASONS[season]
    waits = live_through(world, month_end, saturday)
    facts, sunday = list(raw_facts(world.now)), saturday + DAY
    assert all(any(amounts.get(name) for *_rest, amounts in facts) for name in SUMS)

    spans = [(month_end, sunday), (month_end, month_end), (month_end + DAY, saturday)]
    groupings = ["day", "week", "month", "project", "person", "node", "priority"]
    for (since, until), by in product(spans, groupings):
        total, groups = Counter(), defaultdict(Counter)
        for allocation, node, moment, amounts in facts:
            if since <= moment.astimezone(SANTIAGO).date() <= until:
                total.update(amounts)
                groups[key_of(by, allocation, node, moment, since)].update(amounts)
        report = report_for(world.sysadmin, since=str(since), until=str(until), by=by)
        assert_sums(report.total, total)
        assert groups.keys() <= report.rows.keys()
        for key, figures in report.rows.items():
            assert_sums(figures, groups[key])

    whole = {"since": str(month_end), "until": str(sunday)}
    for name, value in [("node", "beta"), ("priority", "P3"), ("project", "Glacier imagery")]:
        total = Counter()
        for allocation, node, moment, amounts in facts:
            if key_of(name, allocation, node, moment, month_end) == value:
                total.update(amounts)
        assert_sums(report_for(world.sysadmin, **whole, **{name: value}).total, total)

    total = report_for(world.sysadmin, **whole).total
    assert total.waits == approx(waits)
    assert (total.wait_median, total.wait_mean) == (median(waits.values()), mean(waits.values()))
    assert total.wait_p90 >= quantiles(waits.values(), n=10, method="inclusive")[-1]
    behind = csv_rows(visit(world.sysadmin).get("/reports/allocations.csv", whole))
    assert sum(float(row["Held (GPU-hours)"]) for row in behind) == approx(total.held, abs=1e-3)
    assert sum(float(row["Used (GPU-hours)"]) for row in behind) == approx(total.used, abs=1e-3)

    def snapshot():
        rows = report_for(world.sysadmin, **whole, by="day").rows
        return {day: {name: getattr(row, name) for name in FIGURES} for day, row in rows.items()}

    world.skip_unmeasured(DAY)
    before = snapshot()
    assert [before[day]["capacity"] / 6 for day in (saturday, sunday)] == weekend
    world.skip_unmeasured(8 * DAY)
    world.advance_at_once(10 * MINUTE)
    assert not Reading.objects.filter(minute__lt=world.now - HOUR).exists()
    assert not Credit.objects.exists()
    assert snapshot() == {day: approx(figures, abs=1e-6) for day, figures in before.items()}


def test_projects_with_equal_hours_are_in_order_of_name_however_the_hours_were_summed(world):
    """As floats, 0.1 + 0.2 is more than 0.3."""
    world.add_server("alpha", 1)
    teams = sorted(
        [(world.project.name, world.student), (world.other_project.name, world.outsider)]
    )
    for (_name, person), runs in zip(teams, ([18], [6, 12]), strict=True):
        for minutes in runs:
            allocation = world.allocate(person)
            world.skip_unmeasured(minutes * MINUTE)
            release_allocation(person, allocation)
            world.skip_unmeasured(10 * MINUTE)
    rows = report_for(world.sysadmin, by="project").rows
    assert [(name, row.held) for name, row in rows.items()] == [(name, 0.3) for name, _ in teams]
