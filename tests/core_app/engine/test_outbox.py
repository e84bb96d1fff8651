"""Mail, against a real SMTP server on loopback."""

import pytest
from icalendar import Calendar

from core_app.engine import mail_delivery, outbox
from core_app.models import Mail, Person
from requests_app.services.meetings import cancel_meeting, schedule_meeting
from tests.support.world import DAY, HOUR, MINUTE, fresh


def states(mails):
    return [fresh(mail).state for mail in mails]


def test_with_the_mail_server_down_approval_succeeds_and_the_mail_leaves_on_recovery(
    world, postbox
):
    world.add_server(gpus=1)
    assert world.allocate().state == "active"
    world.advance_by_minutes(3 * HOUR, step=HOUR)
    assert states(world.mails("approved", world.student)) == ["queued"]
    assert (
        Mail.objects.earliest("pk").problem == "The mail server does not answer: Connection refused"
    )

    postbox.open()
    world.advance_by_minutes(10 * MINUTE, step=5 * MINUTE)
    mailed = Mail.objects.exclude(state__in=["inbox_only", "for_digest", "digested"])
    assert set(states(mailed)) == {"accepted"}
    received = sorted(message["Message-ID"] for _to, message in postbox.received)
    assert received == sorted({mail.message_id for mail in mailed})
    assert states(world.mails("approved", world.student)) == ["accepted"]


def test_an_address_that_is_refused_for_now_is_retried_and_one_refused_for_good_is_not(
    world, postbox
):
    postbox.open()
    postbox.replies = {"student@example.org": "450 Try later", "pi@example.org": "550 Unknown"}
    mails = outbox.send("test", [world.student, world.pi, world.teammate], "/")
    mail_delivery.deliver_due()
    assert states(mails) == ["queued", "refused", "accepted"]
    postbox.replies = {}
    world.skip_unmeasured(MINUTE)
    assert states(mails) == ["accepted", "refused", "accepted"]


def test_a_mail_that_cannot_be_built_does_not_hold_up_the_others(world, postbox):
    postbox.open()
    nameless = "BEGIN:VCALENDAR\r\nEND:VCALENDAR\r\n"
    mails = outbox.send("test", [world.pi], "/", nameless) + outbox.send("test", [world.pi], "/")
    mail_delivery.deliver_due()
    assert states(mails) == ["queued", "accepted"]


def test_without_a_server_or_an_address_a_mail_stays_in_the_inbox(world, settings, mailoutbox):
    Person.objects.filter(pk=world.pi.pk).update(email="")
    mails = outbox.send("test", [fresh(world.pi)], "/")
    settings.MAIL_SERVER = False
    mails += outbox.send("test", [world.student], "/")
    world.sweep()
    assert (states(mails), mailoutbox) == (["inbox_only", "inbox_only"], [])


@pytest.mark.parametrize(
    "title",
    [
        "=1+1",
        "<b>x</b> & más",
        "100% {{ done }} %(x)s",
        "one\r\nBcc: spy@example.org",
        "one\u2028two\x0bthree",
        "a,b;c\\d\nEND:VEVENT\nATTENDEE:mailto:spy@example.org",
    ],
)
def test_a_title_stays_text_in_headers_bodies_and_calendars(world, postbox, title):
    postbox.open()
    world.add_server(gpus=1)
    request = world.submit(world.pi, title=title)
    schedule_meeting(world.sysadmin, request, world.now + DAY, place=title)
    mail_delivery.deliver_due()

    text = " ".join(title.split())
    assert len(postbox.received) == 3
    for recipients, message in postbox.received:
        assert message["Subject"].endswith(text)
        assert (recipients, message["Bcc"]) == ([message["To"]], None)
    assert text in message.get_body().get_content()
    (part,) = (part for part in message.walk() if part.get_content_type() == "text/calendar")
    (event,) = Calendar.from_ical(part.get_content()).events
    assert (part.get_param("method"), event["LOCATION"]) == ("REQUEST", text)
    assert event["SUMMARY"].endswith(text)
    assert len(event["ATTENDEE"]) == 2


def test_a_calendar_is_an_alternative_to_the_text_as_outlook_needs(world, postbox):
    postbox.open()
    world.add_server(gpus=1)
    request = world.submit(world.pi, title="Señales")
    schedule_meeting(world.sysadmin, request, world.now + DAY)
    cancel_meeting(world.sysadmin, request)
    mail_delivery.deliver_due()

    to_the_pi = [message for to, message in postbox.received if to == [world.pi.email]]
    for message, method in zip(to_the_pi, ["REQUEST", "CANCEL"], strict=True):
        alternatives, file = message.iter_parts()
        text, calendar = alternatives.iter_parts()
        assert [part.get_content_type() for part in (alternatives, text, calendar)] == [
            "multipart/alternative",
            "text/plain",
            "text/calendar",
        ]
        assert (calendar.get_param("method"), calendar["Content-Disposition"]) == (method, None)
        assert "Señales" in Calendar.from_ical(calendar.get_content()).events[0]["SUMMARY"]
        assert file.get_filename() == "invitation.ics"
        assert file.get_content().decode() == calendar.get_content()
