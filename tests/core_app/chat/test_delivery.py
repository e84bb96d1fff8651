import logging
import subprocess
import sys
from datetime import timedelta

import pytest
from django.core import mail
from django.utils import timezone

from cluster_portal import tasks
from cluster_portal.status.checks import run_checks
from core_app.chat import delivery
from core_app.engine import outbox
from core_app.models import ChatChannel, ChatMessage, Person, Policy, Project, Role
from core_app.services.chat import add_channel, change_channel, send_test
from tests.support.needs import ROOT
from tests.support.servers.chat import DRIP, HANG
from tests.support.world import DAY, HOUR, MINUTE, fresh

from .samples import ADDRESSES, KEY, deliver


def channel_with(actor, address, *subjects, project=None):
    channel = add_channel(actor, project, address, "en")
    for subject in subjects:
        channel.messages.create(kind="stuck", subject=subject, body="Text", link="/")
    return channel


def states(channel):
    return [message.state for message in channel.messages.all()]


def finding():
    (found,) = run_checks(["chat"])
    return found


@pytest.mark.parametrize("name", ADDRESSES)
def test_each_services_failures_are_told_apart_and_retried(world, service, name):
    channel = channel_with(world.sysadmin, ADDRESSES[name], "One")
    failures = {302: "address", 400: "message", 404: "address", 429: "rate_limit", 503: "server"}
    for status, failure in failures.items():
        service.answers[""] = status
        deliver()
        channel.refresh_from_db()
        assert (channel.failure, channel.error) == (failure, f"HTTP {status}")
        assert (finding().level, states(channel)) == ("warning", ["queued"])
        assert channel.problem in finding().seen
        world.clock.shift(HOUR)
    service.answers.clear()
    deliver()
    assert (states(channel), fresh(channel).failure, finding().level) == (["posted"], "", "ok")
    assert len(service.requests) == len(failures) + 1


def test_order_is_kept_through_an_outage_and_retries_slow_down(world, service):
    channel = channel_with(world.sysadmin, ADDRESSES["json"], *"1234567")
    service.answers[""], delays = 500, []
    for _ in range(8):
        deliver()
        deliver()  # too soon
        delays.append((fresh(channel).retry_at - world.now).seconds)
        world.clock.shift(delays[-1])
    assert delays == [15, 30, 60, 120, 240, 480, 600, 600]
    service.answers.clear()
    deliver()
    assert "".join(service.titles()) == "1" * 8 + "12345"
    deliver()
    assert service.titles()[-2:] == ["6", "7"]
    assert service.requests[-1].json["message"].startswith("Delayed: this was written on")


@pytest.mark.parametrize(("asked", "waited"), [(1800, 1810), (10**9, 3600)])
def test_discords_retry_after_is_kept_without_sleeping(world, service, asked, waited):
    channel = channel_with(world.sysadmin, ADDRESSES["discord"], "One")
    service.answers[""], service.retry_after = 429, asked
    deliver()
    assert fresh(channel).retry_at - world.now == timedelta(seconds=waited)


def test_a_message_that_is_refused_three_times_stops_holding_up_the_rest(world, service):
    channel = channel_with(world.sysadmin, ADDRESSES["json"], "1", "2")
    for status in (400, 400, 400, 200):
        service.answers[""] = status
        deliver()
        world.clock.shift(5 * MINUTE)
    assert (states(channel), "".join(service.titles())) == (["refused", "posted"], "1112")


def test_a_message_expires_after_a_day_and_is_deleted_after_a_week(world, service):
    channel = channel_with(world.sysadmin, ADDRESSES["json"], "Stale")
    world.clock.shift(DAY + MINUTE)
    assert "not being posted" in finding().seen
    send_test(world.sysadmin, channel)
    deliver()
    assert states(channel) == ["expired", "posted"] and len(service.requests) == 1
    world.clock.shift(7 * DAY + MINUTE)
    deliver()
    assert states(channel) == []


def test_a_claim_keeps_a_second_worker_out_until_the_first_must_be_dead(world):
    channel = channel_with(world.sysadmin, ADDRESSES["json"], "One")
    assert delivery.claim_due() == [channel.pk]
    send_test(world.sysadmin, channel)
    assert delivery.claim_due() == []
    world.clock.shift(delivery.CLAIM_TIMEOUT)
    assert delivery.claim_due() == [channel.pk]
    world.clock.shift(-DAY)  # the clock was wrong
    assert delivery.claim_due() == [channel.pk]


def test_failing_channels_leave_room_for_the_others(world):
    for number in range(10):
        project = Project.objects.create(name=str(number), pi=world.pi)
        channel_with(world.sysadmin, ADDRESSES["json"], "One", project=project)
    ChatChannel.objects.update(failures=1, failed_at=world.now)
    assert (len(delivery.claim_due()), len(delivery.claim_due())) == (4, 0)
    healthy = channel_with(world.sysadmin, ADDRESSES["json"], "One")
    assert delivery.claim_due() == [healthy.pk]


def test_a_new_address_gets_what_was_waiting_at_once(world, service):
    channel = channel_with(world.sysadmin, service.address("old"), "One")
    service.answers["old"] = 404
    deliver()
    change_channel(world.sysadmin, channel, "en", service.address("new"))
    deliver()
    assert service.titles("new") == ["One"]


def test_the_demo_posts_nowhere(world, service, settings):
    channel = channel_with(world.sysadmin, ADDRESSES["slack"], "One")
    settings.DEMO = True
    send_test(world.sysadmin, channel)
    deliver()
    assert (service.requests, states(channel)[-1], finding().level) == ([], "demo", "ok")


def test_a_restored_copy_posts_nothing_until_it_is_confirmed(world, service):
    channel_with(world.sysadmin, ADDRESSES["json"], "One")
    Policy.objects.update(restored_from=world.now)
    deliver()
    assert not service.requests and "restore" in finding().seen
    Policy.objects.update(restored_from=None)
    deliver()
    assert service.titles() == ["One"]


def test_the_sweeps_task_posts_and_needs_no_mail_server(world, service, settings, monkeypatch):
    settings.MAIL_SERVER = False
    monkeypatch.setattr(delivery, "start_due", deliver)  # the same, with no thread
    channel_with(world.sysadmin, ADDRESSES["json"], "One")
    tasks.sweep()
    assert service.titles() == ["One"]


def test_an_idle_pass_makes_one_query(world, service, django_assert_num_queries):
    with django_assert_num_queries(1):
        tasks.deliver_chat()
    channel_with(world.sysadmin, ADDRESSES["json"], "One")
    deliver()
    with django_assert_num_queries(1):
        tasks.deliver_chat()


def test_the_portals_processes_do_not_import_apprise():
    code = "import django, sys; django.setup(); import cluster_portal.tasks, cluster_portal.urls;"
    code += "assert 'core_app.chat.delivery' in sys.modules and 'apprise' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ROOT)


def test_the_address_is_in_no_log_or_error(world, bare_service, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    channel = channel_with(world.sysadmin, bare_service.address(KEY), "One")
    bare_service.answers[""], seen = 403, []
    for failure in ("address", "tls", "unreachable"):
        if failure == "tls":
            change_channel(world.sysadmin, channel, "en", f"jsons://{bare_service.host}/{KEY}")
        if failure == "unreachable":
            bare_service.__exit__()
        deliver()
        assert fresh(channel).failure == failure
        seen.append(finding())
        world.clock.shift(HOUR)
    assert caplog.text.count("Chat channel") == 3
    assert KEY not in f"{caplog.text} {capfd.readouterr()} {seen}"


def test_a_service_that_drips_bytes_is_cut_off_at_the_deadline(world, bare_service, monkeypatch):
    monkeypatch.setattr(delivery, "DEADLINE", timedelta(seconds=2))
    channel = channel_with(world.sysadmin, bare_service.address(KEY), "One")
    bare_service.answers[""] = DRIP
    deliver()
    assert (fresh(channel).failure, states(channel)) == ("timeout", ["queued"])


def test_a_service_that_hangs_delays_no_mail_sweep_page_exit_or_other_channel(
    transactional_db, bare_service, client
):
    admin = Person.objects.create_user("admin", email="a@example.org", role=Role.SYSADMIN)
    project = Project.objects.create(name="Tides", pi=admin)
    stuck = channel_with(admin, bare_service.address("stuck"), "One")
    bare_service.answers["stuck"] = HANG
    (hanging,) = delivery.start_due()
    try:
        assert bare_service.is_hanging.wait(240)
        other = channel_with(admin, bare_service.address("other"), "Two", project=project)
        (posting,) = delivery.start_due()
        outbox.send("test", [admin], "/")
        tasks.sweep()
        tasks.deliver_mail()
        client.force_login(admin)
        assert client.get(f"/admin/core/chatchannel/{stuck.pk}/change/").status_code == 200
        posting.join()
        assert mail.outbox and states(other) == ["posted"]
        assert hanging.daemon, "or the worker could not exit until it ends"
        assert hanging.is_alive() and fresh(stuck).claimed_until > timezone.now()
    finally:
        bare_service.released.set()
        hanging.join()
    assert not ChatMessage.objects.exclude(state="posted").exists()
