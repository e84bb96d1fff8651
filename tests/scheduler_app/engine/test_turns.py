"""Fair turns in the portal, on one node with two GPUs. Every job takes both."""

from datetime import timedelta
from decimal import Decimal
from unittest.mock import patch

import pytest
from django.db import transaction

from core_app.engine.lock import plan_lock
from requests_app.services.review import Review, approve_request, grant_trial
from scheduler_app.models import Allocation
from scheduler_app.queries.gpu_hours import held_by_member
from scheduler_app.rules.turns import move_forward
from scheduler_app.services.allocations import release_allocation
from scheduler_app.services.extensions import extend_allocation
from scheduler_app.services.loans import borrow
from scheduler_app.services.maintenance import take_out_of_service
from scheduler_app.services.manual_allocations import allocation_batch, enter_queued
from scheduler_app.services.queue import requeue_allocation
from scheduler_app.services.shrinking import give_back_gpus, shorten_allocation
from tests.requests_app.admin.review_page import planned
from tests.support.world import DAY, HOUR, MINUTE, START, confirm, fresh

TURN = DAY + 5 * MINUTE
BOXES = dict.fromkeys(["nights", "weekends", "holidays"], True)


@pytest.fixture(autouse=True)
def server(world):
    return world.add_lender(gpus=2)


def unsaved(world, who, hours=24):
    project = world.other_project if who == world.outsider else world.project
    given = {"project": project, "requester": who, "title": "A job", "gpus": 2}
    return Allocation(**given, **BOXES, duration=hours * HOUR)


def queue(world, who, jobs=1, hours=24):
    """They are entered by hand, a second apart, which is faster than a review."""
    entered = []
    for _job in range(jobs):
        entered.append(enter_queued(world.sysadmin, unsaved(world, who, hours)))
        world.clock.shift(timedelta(seconds=1))
    return entered


def order():
    """The first letter of each waiting allocation's requester, by planned start."""
    waiting = Allocation.objects.planned().order_by("starts_at")
    return "".join(name[0] for name in waiting.values_list("requester__username", flat=True))


def test_one_job_behind_another_projects_twenty_starts_in_the_next_turn(world, api, visit):
    flood = queue(world, world.student, 20)
    single = world.allocate(world.outsider, gpus=2)

    assert single.starts_at == START + TURN
    assert "Clinical language holds" in visit(world.outsider).get(single.get_absolute_url()).text
    assert fresh(flood[1]).starts_at == START + 2 * TURN
    assert {fresh(each).wait_reason for each in flood[1:]} == {"turns"}
    assert "Projects take turns" in visit(world.student).get(flood[5].get_absolute_url()).text
    shown = api(world.student).get(f"allocations/{flood[5].pk}/")
    assert shown["wait_reason"] == "turns" and "take turns" in shown["wait_reason_text"]


def test_waiting_behind_earlier_submissions_is_not_blamed_on_turns(world):
    queue(world, world.outsider, 2, hours=30)
    queue(world, world.student, 1, hours=30)
    [last] = queue(world, world.student)
    assert (order(), fresh(last).wait_reason) == ("sos", "busy")


def test_a_firm_slot_does_not_move_for_a_turn(world):
    _running, firm, _tentative = queue(world, world.student, 3, hours=20)
    queue(world, world.outsider)
    assert (order(), fresh(firm).starts_at) == ("sos", firm.starts_at)


def test_a_teammate_alternates_with_the_flood_in_their_projects_turns(world):
    queue(world, world.student, 4)
    queue(world, world.outsider, 4)
    queue(world, world.teammate)
    assert order() == "otososos"


def test_only_a_projects_next_allocation_turns_firm_by_age(world):
    queue(world, world.student, hours=240)
    waiting = [
        *queue(world, world.student, 2, hours=48),
        *queue(world, world.outsider, 2, hours=48),
    ]

    def firm():
        return [fresh(each).firm for each in waiting]

    world.skip_unmeasured(7 * DAY)
    assert firm() == [True, False, True, False]
    release_allocation(world.student, waiting[0])
    assert firm()[1:] == [True, True, False]
    world.set_policy(fair_turns=False)
    world.sweep()
    assert firm()[1:] == [True, True, True]


def test_a_flood_that_is_queued_last_to_first_does_not_all_turn_firm_by_age(world):
    flood = []
    for days in (30, 20, 10):
        flood.append(unsaved(world, world.student))
        flood[-1].earliest_start = START + days * DAY
        enter_queued(world.sysadmin, flood[-1])
        world.skip_unmeasured(HOUR)
    world.skip_unmeasured(7 * DAY - 4 * HOUR)
    for _each in flood:
        world.skip_unmeasured(HOUR)
    assert [fresh(each).firm for each in flood] == [False, False, True]


def test_what_its_project_queues_after_a_week_does_not_keep_an_allocation_tentative(world):
    def queued(days):
        allocation = unsaved(world, world.student)
        allocation.earliest_start = START + days * DAY
        return enter_queued(world.sysadmin, allocation)

    old, first = queued(60), queued(40)
    world.skip_unmeasured(8 * DAY)
    queued(50)
    world.skip_unmeasured(8 * DAY)
    assert not fresh(old).firm
    release_allocation(world.student, first)
    assert fresh(old).firm


def test_an_outage_credits_all_that_it_stops_with_one_reading_of_the_queue(world, server):
    for who in (world.student, world.outsider):
        running = unsaved(world, who, hours=500)
        running.gpus = 1
        enter_queued(world.sysadmin, running)
    queue(world, world.student, hours=30)
    queue(world, world.outsider, hours=30)
    with (
        patch("scheduler_app.engine.turns.held_by_member", wraps=held_by_member) as weighed,
        patch("scheduler_app.rules.turns.move_forward", wraps=move_forward) as moved,
    ):
        confirm(take_out_of_service, world.sysadmin, server.node, "It overheats.")
    assert {call.args[1] for call in moved.mock_calls} == {world.project.pk, world.other_project.pk}
    assert weighed.call_count == 2  # for the preview, and for the decision


def test_the_setting_switches_an_existing_queue_either_way(world):
    world.set_policy(fair_turns=False)
    queue(world, world.student, 3)
    queue(world, world.outsider)
    assert order() == "sso"
    for on, expected in [(True, "oss"), (False, "sso")]:
        world.set_policy(fair_turns=on)
        world.sweep()
        assert order() == expected
        assert Allocation.objects.filter(wait_reason="turns").exists() == on


def test_allocations_from_before_the_upgrade_keep_their_order(world):
    queue(world, world.student, 3)
    queue(world, world.outsider)
    Allocation.objects.update(place=None)
    world.sweep()
    assert order() == "sso"
    queue(world, world.student)
    assert order() == "ssos"


def test_loans_count_for_the_hours_that_they_have_held(world):
    loan = borrow(world.outsider, gpus=2)
    world.work(loan)
    world.skip_unmeasured(2 * HOUR)
    assert sum(held_by_member(world.now).values()) == 4 * 3600
    world.allocate(world.outsider, gpus=2, earliest_start=world.now + 2 * DAY)
    world.allocate(gpus=2, earliest_start=world.now + 2 * DAY)
    assert order() == "so"


def test_gpus_that_were_given_back_count_only_until_then(world, server):
    [running] = queue(world, world.student)
    world.skip_unmeasured(HOUR)
    give_back_gpus(world.student, running, [server.cards[0].uuid])
    assert sum(held_by_member(world.now).values()) == 25 * 3600


@pytest.mark.parametrize("shorten", [False, True])
def test_a_project_is_not_charged_for_queued_hours_that_it_gives_up(world, shorten):
    queue(world, world.outsider, hours=30)
    [large] = queue(world, world.student, hours=500)
    queue(world, world.student)
    queue(world, world.outsider, 2)
    assert order() == "soos"
    if shorten:
        shorten_allocation(world.student, large, Decimal(1))
    else:
        release_allocation(world.student, large)
    assert order() == "s" * shorten + "soo"


def test_a_project_is_not_charged_for_the_rest_of_a_run_that_it_releases(world):
    [large] = queue(world, world.student, hours=500)
    queue(world, world.student, hours=30)
    queue(world, world.outsider, 3, hours=30)
    assert order() == "ooos"
    world.skip_unmeasured(HOUR)
    release_allocation(world.student, large)
    assert order() == "osoo"


def test_cancelling_and_asking_again_gains_nothing(world):
    *_, last = queue(world, world.student, 3)
    queue(world, world.outsider, 3)
    assert order() == "ososo"
    release_allocation(world.student, last)
    queue(world, world.student)
    assert order() == "osoos"


def test_an_extension_counts_against_the_rest_of_its_projects_queue(world):
    running, _next = queue(world, world.student, 2, hours=30)
    queue(world, world.outsider, 3, hours=30)
    assert order() == "osoo"
    confirm(extend_allocation, world.sysadmin, running, Decimal(100), "It needs longer.")
    assert order() == "ooos"


def test_the_rest_of_an_interrupted_allocation_keeps_its_turn_and_its_approval(world, server):
    [running] = queue(world, world.student, hours=100)
    queue(world, world.outsider)
    world.skip_unmeasured(HOUR)
    confirm(take_out_of_service, world.sysadmin, server.node, "It overheats.")
    rest = requeue_allocation(world.student, running)
    assert (rest.place, rest.approved_at) == (1, running.queued_at)


def test_imported_allocations_take_turns(world):
    queue(world, world.student, hours=30)
    with plan_lock() as (policy, now), allocation_batch(world.sysadmin, "", "", policy, now) as new:
        for who in [world.student] * 2 + [world.teammate] + [world.outsider] * 3:
            new.queued(unsaved(world, who), None, None)
    assert order() == "ootoss"


@pytest.mark.parametrize("name", ["student", "teammate", "outsider"])
def test_the_advice_and_the_review_predict_the_start_that_approval_gives(
    world, visit, name, django_assert_max_num_queries
):
    who = getattr(world, name)
    request = world.submit(who, gpus=2)
    for each in [world.student, world.outsider, world.student, world.student, world.outsider]:
        queue(world, each, hours=30)
    typed = {"project": request.project_id, "gpus": 2, "hours": 24} | BOXES

    with transaction.atomic():
        advised = visit(who).get("/advice/", typed).context["advice"].start
        approved = world.allocate(who, gpus=2)
        assert advised.at == approved.starts_at
        transaction.set_rollback(True)

    grant_trial(world.sysadmin, request, Review("P2"))  # it waits, and approval cancels it
    reviewer = visit(world.sysadmin)
    with django_assert_max_num_queries(15):
        review = planned(reviewer, request, priority="P2").context
    approved = approve_request(world.sysadmin, request, Review("P2"))
    assert review["nodes"].choices[0].starts_at == review["advice"].start.at == approved.starts_at
    assert ("take turns" in review["advice"].start.reason) == (approved.wait_reason == "turns")


def test_the_reviewer_sees_the_hours_that_the_project_has_queued(world, visit):
    request, reviewer = world.submit(), visit(world.sysadmin)
    assert "nothing else queued" in planned(reviewer, request).text
    queue(world, world.outsider, 2)
    queue(world, world.teammate, 2)
    assert "96 GPU-hours queued, in 2 allocations" in planned(reviewer, request).text
