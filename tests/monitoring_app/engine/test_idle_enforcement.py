"""From a node's reports to a warning and a stop."""

from datetime import timedelta

import pytest

from core_app.models import Policy
from monitoring_app.engine import idle_enforcement
from monitoring_app.models import Reading, Watch
from monitoring_app.queries.countdown import countdown
from monitoring_app.queries.readings import series
from tests.support.idle import idling, outcomes, warned
from tests.support.world import HOUR, MINUTE, START, fresh, outcome

ACTIVE = ("active", "")
TERMINATING = ("stopping", "underutilization")


def clock_of(world, allocation):
    return countdown(fresh(allocation), Policy.current(), world.now)


def test_after_ten_busy_hours_the_warning_comes_at_241_minutes_and_the_stop_120_later(world):
    world.add_server(gpus=1)
    allocation = world.allocate()
    world.work(allocation, 95)
    world.advance_at_once(10 * HOUR)
    world.use(allocation, 0)

    world.advance_at_once(240 * MINUTE)
    assert outcomes(allocation) == []
    world.advance_by_minutes(MINUTE)
    assert world.told("warning") == [world.student, world.pi]
    assert clock_of(world, allocation).deadline == world.now + 2 * HOUR

    world.advance_at_once(119 * MINUTE)
    assert outcome(allocation) == ACTIVE
    world.advance_by_minutes(MINUTE)
    assert outcome(allocation) == TERMINATING
    assert outcomes(allocation) == ["terminated"]


def test_the_warning_gives_the_average_the_deadline_and_a_link(world, mailoutbox):
    world.add_server(gpus=1)
    allocation = world.allocate()
    world.work(allocation, 9.96)
    world.advance_at_once(241 * MINUTE)

    body = next(mail.body for mail in mailoutbox if "Underutilization" in mail.subject)
    assert "idle for 4 h 1 min, with an average utilization of 9.9 %" in body
    assert "on Mon 1 Mar 2027, 16:01 (UTC-03), its processes will be terminated" in body
    assert f"/allocations/{allocation.pk}/\n\n-- \n" in body


def test_a_steady_15_percent_ten_minutes_before_the_deadline_is_not_stopped(world):
    world.add_server(gpus=1)
    allocation = warned(world)
    world.advance_at_once(110 * MINUTE)
    world.use(allocation, 15)

    world.advance_by_minutes(19 * MINUTE)
    assert (outcome(allocation), outcomes(allocation)) == (ACTIVE, ["open"])
    world.advance_by_minutes(MINUTE)
    assert (outcome(allocation), outcomes(allocation)) == (ACTIVE, ["corrected"])
    assert world.told("corrected") == [world.student, world.pi]


def test_three_minutes_of_full_load_correct_a_warning_and_two_do_not(world):
    world.add_server(gpus=1)
    allocation = warned(world)
    world.use(allocation, 100)
    world.advance_by_minutes(2 * MINUTE)
    assert outcomes(allocation) == ["open"]
    world.advance_by_minutes(MINUTE)
    assert outcomes(allocation) == ["corrected"]


@pytest.mark.parametrize(
    ("burst", "every", "expected"),
    [(1, 60, "terminated"), (3, 60, "corrected"), (3, 240, "corrected")],
)
def test_short_bursts_do_not_hide_idleness(world, burst, every, expected):
    world.add_server(gpus=1)
    allocation = idling(world)
    for _round in range(480 // every):
        world.use(allocation, 0)
        world.advance_by_minutes((every - burst) * MINUTE, step=every * MINUTE / 2)
        world.use(allocation, 100)
        world.advance_at_once(burst * MINUTE)
    assert outcomes(allocation)[0] == expected


@pytest.mark.parametrize(("utilization", "expected"), [(10.0, []), (9.9, ["open"])])
def test_exactly_ten_percent_is_not_idle(world, utilization, expected):
    world.add_server(gpus=3)
    allocation = world.allocate(gpus=3)
    world.work(allocation, utilization)
    world.advance_at_once(5 * HOUR)
    assert outcomes(allocation) == expected


def test_readings_follow_the_uuid_when_a_node_renumbers_its_gpus(world):
    server = world.add_server(gpus=2)
    idle, busy = idling(world), world.allocate(world.outsider)
    world.work(busy, 100)
    world.advance_at_once(10 * MINUTE)
    server.cards.reverse()
    world.advance_at_once(5 * HOUR)

    assert (outcomes(idle), outcomes(busy)) == (["open"], [])
    assert [gpu.index for gpu in idle.bound_gpus()] == [1]


def test_a_minute_is_the_mean_over_all_of_an_allocations_nodes(world):
    alpha, _beta = world.add_server("alpha", gpus=1), world.add_server("beta", gpus=1)
    allocation = idling(world, gpus=2)
    alpha.cards[0].utilization = 20
    world.advance_at_once(5 * HOUR)
    assert outcomes(allocation) == []
    alpha.cards[0].utilization = 19
    world.advance_at_once(241 * MINUTE)
    assert allocation.warnings.get().average == 9.5


def test_minutes_wait_for_every_node_and_count_once_the_last_has_caught_up(world):
    world.add_server("alpha", gpus=1)
    beta = world.add_server("beta", gpus=1)
    allocation = idling(world, gpus=2)
    beta.online = False
    world.advance_at_once(5 * HOUR)
    assert outcomes(allocation) == []

    beta.report([row for n in range(300) for row in beta.readings(START + n * MINUTE)])
    world.sweep()
    assert allocation.warnings.get().idle_for == 5 * HOUR


def test_a_gpu_that_cannot_be_read_is_unknown_and_never_warned(world):
    server = world.add_server(gpus=2)
    allocation = idling(world, gpus=2)
    server.cards[0].utilization, server.cards[0].fault = None, "not_supported"
    world.advance_by_minutes(7 * HOUR, step=HOUR)

    assert outcomes(allocation) == []
    assert {point.utilization for point in series(allocation, START, world.now)} == {None}
    assert [gpu.fault for gpu in allocation.bound_gpus()] == ["not_supported", ""]


@pytest.mark.parametrize("nonsense", [4294967295, 100.5, -1, float("nan")])
def test_one_impossible_reading_is_dropped_and_the_warning_is_still_sent(world, nonsense):
    world.add_server(gpus=1)
    allocation = idling(world)
    world.advance_at_once(HOUR)
    world.use(allocation, nonsense)
    world.advance_by_minutes(MINUTE)
    world.use(allocation, 0)

    world.advance_at_once(3 * HOUR)
    assert outcomes(allocation) == []
    world.advance_by_minutes(MINUTE)
    assert allocation.warnings.get().average == 0
    assert Reading.objects.filter(utilization=None).count() == 1


def test_when_readings_stop_after_a_warning_nothing_is_stopped(world):
    server = world.add_server(gpus=1)
    allocation = warned(world)
    assert not clock_of(world, allocation).stale
    server.online = False
    world.advance_by_minutes(5 * HOUR, step=HOUR)

    assert outcome(allocation) == ACTIVE
    assert clock_of(world, allocation).stale
    assert world.told("blind") == [world.sysadmin]

    server.online = True
    world.advance_by_minutes(MINUTE)
    assert (outcome(allocation), outcomes(allocation)) == (ACTIVE, ["lapsed"])


@pytest.mark.parametrize(("unknown", "expected"), [(15, "open"), (16, "lapsed")])
def test_a_warning_lapses_at_the_16th_unknown_minute_in_a_row(world, unknown, expected):
    world.add_server(gpus=1)
    allocation = warned(world)
    world.use(allocation, None)
    world.advance_at_once(unknown * MINUTE)
    assert outcomes(allocation) == [expected]


def test_unknown_minutes_move_the_deadline(world):
    world.add_server(gpus=1)
    allocation = warned(world)
    deadline = clock_of(world, allocation).deadline
    world.use(allocation, None)
    world.advance_at_once(10 * MINUTE)
    world.use(allocation, 0)
    world.advance_at_once(119 * MINUTE)

    assert outcome(allocation) == ACTIVE
    assert clock_of(world, allocation).deadline == deadline + 10 * MINUTE
    world.advance_by_minutes(MINUTE)
    assert outcome(allocation) == TERMINATING


def test_nothing_is_sent_or_stopped_on_a_backlog_until_it_reaches_the_present(world):
    server = world.add_server(gpus=1)
    allocation = warned(world)
    since = world.now
    world.clock.shift(3 * HOUR)
    backlog = [row for n in range(180) for row in server.readings(since + n * MINUTE)]

    server.report(backlog[:-3])
    world.sweep()
    assert outcome(allocation) == ACTIVE
    assert not world.mails("warning_reminder")

    server.report(backlog[-3:])
    world.sweep()
    assert outcome(allocation) == TERMINATING


def test_a_backlog_that_ends_in_work_stops_nothing(world):
    server = world.add_server(gpus=1)
    allocation = warned(world)
    since = world.now
    world.clock.shift(3 * HOUR)
    backlog = [row for n in range(180) for row in server.readings(since + n * MINUTE)]
    backlog[-1]["utilization"] = 100
    server.report(backlog)
    world.sweep()
    assert outcome(allocation) == ACTIVE


def test_one_allocation_whose_check_raises_spares_all_the_others(world, monkeypatch, caplog):
    for name in ("alpha", "beta", "gamma"):
        world.add_server(name, gpus=1)
    idle, short, broken = idling(world), world.allocate(hours=4), idling(world)
    real = idle_enforcement.known_minutes_of

    def failing(allocations, *span):
        if broken in allocations:
            raise RuntimeError("this node's readings are corrupt")
        return real(allocations, *span)

    monkeypatch.setattr(idle_enforcement, "known_minutes_of", failing)
    world.advance_at_once(241 * MINUTE)

    assert (outcomes(idle), outcomes(broken)) == (["open"], [])
    assert outcome(short) == ("stopping", "time_limit")
    assert "corrupt" in caplog.text
    caplog.clear()


def test_full_vram_does_not_excuse_idleness(world):
    server = world.add_server(gpus=1)
    allocation = world.allocate()
    world.work(allocation, 3)
    server.cards[0].memory_mib = 38912
    world.advance_at_once(241 * MINUTE)
    assert outcomes(allocation) == ["open"]


def test_a_reading_that_arrives_twice_counts_once_and_its_first_copy_stands(world):
    server = world.add_server(gpus=1)
    allocation = idling(world)
    world.advance_at_once(10 * MINUTE)
    server.cards[0].utilization = 100
    server.report(server.readings(START) * 2 + server.readings(world.now - MINUTE))
    world.sweep()

    assert [point.utilization for point in series(allocation, START, world.now)] == [0] * 10
    assert Watch.objects.get().stretch.known == 10


def test_readings_out_of_order_are_judged_in_order(world):
    server = world.add_server(gpus=1)
    idling(world)
    world.clock.shift(3 * MINUTE)
    server.report([server.readings(START + n * MINUTE)[0] | {"utilization": n} for n in (2, 0, 1)])
    world.sweep()
    assert Watch.objects.get().stretch.recent == (0, 1, 2)


def test_a_reading_behind_the_cursor_is_plotted_and_never_judged(world):
    server = world.add_server(gpus=1)
    allocation = idling(world)
    world.clock.shift(MINUTE)
    world.advance_by_minutes(2 * MINUTE)
    server.report(server.readings(START))
    world.sweep()

    assert len(series(allocation, START, world.now)) == 3
    assert Watch.objects.get().stretch.known == 2


@pytest.mark.parametrize("offset", [timedelta(0), MINUTE, 5 * HOUR, -timedelta(seconds=90)])
def test_a_minute_that_is_unfinished_or_off_the_grid_is_dropped(world, offset):
    server = world.add_server(gpus=1)
    idling(world)
    world.advance_at_once(10 * MINUTE)
    server.report(server.readings(world.now + offset))
    world.sweep()

    assert Reading.objects.count() == 10
    assert (server.node.reported_until, Watch.objects.get().cursor) == (world.now, world.now)


def test_a_node_cannot_report_for_another_nodes_gpus(world):
    alpha, beta = world.add_server("alpha", gpus=1), world.add_server("beta", gpus=1)
    world.clock.shift(MINUTE)
    beta.report(alpha.readings(START))
    assert not Reading.objects.exists()


def test_idleness_before_an_allocation_began_is_not_held_against_it(world):
    world.add_server(gpus=1)
    world.advance_at_once(5 * HOUR)
    allocation = idling(world)
    world.advance_at_once(4 * HOUR)
    assert outcomes(allocation) == []
