"""What becomes of mail that a real SMTP server refuses, and what the sysadmins are shown."""

from importlib import import_module

import pytest
from django.apps import apps
from django.core.exceptions import PermissionDenied
from django.db import connection
from django.urls import reverse
from django.utils.html import escape

from cluster_portal.status import checks
from core_app.engine import mail_delivery, outbox
from core_app.models import Mail, Person
from core_app.services.outbox import give_up, send_again
from core_app.signin.passwords import invite
from monitoring_app.models import IdleWarning
from tests.support.world import DAY, HOUR, MINUTE, fresh

NO_RELAY = "554 5.7.1 Relay access denied"
NO_USER = "550 5.1.1 User unknown"
SPAM = "554 5.7.1 Rejected as spam"
OUTBOX = "admin:core_mail_changelist"

RETRIED = [
    ("greeting", "554 5.7.1 No service here", "session"),
    ("greeting", "421 4.3.2 Shutting down", "session"),
    ("AUTH", "535 5.7.8 Bad credentials", "login"),
    ("AUTH", "550 5.7.30 Basic authentication is not supported", "login"),
    ("MAIL", "530 5.7.0 Authentication required", "login"),
    ("MAIL", "553 5.1.8 Domain of sender address does not exist", "sender"),
    ("MAIL", "550 Unknown", "sender"),
    ("MAIL", "451 4.3.0 Try later", "deferred"),
    ("RCPT", NO_RELAY, "policy"),
    ("RCPT", "550 relay not permitted", "policy"),
    ("RCPT", "550 Administrative prohibition", "policy"),
    ("RCPT", "550 Sender verify failed: unknown user", "policy"),
    ("RCPT", "550 Invalid HELO name", "policy"),
    ("RCPT", "550 5.1.0 <a@b.org>: Sender address rejected: User unknown", "policy"),
    ("RCPT", "554 5.7.1 <unknown[10.0.0.1]>: Access denied", "policy"),
    ("RCPT", "553 no such domain in my rcpthosts (#5.7.1)", "policy"),
    ("RCPT", "550 5.4.1 Relay Access Denied", "policy"),
    ("RCPT", "550 <unknown@example.org> refused", "policy"),
    ("RCPT", "450 4.1.1 User unknown", "deferred"),
    ("RCPT", "552 5.2.2 Mailbox full", "deferred"),
    ("RCPT", "421 4.7.0 Too many errors", "session"),
    ("DATA", "451 4.7.1 Greylisted", "deferred"),
    ("DATA", NO_RELAY, "policy"),
    ("DATA", "550 5.7.60 SMTP; Client does not have permissions to send as this sender", "policy"),
]
ENDED = [
    ("RCPT", NO_USER, "address"),
    ("RCPT", "550 5.1.1 <sender@b.org>: User unknown in relay recipient table", "address"),
    ("RCPT", "550 5.2.1 This account is inactive", "address"),
    ("RCPT", "550 5.4.1 Recipient address rejected: Access denied", "address"),
    ("RCPT", "550 5.5.0 Requested action not taken: mailbox unavailable", "address"),
    ("RCPT", "550 No such user at relay.example.org", "address"),
    ("RCPT", "550 Unrouteable address", "address"),
    ("RCPT", "501 Bad syntax", "address"),
    ("MAIL", "552 5.3.4 Message too big", "message"),
    ("DATA", SPAM, "message"),
    ("DATA", "554 Transaction failed", "message"),
    ("DATA", NO_USER, "address"),
]


@pytest.fixture
def admin(world, client):
    client.force_login(world.sysadmin)
    return client


def offer(*people):
    mails = outbox.send("test", people, "/")
    mail_delivery.deliver_due()
    return [fresh(mail) for mail in mails]


def later(world, span=5 * MINUTE):
    world.clock.shift(span)
    mail_delivery.deliver_due()


def attention(admin):
    page = admin.get(reverse("admin:index")).text
    return page.partition('<ul class="attention">')[2].partition("</ul>")[0]


def levels():
    return [finding.level for finding in checks.run_checks(["mail"])]


def act(client, action, mails):
    form = {"action": action, "_selected_action": [mail.pk for mail in mails]}
    return client.post(reverse(OUTBOX), form, follow=True)


@pytest.mark.parametrize(("step", "reply", "failure"), RETRIED)
def test_a_refusal_that_can_be_mended_is_shown_and_retried(
    world, postbox, settings, step, reply, failure
):
    settings.EMAIL_HOST_USER = settings.EMAIL_HOST_PASSWORD = "portal"
    postbox.open(**{step: reply})
    (mail,) = offer(world.pi)
    assert (mail.state, mail.failure, mail.error) == ("queued", failure, reply)
    (finding,) = checks.run_checks(["mail"])
    assert finding.level == "fault" and mail.problem in finding.seen
    postbox.replies = {}
    later(world)
    assert (fresh(mail).state, fresh(mail).problem, levels()) == ("accepted", "", ["ok"])


@pytest.mark.parametrize(("step", "reply", "failure"), ENDED)
def test_a_bad_address_or_a_refused_message_is_shown_and_not_retried(
    world, postbox, step, reply, failure
):
    postbox.open(**{step: reply})
    (mail,) = offer(world.pi)
    assert (mail.state, mail.failure, mail.error) == ("refused", failure, reply)
    later(world, DAY)
    assert postbox.connections == 1
    (finding,) = checks.run_checks(["mail"])
    assert finding.level != "ok" and mail.problem in finding.seen


@pytest.mark.parametrize(("setting", "failure"), [("TLS", "session"), ("SSL", "tls")])
def test_a_server_without_the_encryption_asked_for_is_named(
    world, postbox, settings, setting, failure
):
    setattr(settings, f"EMAIL_USE_{setting}", True)
    postbox.open()
    (mail,) = offer(world.pi)
    assert (mail.state, mail.failure) == ("queued", failure)


def test_a_reply_of_any_bytes_is_stored_as_one_short_line_of_text(world, postbox):
    postbox.open(RCPT="550-5.7.1 Dirección\0\x1b\r\n550 5.7.1 ".encode() + b"\xff" * 900)
    (mail,) = offer(world.pi)
    assert mail.error.startswith("550 5.7.1 Dirección 5.7.1 ") and len(mail.error) < 600


def test_mending_the_relay_delivers_the_backlog_and_clears_every_page(world, postbox, admin):
    postbox.open(RCPT="554 5.7.1 <pi@example.org>: Relay access denied")
    mails = offer(world.student, world.pi, world.teammate)
    later(world, 10 * DAY)
    admin.force_login(world.sysadmin)
    pages = [admin.get(reverse(name)).text for name in ("admin:status", OUTBOX)]
    assert all(escape(mails[0].problem) in page for page in [attention(admin), *pages])
    assert "Mail waiting: 3" in attention(admin)
    postbox.replies = {}
    later(world)
    assert len(postbox.received) == 3
    assert "Mail" not in attention(admin) and levels() == ["ok"]


def test_a_relay_that_refuses_one_recipient_holds_up_no_other(world, postbox):
    postbox.open(**{world.student.email: NO_RELAY})
    assert [mail.state for mail in offer(world.student, world.pi)] == ["queued", "accepted"]


def test_a_refusal_of_the_portal_itself_is_heard_once_for_the_whole_backlog(world, postbox):
    postbox.open(MAIL="550 5.7.1 Not you")
    mails = offer(world.student, world.pi, world.teammate)
    mail_delivery.deliver_due()
    assert postbox.connections == 1 and {mail.failure for mail in mails} == {"sender"}


def test_the_idle_clock_starts_only_once_the_relay_is_mended(world, postbox):
    postbox.open(RCPT=NO_RELAY)
    world.add_server(gpus=1)
    allocation = world.allocate()
    world.advance_by_minutes(8 * HOUR, step=10 * MINUTE)
    assert IdleWarning.objects.get().accepted_at is None and fresh(allocation).state == "active"
    postbox.replies, mended_at = {}, world.now
    world.advance_by_minutes(10 * MINUTE, step=5 * MINUTE)
    assert IdleWarning.objects.get().accepted_at >= mended_at


def test_correcting_a_bad_address_clears_it_and_delivers_the_invitation(world, postbox, admin):
    postbox.open(**{"ana@exmple.org": NO_USER})
    ana = Person.objects.create_user("ana", email="ana@exmple.org")
    offer(ana)
    world.clock.shift(8 * DAY)
    invite(world.sysadmin, ana)
    mail_delivery.deliver_due()
    admin.force_login(world.sysadmin)
    shown = attention(admin)
    assert shown.count("ana@exmple.org") == 1 and f"is not valid: {NO_USER}" in shown
    assert reverse("admin:core_person_change", args=[ana.pk]) in shown and levels() == ["warning"]

    Person.objects.filter(pk=ana.pk).update(email="ana@example.org")
    assert "ana@" not in attention(admin) and levels() == ["ok"]
    mail_delivery.deliver_due()
    ((to, message),) = postbox.received
    assert to == ["ana@example.org"] and "/invitation." in message.get_content()


@pytest.mark.parametrize("change", [{"is_active": False}, {"email": ""}])
def test_a_bad_address_is_cleared_with_its_person_or_when_removed(world, postbox, admin, change):
    postbox.open(RCPT=NO_USER)
    offer(world.pi)
    Person.objects.filter(pk=world.pi.pk).update(**change)
    later(world)
    assert "Bad address" not in attention(admin) and postbox.connections == 1


def test_an_address_that_takes_mail_again_gets_what_had_bounced(world, postbox):
    postbox.open(RCPT=NO_USER)
    (bounced,) = offer(world.pi)
    postbox.replies = {}
    offer(world.pi)
    assert levels() == ["ok"]
    mail_delivery.deliver_due()
    assert fresh(bounced).state == "accepted"


def test_refused_messages_are_a_fault_until_a_later_one_is_accepted(world, postbox):
    postbox.open(DATA=SPAM)
    offer(world.pi)
    assert levels() == ["fault"]
    postbox.replies = {}
    world.clock.shift(MINUTE)
    offer(world.student)
    assert levels() == ["warning"]


def test_a_sysadmin_sends_refused_mail_again_or_gives_it_up(world, postbox, admin):
    postbox.open()
    (accepted,) = offer(world.sysadmin)
    postbox.replies = {"DATA": SPAM, world.teammate.email: NO_RELAY}
    wanted, unwanted, stuck = offer(world.pi, world.student, world.teammate)
    assert "Mail refused: 2" in attention(admin) and "Mail waiting: 1" in attention(admin)
    postbox.replies = {}
    assert "queued again: 1" in act(admin, "send_again", [wanted, accepted]).text
    assert "only: 2" in act(admin, "give_up", [unwanted, stuck, accepted]).text
    later(world)
    assert [to for to, _message in postbox.received] == [[world.sysadmin.email], [world.pi.email]]
    assert "Mail" not in attention(admin) and levels() == ["ok"]


def test_a_coordinator_neither_sends_again_nor_gives_up(world, postbox, client):
    postbox.open(DATA=SPAM)
    (mail,) = offer(world.pi)
    client.force_login(world.coordinator)
    for action in (send_again, give_up):
        act(client, action.__name__, [mail])
        with pytest.raises(PermissionDenied):
            action(world.coordinator, Mail.objects.all())
    assert fresh(mail).state == "refused"


def test_the_first_page_shows_the_test_mail_and_each_kind_of_trouble(world, postbox, admin):
    postbox.open(**{world.pi.email: NO_USER, world.student.email: NO_USER, "DATA": SPAM})
    offer(world.pi, world.student, world.teammate)
    postbox.replies = {"RCPT": NO_RELAY}
    offer(world.sysadmin)
    assert admin.get("/admin/?part=checklist").context["test_mail"].recipient == world.sysadmin
    page = admin.get(reverse("admin:index"))
    assert [mail.failure for mail in page.context["mail_troubles"]] == [
        *["policy", "message", "address", "address"]
    ]


def test_upgrading_puts_old_errors_in_words_and_offers_again_what_a_relay_refused(world, postbox):
    def stored(state, error, age=HOUR):
        (mail,) = outbox.send("test", [world.pi], "/")
        old = {"state": state, "error": error, "created_at": world.now - age}
        Mail.objects.filter(pk=mail.pk).update(**old)
        return mail

    relay = str({world.pi.email: (554, b"5.7.1 Relay access denied")})
    mails = [
        stored("refused", relay),
        stored("refused", relay, age=30 * DAY),
        stored("refused", str({world.pi.email: (550, "5.1.1 Dirección\ndoesn't exist".encode())})),
        stored("queued", "SMTPSenderRefused: (553, b'Not you', 'portal@example.org')"),
        stored("queued", "SMTPDataError: (554, b'Listed: https://a.org/…')"),
        stored("queued", "ConnectionRefusedError: [Errno 111] Connection refused"),
    ]
    migration = import_module("core_app.migrations.0004_mail_failures")
    migration.read_old_errors(apps, connection.schema_editor())

    assert [(fresh(mail).state, fresh(mail).error) for mail in mails] == [
        ("queued", NO_RELAY),
        ("refused", NO_RELAY),
        ("refused", "550 5.1.1 Dirección doesn't exist"),
        ("queued", "553 Not you"),
        ("queued", "554 Listed: https://a.org/?"),
        ("queued", "Connection refused"),
    ]
    assert [mail.bad_address for mail in Mail.objects.troubles()] == ["", "", world.pi.email]
    postbox.open()
    mail_delivery.deliver_due()
    assert fresh(mails[0]).state == "accepted"
