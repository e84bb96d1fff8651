"""What runs all day must not read years of ended allocations. The cost is counted, not timed."""

from copy import copy

import pytest
from django.db import connection

from scheduler_app.models import Allocation, Holding, Placement
from scheduler_app.services.allocations import release_allocation
from tests.support.world import DAY, MINUTE, fresh

pytestmark = pytest.mark.skipif(connection.vendor != "sqlite", reason="Counts SQLite's own steps")
PAST = 2000
# Once in five minutes, it looks for old credits of every allocation that a node has had.
PRUNES_CREDITS = 'DELETE FROM "monitoring_app_credit"'


def steps_by_statement(work):
    """How many instructions SQLite runs for the costliest call of each statement."""
    costs, running = {}, {"sql": "", "steps": 0}

    def begin(execute, sql, *rest):
        running.update(sql=sql, steps=0)
        return execute(sql, *rest)

    def step():
        running["steps"] += 10
        costs[running["sql"]] = max(costs.get(running["sql"], 0), running["steps"])

    connection.connection.set_progress_handler(step, 10)
    try:
        with connection.execute_wrapper(begin):
            work()
    finally:
        connection.connection.set_progress_handler(None, 0)
    return costs


def unsaved_copy(row, **changes):
    new = copy(row)
    vars(new).update(changes, id=None)
    return new


def repeat(ended, times):
    past = Allocation.objects.bulk_create(unsaved_copy(ended) for _ in range(times))
    for model in (Placement, Holding):
        for row in model.objects.filter(allocation=ended):
            model.objects.bulk_create(unsaved_copy(row, allocation_id=each.pk) for each in past)


def test_no_statement_of_a_sweep_a_report_or_gpu_status_reads_the_past(world, api):
    server = world.add_lender(gpus=2)
    ended = world.allocate(gpus=2)
    release_allocation(world.student, ended)
    world.advance_by_minutes(2 * MINUTE)
    world.skip_unmeasured(30 * DAY)
    repeat(fresh(ended), PAST)
    running, queued = world.allocate(), world.allocate(gpus=2)
    world.work(running)
    server.launch([each for each in server.cards if each not in server.cards_of(running)], "root")
    assert fresh(running).is_running and fresh(queued).is_waiting

    def a_while():
        world.advance_by_minutes(2 * MINUTE)
        assert api(world.outsider).get("loans/availability/")["nodes"]

    costs = steps_by_statement(a_while)
    assert len(costs) > 30
    slow = [
        f"{steps}: {sql[sql.find('FROM') :]}"
        for sql, steps in costs.items()
        if steps > PAST and not sql.startswith(PRUNES_CREDITS)
    ]
    assert not slow, "\n\n".join(slow)
