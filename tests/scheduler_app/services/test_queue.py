"""Order, firm slots and their mails, late starts, unavailable hardware and Start now."""

from datetime import timedelta

import pytest
from django.core.exceptions import PermissionDenied

from core_app.errors import Refused
from requests_app.services.review import Review, approve_request
from scheduler_app.engine import planning
from scheduler_app.models import Allocation, Node, Placement
from scheduler_app.queries.wait_reasons import wait_explained
from scheduler_app.services.allocations import release_allocation
from scheduler_app.services.queue import start_now
from tests.support.world import A40, DAY, HOUR, MINUTE, START, fresh, santiago

GAP = 5 * MINUTE
OFFICE_HOURS = {"nights": False, "weekends": False, "holidays": False}


def in_order(*allocations):
    starts = [fresh(allocation).starts_at for allocation in allocations]
    return starts == sorted(set(starts))


def test_the_order_is_priority_then_flexibility_then_submission(world):
    world.add_server(gpus=1)
    world.allocate(hours=48)
    low, rigid = world.allocate(priority="P3"), world.allocate(holidays=False)
    early, late = world.allocate(), world.allocate()
    urgent = world.allocate(priority="P1", holidays=False)
    assert in_order(urgent, early, late, rigid, low)


def test_rank_counts_from_submission_and_not_from_approval(world):
    world.add_server(gpus=1)
    world.allocate(hours=48)
    request = world.submit()
    world.skip_unmeasured(MINUTE)
    later = world.allocate()
    assert in_order(approve_request(world.sysadmin, request, Review("P2")), later)


def test_a_short_job_backfills_only_where_it_delays_nobody(world):
    world.add_server(gpus=2)
    world.allocate(hours=48)
    wide = world.allocate(gpus=2, priority="P1")
    too_long, fits = world.allocate(hours=49), world.allocate(hours=48)
    assert (too_long.state, fits.state) == ("queued", "active")
    assert fresh(wide).starts_at == wide.starts_at == START + 48 * HOUR + GAP


@pytest.mark.parametrize("need", [{"cpus": 60}, {"ram_gb": 500}, {"storage_gb": 600}])
def test_cores_ram_and_storage_must_fit_as_well_as_gpus(world, need):
    world.add_server(gpus=4)
    first, second = world.allocate(**need), world.allocate(**need)
    assert second.starts_at == first.ends_at + GAP
    assert "Clinical language holds" in wait_explained(second)


def test_an_exclusive_node_has_one_allocation_at_a_time(world):
    world.add_server(gpus=4)
    Node.objects.update(exclusive=True)
    first, second = world.allocate(), world.allocate()
    assert second.starts_at == first.ends_at + GAP


def test_more_gpus_than_a_node_holds_are_whole_nodes_of_one_model_at_once(world):
    world.add_server("alpha", gpus=2)
    world.add_server("beta", gpus=2, model=A40)
    gamma = world.add_server("gamma", gpus=2)
    small = world.allocate(node=gamma.node, hours=1)
    wide = world.allocate(gpus=3)
    assert (wide.node_names, wide.starts_at) == ("alpha + gamma", small.ends_at + GAP)
    world.skip_unmeasured(HOUR)
    world.skip_unmeasured(GAP)
    assert wide.bound_gpus().count() == 4


@pytest.mark.parametrize(
    ("ticked", "earliest", "start"),
    [
        ([], (3, 1, 18), (3, 2, 9)),
        (["nights"], (3, 1, 18), (3, 1, 18)),
        (["nights"], (3, 6, 12), (3, 8, 0)),
        (["weekends"], (3, 6, 22), (3, 7, 9)),
        (["nights", "weekends"], (3, 26, 12), (3, 28, 0)),  # Good Friday and Holy Saturday
        (["holidays"], (3, 26, 12), (3, 26, 12)),
        ([], (3, 10, 12), (3, 11, 9)),  # the extra day off
    ],
)
def test_a_start_is_planned_only_where_every_box_that_applies_is_ticked(
    world, ticked, earliest, start
):
    world.set_policy(extra_holidays="2027-03-10")
    world.add_server(gpus=1)
    boxes = OFFICE_HOURS | dict.fromkeys(ticked, True)
    allocation = world.allocate(earliest_start=santiago(2027, *earliest), **boxes)
    assert allocation.starts_at == santiago(2027, *start)


def test_a_pinned_start_overrides_flexibility_and_never_moves_up(world):
    world.add_server(gpus=1)
    night = santiago(2027, 3, 6, 3)
    allocation = world.allocate(pinned_start=night, **OFFICE_HOURS)
    world.skip_unmeasured(HOUR)
    assert (fresh(allocation).starts_at, fresh(allocation).firm) == (night, True)
    assert "pinned" in wait_explained(fresh(allocation))


def test_a_slot_turns_firm_24_hours_before_its_start_and_the_team_is_told_once(world):
    world.add_server(gpus=1)
    world.allocate(world.outsider, hours=48)
    allocation = world.allocate()
    world.skip_unmeasured_to(allocation.starts_at - DAY - MINUTE)
    assert not fresh(allocation).firm
    world.advance_by_minutes(3 * MINUTE)
    assert world.told("slot_firm") == [world.student, world.pi]

    world.allocate(world.outsider, priority="P1")
    assert fresh(allocation).starts_at == allocation.starts_at


def test_a_tentative_slot_gives_way_to_a_higher_rank_until_it_has_waited_seven_days(world):
    world.add_server(gpus=1)
    world.allocate(hours=300)
    low = world.allocate(priority="P3")
    world.skip_unmeasured(7 * DAY - MINUTE)
    ahead = world.allocate(world.outsider, priority="P1")
    world.skip_unmeasured(MINUTE)
    assert in_order(ahead, low, world.allocate(world.outsider, priority="P1", hours=25))


@pytest.mark.parametrize("sooner", [True, False])
def test_a_firm_slot_moves_earlier_only_if_it_opted_in(world, sooner):
    world.add_server(gpus=1)
    first, second = world.allocate(hours=10), world.allocate(start_sooner=sooner)
    release_allocation(world.student, first)
    assert fresh(second).starts_at == (world.now + GAP if sooner else second.starts_at)


def test_a_firm_slots_move_is_mailed_from_30_minutes_and_at_most_hourly(world):
    world.add_server(gpus=1)
    world.allocate(world.outsider, hours=10)
    blockers = [world.allocate(world.outsider, hours=hours) for hours in (1, 0.25, 0.25)]
    world.allocate()
    world.skip_unmeasured(HOUR)
    sent = []
    for blocker in reversed(blockers):
        release_allocation(world.outsider, blocker)
        sent.append(len(world.mails("slot_moved", world.student)))
    for wait in (59 * MINUTE, MINUTE, HOUR):
        world.skip_unmeasured(wait)
        sent.append(len(world.mails("slot_moved", world.student)))
    assert sent == [0, 1, 1, 1, 2, 2]


def test_a_team_is_told_when_its_firm_slot_changes_node_though_not_time(world):
    alpha, _beta = world.add_server("alpha", gpus=1), world.add_server("beta", gpus=1)
    allocation = world.allocate(earliest_start=world.now + 10 * HOUR)
    assert allocation.node_names == "alpha"
    alpha.online = False
    world.skip_unmeasured(HOUR)
    assert fresh(allocation).starts_at == allocation.starts_at
    assert "on beta" in world.mails("slot_moved", world.student)[0].body


def test_the_team_is_mailed_its_gpus_at_the_start(world):
    world.add_server(gpus=1)
    world.allocate()
    assert world.told("started") == [world.student, world.pi]
    assert "GPU-alpha-0" in world.mails("started")[0].body


def test_a_late_start_keeps_its_full_time_whatever_the_hour_and_those_behind_slip_equally(world):
    server = world.add_server(gpus=1)
    late = world.allocate(earliest_start=santiago(2027, 3, 1, 17, 50), hours=2, **OFFICE_HOURS)
    behind = world.allocate(world.outsider, hours=10)
    world.skip_unmeasured_to(late.starts_at - MINUTE)
    server.launch(server.cards, "outsider")
    world.advance_by_minutes(21 * MINUTE, step=7 * MINUTE)
    assert fresh(late).state == "starting"

    server.cards[0].processes.clear()
    server.report()
    world.sweep()
    assert fresh(late).starts_at == late.starts_at + 20 * MINUTE
    assert fresh(late).ends_at == late.ends_at + 20 * MINUTE
    assert fresh(behind).starts_at == behind.starts_at + 20 * MINUTE


def test_the_seconds_until_the_next_sweep_are_not_called_late(world):
    world.add_server(gpus=1)
    world.allocate(earliest_start=world.now + HOUR, hours=2)
    behind = world.allocate(world.outsider)
    world.skip_unmeasured(HOUR + timedelta(seconds=4))
    world.sweep()
    assert "Clinical language holds" in wait_explained(fresh(behind))


def test_an_allocation_starts_on_the_gpus_that_nobody_else_is_using(world):
    server = world.add_server(gpus=3)
    server.launch(server.cards[:1], "outsider")
    server.launch(server.cards[1:2], "student")
    server.report()
    assert server.cards_of(world.allocate()) == server.cards[2:]


def test_a_team_that_launched_its_job_early_does_not_stand_in_its_own_way(world):
    server = world.add_server(gpus=1)
    allocation = world.allocate(earliest_start=world.now + 10 * MINUTE)
    server.launch(server.cards, "student")
    world.advance_by_minutes(10 * MINUTE, step=2 * MINUTE)
    assert (fresh(allocation).state, fresh(allocation).starts_at) == ("active", world.now)


@pytest.mark.parametrize("doubt", ["silent", "unlisted"])
def test_nothing_starts_on_gpus_that_have_not_been_seen_lately(world, doubt):
    server = world.add_server(gpus=1)
    allocation = world.allocate(earliest_start=world.now + GAP)
    server.online = doubt != "silent"
    server.cards[0].processes = None if doubt == "unlisted" else []
    world.skip_unmeasured(GAP)
    assert fresh(allocation).state == "starting"


@pytest.mark.parametrize(("trouble", "minutes"), [("silent", 15), ("occupied", 30), ("stuck", 30)])
def test_unavailable_hardware_is_left_out_of_the_plan_until_it_is_seen_free(
    world, trouble, minutes
):
    server = world.add_server(gpus=1)
    if trouble == "stuck":
        holder = world.allocate(world.outsider)
        server.obeys = False
        release_allocation(world.outsider, holder)
    if trouble != "silent":
        server.launch(server.cards, "outsider")
    server.report()
    server.online = trouble != "silent"
    allocation = world.allocate(earliest_start=world.now + 2 * HOUR)

    world.skip_unmeasured((minutes - 1) * MINUTE)
    assert fresh(allocation).starts_at == allocation.starts_at
    world.skip_unmeasured(MINUTE)
    assert fresh(allocation).starts_at is None
    assert "No node that fits is available" in wait_explained(fresh(allocation))

    server.online = True
    server.cards[0].processes.clear()
    world.skip_unmeasured(MINUTE)
    assert fresh(allocation).starts_at == allocation.starts_at


def test_firm_slots_keep_their_order_through_an_outage(world):
    server = world.add_server(gpus=1)
    soon = world.now + HOUR
    low = world.allocate(priority="P3", earliest_start=soon, hours=2)
    high = world.allocate(priority="P1", earliest_start=soon, hours=2)
    server.online = False
    world.skip_unmeasured(5 * HOUR)
    server.online = True
    world.skip_unmeasured(MINUTE)
    assert (fresh(low).state, fresh(high).starts_at) == ("active", world.now + 2 * HOUR + GAP)


def test_one_start_that_raises_does_not_hold_up_the_others(world, monkeypatch, caplog):
    world.add_server(gpus=2)
    broken, sound = (world.allocate(earliest_start=world.now + HOUR) for _ in range(2))
    real = planning.start_if_free

    def failing(allocation, *rest):
        real(allocation, *rest)
        if allocation == broken:
            raise RuntimeError("half done")

    monkeypatch.setattr(planning, "start_if_free", failing)
    world.skip_unmeasured(HOUR)
    assert (fresh(broken).state, fresh(sound).state) == ("starting", "active")
    assert not broken.holdings.exists()
    caplog.clear()


def test_start_now_overrides_the_teams_own_hours_and_earliest_start(world):
    world.add_server(gpus=1)
    world.skip_unmeasured(10 * HOUR)
    allocation = world.allocate(earliest_start=world.now + 3 * DAY, **OFFICE_HOURS)
    with pytest.raises(PermissionDenied):
        start_now(world.teammate, allocation)
    start_now(world.student, allocation)
    assert (fresh(allocation).state, fresh(allocation).starts_at) == ("active", world.now)


def test_start_now_is_refused_if_it_would_delay_even_a_tentative_slot(world):
    world.add_server(gpus=1)
    world.allocate(world.outsider, priority="P3", earliest_start=world.now + 2 * DAY)
    allocation = world.allocate(priority="P1", earliest_start=world.now + 7 * DAY, hours=48)
    with pytest.raises(Refused, match="delaying someone"):
        start_now(world.student, allocation)


def test_a_planned_end_past_the_deadline_is_flagged(world):
    world.add_server(gpus=1)
    world.allocate(hours=48)
    allocation = world.allocate(deadline=world.now + 80 * HOUR)
    assert not allocation.misses_deadline
    world.allocate(priority="P1")
    assert fresh(allocation).misses_deadline


def test_the_portals_own_outage_moves_no_slot_while_the_nodes_come_back(world):
    server = world.add_server()
    allocation = world.allocate(earliest_start=world.now + 5 * HOUR)
    world.advance_by_minutes(MINUTE)
    world.clock.shift(2 * HOUR)
    world.sweep()
    assert fresh(allocation).starts_at == allocation.starts_at
    assert not world.mails("slot_moved")

    server.online = False
    world.advance_by_minutes(MINUTE)
    assert fresh(allocation).starts_at is None


def test_a_list_can_name_over_a_thousand_nodes(world):
    world.add_server(gpus=1)
    allocation = world.allocate()
    nodes = Node.objects.bulk_create(Node(name=f"node-{n}") for n in range(1100))
    part = {"allocation": allocation, "gpus": 1, "cpus": 1, "ram_gb": 1, "storage_gb": 0}
    Placement.objects.bulk_create(Placement(node=node, **part) for node in nodes)
    assert len(Allocation.objects.for_lists().get().nodes) == 1101
