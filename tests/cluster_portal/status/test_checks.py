"""`doctor` and the status page, which share their checks."""

import socket
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.db import OperationalError, connection
from django.db.migrations.recorder import MigrationRecorder
from django.urls import reverse

from cluster_portal.status import checks, mail_check
from cluster_portal.sweep import sweep
from core_app.engine import mail_delivery, outbox
from core_app.models import Mail
from scheduler_app.models import Node
from tests.support.servers.processes import Redis
from tests.support.servers.smtp import MailServer
from tests.support.world import MINUTE


def only(name):
    (finding,) = checks.run_checks([name])
    assert bool(finding.fix) == (finding.level != "ok"), "whatever is wrong comes with its fix"
    return finding


def use_smtp(settings, port):
    settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
    settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", port


def test_a_migration_that_is_not_applied_is_a_fault(world):
    assert only("database").level == "ok"
    MigrationRecorder(connection).migration_qs.filter(app="sessions").delete()
    assert "sessions.0001_initial" in only("database").seen


def test_without_the_database_every_check_still_answers(world):
    def down(*_args):
        raise OperationalError("connection refused")

    with connection.execute_wrapper(down):
        findings = checks.run_checks(["database", "sweep", "nodes"])
    assert [finding.level for finding in findings] == ["fault"] * 3
    assert "connection refused" in findings[0].seen and "DATABASE_URL" in findings[0].fix


def test_redis_that_stops_is_a_fault_and_its_password_is_not_shown(world, settings):
    with Redis() as redis:
        settings.REDIS_URL = redis.url
        assert only("broker").level == "ok"
        redis.client().config_set("requirepass", "another")
        settings.REDIS_URL = redis.url.replace("//", "//:hunter2@")
        refused = only("broker")
        redis.stop()
        assert only("broker").level == "fault"
    assert refused.level == "fault" and "hunter2" not in str(refused)


def test_a_missing_broker_file_is_a_fault_and_is_not_created(world, settings, tmp_path):
    settings.REDIS_URL, settings.BROKER_FILE = "", tmp_path / "broker.sqlite3"
    assert only("broker").level == "fault"
    assert not settings.BROKER_FILE.exists()


def test_a_sweep_that_never_ran_or_has_stopped_is_a_fault(world):
    assert (only("sweep").level, only("sweep").seen) == ("fault", "It has never run.")
    world.sweep()
    assert only("sweep").level == "ok"
    world.clock.shift(3 * MINUTE)
    assert only("sweep").level == "fault" and "3\xa0minutes ago" in only("sweep").seen


def test_a_sweep_that_runs_but_fails_in_part_is_a_fault(db, monkeypatch):
    monkeypatch.setattr("scheduler_app.engine.sweep.sweep", lambda: 1 / 0)
    sweep()
    assert only("sweep").level == "fault"


def test_mail_needs_a_server_that_answers_and_a_worker_that_offers_it(world, settings):
    server = MailServer()
    try:
        use_smtp(settings, server.controller.port)
        outbox.send("test", [world.sysadmin], "/")
        assert only("mail").level == "ok" and not server.messages
        world.clock.shift(4 * MINUTE)
        assert "mail worker" in only("mail").fix
        Mail.objects.update(next_attempt_at=world.now, error="550 not your address")
        assert "550 not your address" in only("mail").seen
        mail_delivery.deliver_due()
        assert only("mail").level == "ok"
    finally:
        server.close()
    assert "refused" in only("mail").seen
    settings.MAIL_SERVER = False
    assert only("mail").level == "warning"


def test_a_mail_server_that_hangs_does_not_hang_the_check(world, settings, monkeypatch):
    monkeypatch.setattr(mail_check, "SMTP_TIMEOUT_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        use_smtp(settings, silent.getsockname()[1])
        assert "timed out" in only("mail").seen


def test_a_node_in_use_that_is_silent_or_cannot_read_a_gpu_is_a_fault(world):
    server = world.add_server(gpus=2)
    assert only("nodes").level == "ok"
    world.clock.shift(4 * MINUTE)
    assert only("nodes").level == "fault" and "journalctl" in only("nodes").fix
    server.cards[1].fault = "not_supported"
    server.report()
    assert "GPU 1" in only("nodes").seen and "MIG" in only("nodes").fix
    Node.objects.update(out_of_service_since=world.now)
    assert only("nodes").level == "warning"


def test_among_many_nodes_only_those_in_trouble_have_a_line(world):
    server = world.add_server(gpus=2)
    server.cards[1].fault = "not_supported"
    server.report()
    Node.objects.bulk_create(Node(name=f"n{n}", seen_at=world.now) for n in range(40))
    Node.objects.create(name="new")
    well, *rest = checks.run_checks(["nodes"])
    assert well.seen == "40 report, and can read all their GPUs."
    assert [(each.subject, each.level) for each in rest] == [
        ("Node alpha", "fault"),
        ("Node new", "warning"),
    ]


def test_a_node_that_has_not_joined_is_only_a_warning(world):
    assert only("nodes").seen == "There are none."
    Node.objects.create(name="new")
    assert (only("nodes").level, only("nodes").seen) == ("warning", "It has never reported.")


def test_a_check_that_breaks_is_a_fault_and_spares_the_rest(db, monkeypatch):
    monkeypatch.setitem(checks.CHECKS, "broken", lambda: [1 / 0])
    assert [found.level for found in checks.run_checks(["broken", "database"])] == ["fault", "ok"]


def test_doctor_fails_on_a_fault_but_not_on_a_warning(world):
    with pytest.raises(CommandError, match="At fault: Sweep"):
        call_command("doctor", "sweep", "nodes", stdout=(output := StringIO()))
    assert "Fix: Until it runs" in output.getvalue()
    world.sweep()
    call_command("doctor", "sweep", "nodes", stdout=(output := StringIO()))
    assert "warning  Nodes" in output.getvalue()
    with pytest.raises(CommandError, match="'swep' is not one of database"):
        call_command("doctor", "swep")


def test_only_staff_see_the_status_page(world, client):
    world.add_server()
    for person in (world.student, world.pi, world.visitor):
        client.force_login(person)
        assert client.get(reverse("admin:status")).status_code in (302, 403)
    for person in (world.sysadmin, world.coordinator):
        client.force_login(person)
        assert reverse("admin:status") in client.get(reverse("admin:index")).text
        page = client.get(reverse("admin:status")).text
        assert "Node alpha" in page and only("sweep").fix in page
