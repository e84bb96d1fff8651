"""Invitations and resets."""

import smtplib

import pytest
from django.core.mail import EmailMessage
from django.core.management import call_command
from django.utils import translation

from core_app.engine import mail_delivery
from core_app.models import Identity, Mail, Person
from tests.core_app.signin.visits import (
    NEW_PASSWORD,
    browser,
    choose_password,
    link_in,
    log_in,
    mailed_link,
    who,
)
from tests.support.servers.smtp import MailServer
from tests.support.world import DAY, HOUR, MINUTE

ANA = {"username": "ana", "email": "ana@example.org", "language": "en", "role": "researcher"}


def add(admin, **typed):
    no_memberships = {"memberships-TOTAL_FORMS": 0, "memberships-INITIAL_FORMS": 0}
    return admin.post("/admin/core/person/add/", ANA | no_memberships | typed)


def invite_again(client, username="ana"):
    pk = Person.objects.get(username=username).pk
    typed = {"action": "send_invitations", "_selected_action": pk}
    return client.post("/admin/core/person/", typed, follow=True)


def ask_for_reset(email="student@example.org", **extra):
    return browser().post("/accounts/reset/", {"email": email}, follow=True, **extra)


@pytest.fixture(params=["invitation", "reset"])
def kind(request, admin):
    """Ana has been sent a link of each kind in turn."""
    if request.param == "invitation":
        add(admin)
    else:
        add(admin, password1="an earlier one", password2="an earlier one")
        ask_for_reset("ANA@example.org")
    assert Mail.objects.get().kind == request.param
    return request.param


def test_a_link_sets_a_password_once(kind, mailoutbox):
    link, client = mailed_link(mailoutbox), browser()
    assert "<strong>ana</strong>" in client.get(link, follow=True).text
    assert not choose_password(link, password="1234")
    assert choose_password(link)
    assert not choose_password(link, password="yet another password")
    log_in(client, "ana", NEW_PASSWORD)
    assert who(client) == "ana"


def test_a_link_expires(world, kind, mailoutbox):
    link = mailed_link(mailoutbox)
    world.clock.shift({"invitation": 7 * DAY, "reset": HOUR}[kind])
    assert browser().get(link).status_code == 302
    world.clock.shift(MINUTE)
    assert "has expired" in browser().get(link).text


@pytest.mark.parametrize("change", [{"is_active": False}, {"email": "corrected@example.org"}])
def test_deactivation_or_a_new_address_ends_a_link(kind, mailoutbox, change):
    link = mailed_link(mailoutbox)
    Person.objects.filter(username="ana").update(**change)
    assert not choose_password(link)


def test_an_altered_link_opens_nothing(kind, mailoutbox):
    start, person, token, _ = mailed_link(mailoutbox).rsplit("/", 3)
    other_kind = {"invitation": "reset", "reset": "invitation"}[kind]
    for altered in (f"MQ/{token}", f"{person}/{token.replace(kind, other_kind)}", "x/set-password"):
        assert "has expired" in browser().get(f"{start}/{altered}/").text


def test_a_link_is_nowhere_in_the_database(kind, mailoutbox, capsys):
    signature = mailed_link(mailoutbox).rstrip("/").rpartition(".")[2]
    call_command("dumpdata")
    everything = capsys.readouterr().out
    assert "core.mail" in everything and signature not in everything


def test_a_link_that_the_mail_server_quotes_is_kept_from_staff_too(kind, monkeypatch):
    def refuse(message):
        raise smtplib.SMTPDataError(554, f"Listed: {link_in(message.body)}".encode())

    monkeypatch.setattr(EmailMessage, "send", refuse)
    mail_delivery.deliver_due()
    error = Mail.objects.get().error
    assert "Listed" in error and f"{kind}." not in error


def test_a_link_waits_out_a_mail_outage_and_its_time_starts_when_it_leaves(world, settings):
    server = MailServer()
    settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
    settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", server.controller.port

    async def come_back_later(*_args):
        return "451 Try again later"

    server.handle_DATA = come_back_later
    try:
        assert "a link is on its way" in ask_for_reset().text
        mail_delivery.deliver_due()
        assert "451" in Mail.objects.get().error
        del server.handle_DATA
        world.clock.shift(2 * HOUR)
        mail_delivery.deliver_due()
    finally:
        server.close()
    assert choose_password(link_in(server.messages[0].get_content()))


def test_a_link_is_built_from_portal_url_whatever_the_host_header(world, settings, mailoutbox):
    settings.PORTAL_URL, settings.ALLOWED_HOSTS = "https://gpu.example.org", ["*"]
    ask_for_reset(headers={"Host": "other.example"})
    assert mailed_link(mailoutbox).startswith("https://gpu.example.org/accounts/reset/")


def test_an_invitation_is_in_the_persons_language_and_the_sysadmin_sees_no_link(admin):
    add(admin, language="es")
    with translation.override("es"):
        assert Mail.objects.get().subject == translation.gettext(
            "You are invited to the GPU portal"
        )
    page = admin.get("/admin/core/person/").text
    assert "on its way to ana@example.org" in page and "/accounts/reset/" not in page


def test_a_new_invitation_ends_the_one_before(admin, mailoutbox):
    add(admin)
    first = mailed_link(mailoutbox)
    invite_again(admin)
    assert not choose_password(first)
    assert choose_password(mailed_link(mailoutbox))


def test_only_a_sysadmin_invites_and_only_an_active_person_without_a_password(world, admin):
    Person.objects.create_user("ana", email="ana@example.org")
    Person.objects.create_user("gone", email="gone@example.org", is_active=False)
    invite_again(browser(world.coordinator))
    assert "already has a password" in invite_again(admin, "student").text
    assert "is deactivated" in invite_again(admin, "gone").text
    assert not Mail.objects.exists()


@pytest.mark.parametrize(("mail_server", "email"), [(False, "ana@example.org"), (True, "")])
def test_where_no_mail_can_go_the_sysadmin_is_shown_the_link(admin, settings, mail_server, email):
    settings.MAIL_SERVER = mail_server
    page = add(admin, email=email)
    assert "no-store" in page["Cache-Control"] and not Mail.objects.exists()
    assert browser().get(link_in(page.text)).status_code == 302
    assert choose_password(link_in(invite_again(admin).text))


@pytest.mark.parametrize("field", ["password1", "password2"])
def test_a_password_typed_only_once_adds_nobody(admin, field):
    assert "didn’t match" in add(admin, **{field: NEW_PASSWORD}).text
    assert not Person.objects.filter(username="ana").exists()


def test_a_reset_answers_alike_for_everyone_and_mails_only_who_may_have_a_password(world):
    world.person("gone", is_active=False)
    Person.objects.create_user("invited", email="invited@example.org")
    external = Person.objects.create_user("external", email="external@example.org")
    Identity.objects.create(issuer="https://id.example", subject="1", person=external)
    for name in ("student", "invited", "gone", "external", "nobody"):
        assert "a link is on its way" in ask_for_reset(f"{name}@example.org").text
    assert {mail.recipient.username for mail in Mail.objects.all()} == {"student", "invited"}


def test_a_reset_logs_out_the_other_browsers(world, mailoutbox):
    other = browser(world.student)
    ask_for_reset()
    assert choose_password(mailed_link(mailoutbox))
    assert who(other) is None
