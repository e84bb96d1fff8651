"""Which channel gets what. tests/pages/test_mail_templates.py also sends every kind of mail."""

import re

import pytest
from django.db import transaction
from django.urls import reverse

from core_app.chat import kinds
from core_app.models import Mail, Person, Role
from core_app.services.chat import add_channel
from core_app.signin import passwords
from requests_app.services.comments import add_comment
from scheduler_app.queries.wait_reasons import wait_explained
from tests.support.idle import warned
from tests.support.needs import ROOT
from tests.support.world import HOUR, MINUTE, fresh

from .samples import ADDRESSES, deliver

ACCOUNT_MAIL = {"invitation", "reset", "access_asked", "access_granted", "test"}


@pytest.fixture
def channels(world):
    """The sysadmins', the project's and the other project's."""
    world.add_server(gpus=1)
    projects = None, world.project, world.other_project
    return [add_channel(world.sysadmin, each, ADDRESSES["json"], "en") for each in projects]


def kinds_in(channel):
    return [message.kind for message in channel.messages.all()]


def test_only_existing_templates_are_allowed_and_none_is_account_mail_or_has_a_key():
    files = [*ROOT.glob("templates/mail/*"), *ROOT.glob("*/backends/*/templates/mail/*")]
    sources = {file.stem: file.read_text() for file in files}
    allowed = kinds.FOR_PROJECTS | kinds.FOR_SYSADMINS
    assert kinds.TEMPLATES.keys() <= allowed <= sources.keys() - ACCOUNT_MAIL
    for kind in allowed:
        assert not re.search(r"password|\{\{[^}]*(key|shell|command|token)", sources[kind]), kind


def test_account_mail_goes_to_no_channel(world, channels):
    newcomer = Person.objects.create_user("new", email="new@example.org", role=Role.SYSADMIN)
    passwords.invite(world.sysadmin, newcomer)
    passwords.send_reset(world.student.email)
    assert world.told("invitation") and world.told("reset")
    assert not any(map(kinds_in, channels))


def test_an_event_posts_once_in_each_channel_that_it_concerns(world, channels):
    world.person("second", role=Role.SYSADMIN)
    allocation = world.allocate()
    assert list(map(kinds_in, channels)) == [["submitted"], ["endorse", "approved"], []]
    approval = channels[1].messages.last()
    assert approval.subject == world.mails("approved")[0].subject
    assert approval.body.startswith("Clinical language · student\nIt is running on alpha until")
    assert allocation.is_running


def test_a_channel_has_its_own_language(world):
    channel = add_channel(world.sysadmin, None, ADDRESSES["json"], "es")
    world.add_server()
    world.submit()
    assert channel.messages.get().subject.startswith("Nueva solicitud")


def test_a_projects_channel_is_not_told_which_project_is_ahead(world, channels):
    world.allocate(world.outsider)
    assert "Glacier" in wait_explained(fresh(world.allocate()))
    assert not channels[1].messages.filter(body__contains="Glacier").exists()
    assert "It is planned to start" in channels[1].messages.get(kind="approved").body


def test_a_comment_posts_once_and_links_each_channel_to_a_page_that_it_can_open(world, channels):
    request = world.submit()
    add_comment(world.student, request, "Any news?")
    add_comment(world.sysadmin, request, "Soon.")
    sysadmins, team = (
        [each.link for each in channel.messages.filter(kind="comment")] for channel in channels[:2]
    )
    assert sysadmins == [f"{request.review_url}#comments"]
    assert team == [f"{request.get_absolute_url()}#comments"] * 2


def test_a_shell_key_that_someone_pastes_is_hidden(world, channels):
    line = reverse("shell_gpus", args=["12:s3cret"])
    add_comment(world.student, world.submit(title=line), f"It fails: curl https://portal{line}")
    for channel in channels[:2]:
        assert "s3cret" not in str(list(channel.messages.values()))
        assert "shell/[hidden]/gpus" in channel.messages.get(kind="comment").body


def test_a_warning_posts_once_though_a_newcomer_is_mailed_later(world, channels):
    (server,) = world.servers
    allocation = warned(world)
    server.launch(server.cards_of(allocation), "teammate", 0)
    world.advance_by_minutes(2 * MINUTE)
    assert world.teammate in world.told("warning")
    assert [kinds_in(channel).count("warning") for channel in channels] == [0, 1, 0]


def test_a_message_that_cannot_be_written_costs_no_mail(world, channels, monkeypatch, caplog):
    monkeypatch.setitem(kinds.TEMPLATES, "submitted", "missing")
    assert world.submit().state == "submitted" and world.mails("submitted")
    assert "could not be written" in caplog.text
    caplog.clear()


def test_a_change_that_is_rolled_back_posts_nothing(world, channels):
    with transaction.atomic():
        world.submit()
        assert kinds_in(channels[0])
        transaction.set_rollback(True)
    assert not any(map(kinds_in, channels))


@pytest.mark.parametrize("mail_server", ["none", "down"])
def test_a_posted_warning_does_not_start_the_idle_rules_clock(
    world, channels, service, settings, monkeypatch, mail_server
):
    settings.MAIL_SERVER = mail_server != "none"
    monkeypatch.setattr("core_app.engine.mail_delivery.deliver_due", lambda: None)
    allocation = warned(world)
    deliver()
    assert any(title.startswith("Underutilization warning") for title in service.titles())
    world.advance_at_once(3 * HOUR)
    world.advance_by_minutes(MINUTE)
    assert not Mail.objects.exclude(accepted_at=None).exists()
    assert allocation.warnings.get().accepted_at is None and fresh(allocation).state == "active"
