"""What follows a warning: reminder, restraints, pause, exemption, the wait and the re-queue."""

import pytest
from django.core.exceptions import PermissionDenied

from core_app.errors import Refused
from core_app.models import Mail, Person, Policy
from monitoring_app.queries.countdown import countdown
from monitoring_app.queries.enforcement_blockers import enforcement_blocker_now
from monitoring_app.services.warnings import acknowledge_warning
from requests_app.services.review import Review, approve_request
from scheduler_app.models import Wait
from scheduler_app.queries.wait_reasons import wait_explained
from scheduler_app.services.allocations import (
    end_exemption,
    exempt_allocation,
    lift_wait,
    release_allocation,
    resume_allocation,
    stop_allocation,
)
from scheduler_app.services.inventory import set_enforcement
from scheduler_app.services.queue import requeue_allocation, start_now
from tests.support.idle import idling, outcomes, punished, warned
from tests.support.world import DAY, HOUR, MINUTE, acts, faults, fresh, log, outcome

ACTIVE = ("active", "")
TERMINATING = ("stopping", "underutilization")


@pytest.fixture
def server(world):
    return world.add_server(gpus=2)


def held_back_by(world, allocation):
    return enforcement_blocker_now(fresh(allocation), Policy.current(), world.now)


def test_an_unacknowledged_warning_is_repeated_once_at_60_minutes_to_sysadmins_too(world, server):
    warned(world)
    world.advance_at_once(59 * MINUTE)
    assert not world.mails("warning_reminder")
    world.advance_by_minutes(3 * MINUTE)
    assert world.told("warning_reminder") == [world.student, world.pi, world.sysadmin]
    assert "16:01" in world.mails("warning_reminder")[0].body


def test_acknowledging_spares_the_reminder_but_does_not_stop_the_clock(world, server):
    allocation = warned(world)
    warning = allocation.warnings.get()
    with pytest.raises(PermissionDenied):
        acknowledge_warning(world.outsider, warning)
    acknowledge_warning(world.teammate, warning)
    acknowledge_warning(world.student, warning)
    world.advance_by_minutes(2 * HOUR, step=HOUR)

    assert fresh(warning).acknowledged_by == world.teammate
    assert not world.mails("warning_reminder")
    assert outcome(allocation) == TERMINATING


def test_sysadmins_are_copied_from_the_third_warning_on(world, server):
    allocation = idling(world)
    for expected in (0, 0, 1):
        world.use(allocation, 0)
        world.advance_at_once(241 * MINUTE)
        assert len(world.mails("warning", world.sysadmin)) == expected
        world.use(allocation, 100)
        world.advance_at_once(3 * MINUTE)
    assert outcomes(allocation) == ["corrected"] * 3


def test_the_two_hours_count_from_when_the_mail_server_accepts_the_warning(
    world, server, monkeypatch
):
    with monkeypatch.context() as mail_is_down:
        mail_is_down.setattr("core_app.engine.mail_delivery.deliver_due", lambda: None)
        allocation = warned(world)
        world.advance_at_once(29 * MINUTE)
        assert not world.mails("warning_unsent")
        world.advance_by_minutes(MINUTE)
        assert world.told("warning_unsent") == [world.sysadmin]
        world.advance_at_once(3 * HOUR)
        assert world.told("warning_unsent") == [world.sysadmin]
        assert countdown(allocation, Policy.current(), world.now).deadline is None

    world.sweep()
    world.advance_at_once(119 * MINUTE)
    assert outcome(allocation) == ACTIVE
    world.advance_by_minutes(MINUTE)
    assert outcome(allocation) == TERMINATING


@pytest.mark.parametrize(
    ("unreachable", "expected"),
    [(["student"], TERMINATING), (["pi"], TERMINATING), (["student", "pi"], ACTIVE)],
)
def test_either_recipient_starts_the_clock_and_a_sysadmins_copy_does_not(
    world, server, unreachable, expected
):
    world.set_policy(copy_sysadmins_from=1)
    Person.objects.filter(username__in=unreachable).update(email="")
    allocation = warned(world)
    world.advance_at_once(2 * HOUR)
    assert world.mails("warning", world.sysadmin)[0].state == Mail.State.ACCEPTED
    assert outcome(allocation) == expected


@pytest.mark.parametrize(
    "why", ["setting", "no_mail", "not_enforced", "no_unix_name", "cannot_signal"]
)
def test_where_the_portal_may_not_act_it_only_warns_and_says_why(world, server, settings, why):
    allocation = idling(world)
    match why:
        case "setting":
            world.set_policy(idle_action="warn_only")
        case "no_mail":
            settings.MAIL_SERVER = False
        case "not_enforced":
            set_enforcement(world.sysadmin, server.node, False)
        case "no_unix_name":
            Person.objects.filter(pk=world.student.pk).update(unix_name="")
        case "cannot_signal":
            server.host |= {"user": "portal", "signals_everyone": False}
    world.advance_at_once(241 * MINUTE)
    world.advance_at_once(3 * HOUR)

    assert (outcome(allocation), held_back_by(world, allocation)) == (ACTIVE, why)
    assert "Nothing will be stopped" in world.mails("warning")[0].body
    assert (server.orders, world.mails("warning_unsent")) == ([], [])


def test_in_the_demo_the_inbox_stands_for_a_mail_server(world, server, settings):
    settings.MAIL_SERVER, settings.DEMO = False, True
    assert punished(world).end_reason == "underutilization"


@pytest.mark.parametrize("why", ["outsider", "container", "unseen", "cannot_signal"])
def test_the_action_waits_while_the_processes_on_its_gpus_leave_a_doubt(world, server, why):
    server.host |= {"user": "student", "signals_everyone": False}
    allocation = warned(world)
    (card,) = server.cards_of(allocation)
    own = list(card.processes)
    user = {"outsider": "outsider", "cannot_signal": "teammate"}.get(why, "student")
    server.launch([card], user, 0, protected=why == "container")
    if why == "unseen":
        card.processes = None
    world.advance_at_once(3 * HOUR)
    assert outcome(allocation) == ACTIVE
    assert held_back_by(world, allocation) == why.replace("container", "outsider")

    card.processes = own
    world.advance_by_minutes(MINUTE)
    assert outcome(allocation) == TERMINATING


@pytest.mark.parametrize("change", ["action", "number", "enforcement"])
def test_a_change_of_the_rules_drops_the_warning_and_starts_the_stretch_afresh(
    world, server, change
):
    allocation = warned(world)
    world.advance_at_once(119 * MINUTE)
    if change == "enforcement":
        set_enforcement(world.sysadmin, server.node, False)
        set_enforcement(world.sysadmin, server.node, True)
    else:
        world.set_policy(**{"idle_action": "pause"} if change == "action" else {"act_after": 90})
    world.sweep()

    world.advance_at_once(240 * MINUTE)
    assert (outcome(allocation), outcomes(allocation)) == (ACTIVE, ["restarted"])
    world.advance_by_minutes(MINUTE)
    assert outcomes(allocation) == ["restarted", "open"]


def test_a_warning_that_announced_no_action_is_never_acted_on(world):
    server = world.add_server(gpus=1, enforced=False)
    allocation = warned(world)
    world.advance_at_once(5 * HOUR)
    set_enforcement(world.sysadmin, server.node, True)
    world.advance_at_once(3 * HOUR)
    assert (outcome(allocation), outcomes(allocation)) == (ACTIVE, ["restarted"])


def test_a_pause_and_a_resume_count_once_the_node_shows_them(world, server):
    world.set_policy(idle_action="pause")
    server.obeys = False
    allocation = punished(world, gpus=2)
    assert (allocation.state, server.orders[0]["action"]) == ("active", "pause")
    assert world.told("paused") == [world.student, world.pi, world.sysadmin]
    server.obeys = True
    world.advance_by_minutes(2 * MINUTE)
    assert fresh(allocation).state == "paused"

    server.obeys = False
    with pytest.raises(PermissionDenied):
        resume_allocation(world.pi, allocation)
    resume_allocation(world.sysadmin, allocation)
    world.advance_by_minutes(2 * MINUTE)
    assert fresh(allocation).state == "paused"
    server.obeys = True
    world.advance_by_minutes(2 * MINUTE)
    assert fresh(allocation).state == "active"
    assert not server.cards[0].processes[0]["stopped"]
    assert world.told("resumed") == [world.student, world.pi]
    with pytest.raises(Refused):
        resume_allocation(world.sysadmin, allocation)


def test_a_paused_allocation_keeps_its_gpus_and_is_judged_afresh_after_a_resume(world, server):
    world.set_policy(idle_action="pause")
    allocation = punished(world, gpus=2)
    world.advance_by_minutes(MINUTE)
    following = world.allocate(world.outsider)
    world.advance_at_once(7 * HOUR)
    assert (fresh(allocation).state, fresh(following).state) == ("paused", "queued")
    assert not Wait.objects.exists()

    resume_allocation(world.sysadmin, allocation)
    world.advance_by_minutes(2 * MINUTE)
    world.advance_at_once(240 * MINUTE)
    assert outcomes(allocation) == ["paused"]
    world.advance_by_minutes(MINUTE)
    assert outcomes(allocation) == ["paused", "open"]


def test_a_sysadmin_can_end_a_paused_allocation(world, server):
    world.set_policy(idle_action="pause")
    allocation = punished(world)
    stop_allocation(world.sysadmin, allocation, "Nobody answers.")
    world.advance_by_minutes(2 * MINUTE)
    assert outcome(allocation) == ("ended", "stopped_by_admin")


def test_switching_enforcement_off_undoes_a_pause(world, server):
    world.set_policy(idle_action="pause")
    allocation = punished(world, gpus=2)
    set_enforcement(world.sysadmin, server.node, False)
    world.advance_by_minutes(2 * MINUTE)
    assert (outcome(allocation), server.cards[0].processes[0]["stopped"]) == (ACTIVE, False)


def test_an_exemption_at_the_last_minute_holds_and_the_stretch_starts_afresh_after_it(
    world, server
):
    allocation = warned(world)
    world.advance_at_once(119 * MINUTE)
    exempt_allocation(world.sysadmin, allocation, world.now + 5 * HOUR, "Loading a data set.")
    world.advance_at_once(5 * HOUR - MINUTE)
    assert (outcome(allocation), outcomes(allocation)) == (ACTIVE, ["exempted"])
    assert ("exempted", world.sysadmin, "Loading a data set.") in log(allocation)

    world.advance_at_once(241 * MINUTE)
    assert outcomes(allocation) == ["exempted"]
    world.advance_by_minutes(MINUTE)
    assert outcomes(allocation) == ["exempted", "open"]


def test_an_exemption_given_at_approval_lasts_until_a_sysadmin_ends_it(world, server):
    request = world.submit(method="inference")
    assert "review_note" in faults(
        approve_request, world.sysadmin, request, Review("P2", exempt=True)
    )
    review = Review("P2", exempt=True, review_note="A bursty service.")
    allocation = approve_request(world.sysadmin, request, review)
    world.work(allocation, 3)
    server.cards[0].memory_mib = 38912
    world.advance_at_once(8 * HOUR)
    assert outcomes(allocation) == []

    end_exemption(world.sysadmin, allocation, "It serves nobody.")
    world.advance_at_once(240 * MINUTE)
    assert outcomes(allocation) == []
    world.advance_by_minutes(MINUTE)
    assert outcomes(allocation) == ["open"]


def test_an_exemption_needs_a_reason_and_a_time_to_come(world, server):
    allocation = world.allocate()
    assert "reason" in faults(exempt_allocation, world.sysadmin, allocation, world.now + HOUR, " ")
    assert "until" in faults(exempt_allocation, world.sysadmin, allocation, world.now - HOUR, "Why")


def test_a_warning_closes_when_its_allocation_is_released(world, server):
    allocation = warned(world)
    release_allocation(world.student, allocation)
    world.sweep()
    assert outcomes(allocation) == ["ended"]


def test_after_a_termination_the_requester_waits_24_hours_and_their_teammates_do_not(world, server):
    terminated = punished(world)
    again, teammates = world.allocate(), world.allocate(world.teammate)

    assert teammates.state == "active"
    assert again.starts_at == terminated.stopped_at + DAY
    assert "must wait" in wait_explained(again)
    with pytest.raises(Refused):
        start_now(world.student, again)
    assert "no new slot" in faults(world.allocate, pinned_start=world.now + HOUR)["pinned_start"]
    world.skip_unmeasured_to(again.starts_at)
    assert fresh(again).state == "active"


def test_higher_priority_approved_before_the_stretch_escapes_the_wait(world, server):
    def queued(priority):
        return world.allocate(priority=priority, gpus=2)

    notebook = world.allocate(priority="P3", gpus=2, hours=100)
    world.work(notebook)
    urgent, equal = queued("P1"), queued("P3")
    world.advance_at_once(5 * MINUTE)
    world.use(notebook, 0)
    idle_since = world.now
    world.advance_at_once(5 * MINUTE)
    too_late = queued("P1")
    world.skip_unmeasured(10 * MINUTE)  # unknown minutes belong to the stretch too
    for span in (4 * HOUR, 2 * HOUR, MINUTE):
        world.advance_at_once(span)

    wait = Wait.objects.get()
    assert wait.idle_since == idle_since
    assert "of higher priority" in world.mails("terminated")[0].body
    world.skip_unmeasured(10 * MINUTE)
    assert fresh(urgent).state == "active"
    release_allocation(world.student, urgent)
    world.skip_unmeasured(10 * MINUTE)
    assert min(fresh(equal).starts_at, fresh(too_late).starts_at) == wait.until
    release_allocation(world.student, too_late)
    assert (fresh(equal).starts_at, fresh(equal).wait_reason) == (wait.until, "after_termination")


def test_what_escapes_the_wait_can_start_now_unless_another_wait_holds_it(world, server):
    urgent = world.allocate(priority="P1", earliest_start=world.now + 3 * DAY)
    world.skip_unmeasured(MINUTE)
    punished(world, priority="P3")
    other = world.allocate(world.teammate, priority="P1")
    Wait.objects.create(
        allocation=other, person=world.student, until=world.now + HOUR, idle_since=world.now
    )
    with pytest.raises(Refused):
        start_now(world.student, urgent)
    lift_wait(world.sysadmin, other, "A mistake.")
    world.skip_unmeasured(10 * MINUTE)
    start_now(world.student, urgent)
    assert fresh(urgent).state == "active"


def test_a_slot_that_was_already_firm_survives_the_wait(world, server):
    start = world.now + 10 * HOUR
    firm = world.allocate(earliest_start=start)
    tentative = world.allocate(earliest_start=world.now + 30 * HOUR + 2 * MINUTE, gpus=2)
    punished(world)
    assert Wait.objects.get().until > start
    world.skip_unmeasured_to(start)
    assert (fresh(firm).state, fresh(tentative).state) == ("active", "queued")


def test_an_allocation_that_never_ran_a_process_costs_no_wait(world, server):
    allocation = world.allocate()
    world.advance_at_once(241 * MINUTE)
    world.advance_at_once(2 * HOUR)
    assert outcome(allocation) == TERMINATING
    assert world.allocate().state == "active"


def test_a_sysadmin_can_lift_the_wait(world, server):
    terminated = punished(world)
    again = world.allocate()
    lift_wait(world.sysadmin, terminated, "The file server was down.")
    assert fresh(again).state == "active"
    with pytest.raises(Refused):
        lift_wait(world.sysadmin, terminated, "Again.")


def test_the_remaining_time_is_requeued_once_as_if_submitted_now(world, server):
    first = punished(world, priority="P1")
    second = requeue_allocation(world.student, first)
    assert (second.duration, second.priority) == (DAY - 361 * MINUTE, "P1")
    assert (second.submitted_at, second.starts_at) == (world.now, first.stopped_at + DAY)
    assert "requeued" in acts(first)
    with pytest.raises(Refused):
        requeue_allocation(world.student, first)

    world.skip_unmeasured_to(second.starts_at)
    world.advance_at_once(241 * MINUTE)
    world.advance_at_once(2 * HOUR)
    assert outcome(second) == TERMINATING
    with pytest.raises(Refused):
        requeue_allocation(world.student, second)
    offers = ["re-queued" in mail.body for mail in world.mails("terminated", world.student)]
    assert offers == [True, False]


def test_sysadmins_hear_once_when_12_of_the_last_60_minutes_are_unknown(world, server):
    allocation = world.allocate()

    def blind_for(minutes):
        world.use(allocation, None)
        world.advance_at_once(minutes * MINUTE)
        world.use(allocation, 90)
        world.advance_at_once(5 * MINUTE)
        return len(world.mails("blind", world.sysadmin))

    assert [blind_for(11), blind_for(1), blind_for(20)] == [0, 1, 1]
    world.advance_at_once(HOUR)
    assert blind_for(12) == 2
