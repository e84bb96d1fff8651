"""Two at once, on real threads and connections. A control shows the race with the lock off."""

import pytest
from django.core.mail import EmailMessage
from django.db import connection

from core_app.engine import mail_delivery, outbox
from core_app.errors import Refused
from core_app.models import Mail
from requests_app.services import review
from requests_app.services.review import Review, approve_request
from scheduler_app.engine import sweep as deadlines
from scheduler_app.engine.displacement import Unconfirmed
from scheduler_app.models import Allocation
from scheduler_app.services import queue
from tests.support.idle import idling
from tests.support.threads import at_once, meet_in
from tests.support.world import DAY, HOUR, MINUTE, acts, fresh

pytestmark = pytest.mark.django_db(transaction=True)


def test_sweeps_at_once_and_after_a_restart_give_one_warning_one_stop_and_one_mail_each(
    world, mailoutbox
):
    server = world.add_server(gpus=1)
    idle, following = idling(world), world.allocate(world.outsider)
    for minutes in (241, 60, 60, 1, 4):
        since = world.now
        world.clock.shift(minutes * MINUTE)
        server.report([row for n in range(minutes) for row in server.readings(since + n * MINUTE)])
        at_once(world.sweep, world.sweep)
        at_once(world.sweep)  # a new thread and connection, as after a restart

    assert acts(idle) == ["queued", "started", "warned", "terminated", "ended"]
    assert acts(following) == ["queued", "started"]
    for kind in ("warning", "warning_reminder", "terminated"):
        assert len(world.mails(kind, world.student)) == 1
    assert len(world.mails("digest")) == 1
    accepted = {mail.message_id for mail in Mail.objects.filter(state="accepted")}
    assert sorted(sent.extra_headers["Message-ID"] for sent in mailoutbox) == sorted(accepted)
    assert not Mail.objects.filter(state="queued").exists()


@pytest.mark.parametrize(("locked", "stops"), [(True, 1), (False, 2)], ids=["locked", "control"])
def test_two_sweeps_that_find_the_same_deadline_act_on_it_once(world, monkeypatch, locked, stops):
    world.add_server(gpus=1)
    allocation = world.allocate(hours=1)
    world.clock.shift(HOUR)
    meet_in(monkeypatch, deadlines, "log_decision", locked)
    at_once(deadlines.sweep, deadlines.sweep)
    assert acts(allocation).count("time_limit") == stops
    assert len(world.mails("time_limit", world.student)) == stops


def test_two_deliveries_at_once_offer_a_mail_once(world, monkeypatch, mailoutbox):
    outbox.send("test", [world.student], "/")
    meet_in(monkeypatch, EmailMessage, "send", locked=True)
    at_once(mail_delivery.deliver_due, mail_delivery.deliver_due)
    assert len(mailoutbox) == 1


def pin_the_last_gpu_twice(world):
    world.add_server(gpus=1)
    pinned = Review("P2", pinned_start=world.now + DAY, review_note="Agreed.")
    colleague = world.person("colleague", role="sysadmin")
    mine, theirs = world.submit(), world.submit(world.outsider)
    return at_once(
        lambda: approve_request(world.sysadmin, mine, pinned),
        lambda: approve_request(colleague, theirs, pinned),
    )


def test_of_two_sysadmins_who_pin_the_last_gpu_one_wins_and_the_other_is_told_why(
    world, monkeypatch
):
    meet_in(monkeypatch, review, "notify_team", locked=True)
    results = {type(result): result for result in pin_the_last_gpu_twice(world)}

    winner = Allocation.objects.get()
    assert (results[Allocation], fresh(winner).starts_at) == (winner, world.now + DAY)
    assert [effect.allocation for effect in results[Unconfirmed].effects] == [winner]


def test_control_with_the_lock_off_both_sysadmins_are_given_the_last_gpu(world, monkeypatch):
    if connection.vendor == "sqlite":
        pytest.skip("SQLite cannot have two writing transactions open")
    meet_in(monkeypatch, review, "notify_team", locked=False)
    assert [type(result) for result in pin_the_last_gpu_twice(world)] == [Allocation, Allocation]


def test_a_double_click_on_approve_has_one_effect(world, monkeypatch):
    world.add_server(gpus=2)
    request = world.submit()
    meet_in(monkeypatch, queue, "check_demand", locked=True)
    results = at_once(*[lambda: approve_request(world.sysadmin, request, Review("P2"))] * 2)
    assert {type(result) for result in results} == {Allocation, Refused}
    assert Allocation.objects.count() == len(world.mails("approved", world.student)) == 1
