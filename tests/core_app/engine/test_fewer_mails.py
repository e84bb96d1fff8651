"""What is merged, threaded and left for the digest, by the record of a real SMTP server."""

import pytest

from core_app.engine import mail_delivery, outbox
from core_app.models import Mail, Person
from core_app.rules.mail_groups import DEFAULTS
from core_app.services.outbox import choose_mail, send_again
from core_app.signin import passwords
from requests_app.services.comments import add_comment
from requests_app.services.meetings import schedule_meeting
from requests_app.services.review import Review, approve_request
from scheduler_app.services.allocations import release_allocation, stop_allocation
from scheduler_app.services.loans import borrow
from tests.core_app.signin.visits import choose_password, link_in
from tests.support.idle import warned
from tests.support.world import DAY, HOUR, MINUTE, fresh

UNREACHABLE = {"deactivated requester": {"is_active": False}, "no address": {"email": ""}}


@pytest.fixture
def mailbox(world, postbox):
    """Gives the emails that the server has accepted for a person, after a pass of the worker."""
    postbox.open()
    world.sweep()  # today's digest has gone

    def of(person):
        mail_delivery.deliver_due()
        return [message for to, message in postbox.received if to == [person.email]]

    return of


def text(message):
    return message.get_body(["plain"]).get_content().replace("\r\n", "\n")


def subjects(messages):
    return [message["Subject"].strip().removeprefix("[GPU] ") for message in messages]


def in_order(whole, *parts):
    places = [whole.index(part) for part in parts]
    return places == sorted(places)


def switch_everything(person, delivery):
    choose_mail(person, dict.fromkeys(DEFAULTS, delivery))


def reviewed(world, **values):
    """A request and its allocation. The mail worker runs between the steps, as it would."""
    request = world.submit(**values)
    world.skip_unmeasured(MINUTE)
    allocation = approve_request(world.sysadmin, request, Review("P2"))
    mail_delivery.deliver_due()
    return request, allocation


@pytest.mark.parametrize("story", ["released", "runs out of time", "waits first", "is forgotten"])
def test_a_one_hour_job_sends_its_requester_at_most_three_mails(world, mailbox, story):
    server = world.add_server(gpus=1)
    if story == "waits first":
        world.allocate(world.outsider, hours=1)
    _request, allocation = reviewed(world, hours=1)
    if story == "waits first":
        world.advance_at_once(HOUR)
        world.advance_by_minutes(4 * MINUTE)  # the gap between two holders
    world.work(fresh(allocation))
    world.advance_at_once(30 * MINUTE)
    if story == "released":
        release_allocation(world.student, allocation)
    if story == "is forgotten":
        server.cards[0].processes.clear()
    world.advance_by_minutes(30 * MINUTE, step=10 * MINUTE)
    world.advance_by_minutes(4 * MINUTE)
    world.skip_unmeasured(DAY)

    mails = mailbox(world.student)
    assert len(mails) == (3 if story in ("waits first", "is forgotten") else 2)
    assert in_order("".join(map(text, mails)), "Approved:", "Your GPUs are ready:", "Summary:")
    if story != "released":
        assert subjects(mails)[-1] == f"Time is up: {allocation}"
    assert world.mails("endorsed", world.student), "the inbox has what was not mailed"


@pytest.mark.parametrize(("ahead", "is_left_empty"), [(1, True), (30, False), (30, True)])
def test_a_one_hour_job_that_waits_sends_three_mails_too(world, mailbox, ahead, is_left_empty):
    server = world.add_server(gpus=1)
    world.allocate(world.outsider, hours=ahead)
    _request, allocation = reviewed(world, hours=1)
    assert allocation.firm == (ahead == 1)
    for _half in range(2):
        world.skip_unmeasured(ahead * HOUR / 2)
    world.advance_by_minutes(4 * MINUTE)
    world.work(fresh(allocation))
    world.advance_at_once(30 * MINUTE)
    if is_left_empty:
        server.cards[0].processes.clear()
    world.advance_by_minutes(30 * MINUTE, step=10 * MINUTE)
    world.advance_by_minutes(4 * MINUTE)

    approval, start, end = map(text, mailbox(world.student))
    assert "Approved:" in approval and "Your GPUs are ready:" in start and "Summary:" in end
    assert world.mails("slot_firm", world.student)
    assert bool(world.mails("finished_or_crashed", world.student)) == is_left_empty


@pytest.mark.parametrize(("hours", "moves"), [(1, True), (2, False)])
def test_a_firm_slot_is_mailed_if_it_moved_or_the_job_is_longer(world, mailbox, hours, moves):
    world.add_server(gpus=1)
    world.allocate(world.outsider, hours=30)
    reviewed(world, hours=hours)
    if moves:
        world.allocate(world.outsider, hours=2, priority="P1")
    world.skip_unmeasured(15 * HOUR)
    assert text(mailbox(world.student)[-1]).startswith("Your slot is firm")


def test_a_stop_names_the_email_that_it_is_merged_into(world, mailbox):
    world.add_server(gpus=1)
    request, allocation = reviewed(world)
    stop_allocation(world.sysadmin, allocation, "Why")
    outbox.send("request_waiting", [world.student], "/", request=request)
    assert subjects(mailbox(world.student))[1:] == [f"Ended early: {allocation}"]


def test_news_that_follows_a_warning_is_not_merged_ahead_of_it(world, mailbox, monkeypatch):
    world.add_server(gpus=1)
    with monkeypatch.context() as outage:
        outage.setattr(mail_delivery, "deliver_due", lambda: None)
        world.use(warned(world), 100)
        world.advance_at_once(3 * MINUTE)
    whole = "".join(f"{mail['Subject']}{text(mail)}" for mail in mailbox(world.student))
    assert in_order(whole, "Approved:", "Underutilization warning", "Warning lifted")


def test_a_pi_with_ten_requests_gets_the_endorsements_and_one_digest(world, mailbox):
    world.add_server(gpus=10)
    done = [reviewed(world, hours=1, title=f"Job {number}") for number in range(10)]
    world.advance_at_once(HOUR)
    world.advance_by_minutes(4 * MINUTE)
    world.skip_unmeasured(DAY)
    world.skip_unmeasured(DAY)

    *asked, digest = mailbox(world.pi)
    assert subjects(asked) == [f"Please endorse {request}" for request, _allocation in done]
    assert subjects([digest]) == ["Your daily digest"]
    for request, allocation in done:
        lines = f"Approved: {request}", f"ready: {allocation}", f"Summary: {allocation}"
        assert in_order(text(digest), *lines)
    listed = world.pi.mails.filter(state="digested")
    assert (listed.count(), listed.exclude(accepted_at=None).count()) == (40, 0)


def test_a_pis_own_request_is_mailed_at_once(world, mailbox):
    world.add_server(gpus=1)
    request, _allocation = reviewed(world, who=world.pi)
    assert subjects(mailbox(world.pi)) == [str(request)]


def test_a_deputy_gets_news_of_others_work_as_the_pi_does(world, mailbox):
    world.add_server(gpus=1)
    world.project.memberships.filter(person=world.teammate).update(is_deputy=True)
    request = world.submit()
    add_comment(world.teammate, request, "Mine")
    add_comment(world.sysadmin, request, "Which data?")
    assert subjects(mailbox(world.teammate)) == subjects(mailbox(world.pi))
    assert subjects(mailbox(world.pi)) == [f"Please endorse {request}"]
    assert world.mails("comment", world.teammate)[-1].state == "for_digest"


def test_an_approval_and_its_start_are_one_mail_in_that_order_and_so_in_the_inbox(world, mailbox):
    world.add_server(gpus=1)
    request, allocation = reviewed(world)
    (mail,) = mailbox(world.student)
    assert in_order(text(mail), "Approved:", request.get_absolute_url(), "Your GPUs are ready:")
    assert allocation.get_absolute_url() in text(mail)
    assert text(mail).count("It is running on") == 1
    assert text(mail).endswith("/account/mail/\n")
    assert [each.kind for each in world.student.mails.all()] == ["started", "approved", "endorsed"]


def test_a_requests_mails_thread_and_a_warning_keeps_its_own_subject(world, mailbox):
    world.add_server(gpus=1)
    allocation = warned(world)
    world.use(allocation, 100)
    world.advance_at_once(3 * MINUTE)

    approval, warning, lifted = mailbox(world.student)
    assert approval["Subject"] == lifted["Subject"] and "S-" in approval["Subject"]
    assert subjects([warning]) == [f"Underutilization warning: {allocation}"]
    assert text(lifted).startswith(f"Warning lifted: {allocation}")
    ids = [mail["Message-ID"] for mail in (approval, warning)]
    assert [mail["In-Reply-To"] for mail in (approval, warning, lifted)] == [None, *ids]
    assert lifted["References"].split() == ids


def test_a_retry_is_the_same_email_and_later_news_follows_it(world, mailbox, postbox):
    world.add_server(gpus=1)
    postbox.replies = {"DATA": "451 Try later"}
    request, _allocation = reviewed(world)
    tried = {world.mails(kind, world.student)[0] for kind in ("approved", "started")}
    assert {(mail.state, mail.accepted_at) for mail in tried} == {("queued", None)}
    (message_id,) = {mail.message_id for mail in tried}

    postbox.replies = {}
    add_comment(world.sysadmin, request, "Good luck")
    world.clock.shift(MINUTE)
    retry, comment = mailbox(world.student)
    assert (retry["Message-ID"], comment["In-Reply-To"]) == (message_id, message_id)
    assert "Good luck" not in text(retry) and "Your GPUs are ready" in text(retry)


def test_a_merged_mail_that_is_refused_is_refused_whole_and_can_be_sent_again(
    world, mailbox, postbox
):
    world.add_server(gpus=1)
    postbox.replies = {"DATA": "554 5.6.0 Looks like spam"}
    reviewed(world)
    refused = world.student.mails.filter(state="refused", accepted_at=None)
    assert refused.count() == 2
    postbox.replies = {}
    send_again(world.sysadmin, refused)
    assert len(mailbox(world.student)) == 1


def test_a_worker_with_an_outdated_list_sends_nothing_twice(world, mailbox, monkeypatch):
    world.add_server(gpus=1)
    world.allocate()
    in_sending_order = mail_delivery._in_sending_order

    def while_another_worker_sends(mails):
        listed = in_sending_order(mails)
        monkeypatch.undo()
        mail_delivery.deliver_due()
        return listed

    monkeypatch.setattr(mail_delivery, "_in_sending_order", while_another_worker_sends)
    assert len(mailbox(world.student)) == 1


@pytest.mark.parametrize("delivery", ["digest", "inbox"])
def test_no_choice_holds_back_a_warning_or_a_stop_for_idleness(world, mailbox, delivery):
    world.add_server(gpus=1)
    for person in (world.student, world.pi):
        switch_everything(person, delivery)
    allocation = warned(world)
    assert allocation.warnings.get().accepted_at == world.now
    world.advance_at_once(121 * MINUTE)
    for person in (world.student, world.pi):
        first, *_, last = subjects(mailbox(person))
        assert first.startswith("Underutilization warning") and last.startswith("Terminated")


@pytest.mark.parametrize("why", ["no reason", "has a process", *UNREACHABLE])
def test_a_stop_reaches_its_requester_and_a_pi_whom_it_affects(world, mailbox, why):
    server = world.add_server(gpus=1)
    for person in (world.student, world.pi):
        switch_everything(person, "inbox")
    allocation = world.allocate()
    if why == "has a process":
        server.launch(server.cards, "pi")
        server.report()
    Person.objects.filter(pk=world.student.pk).update(**UNREACHABLE.get(why, {}))
    stop_allocation(world.sysadmin, fresh(allocation), "Why")

    notice = [f"Ended early: {allocation}"]
    assert subjects(mailbox(world.pi)) == ([] if why == "no reason" else notice)
    assert subjects(mailbox(world.student)) == ([] if why in UNREACHABLE else notice)


def test_time_is_up_waits_only_three_minutes_for_a_summary_that_does_not_come(world, mailbox):
    world.add_server(gpus=1).obeys = False
    allocation = world.allocate(hours=1)
    world.work(allocation)
    world.advance_at_once(HOUR)
    world.skip_unmeasured(3 * MINUTE)
    assert subjects(mailbox(world.student))[-1] == f"Time is up: {allocation}"


def test_an_invitation_goes_alone_and_at_once_even_to_someone_who_chose_the_digest(world, mailbox):
    world.add_server(gpus=1)
    choose_mail(world.student, {"to_do": "digest"})
    request = world.submit()
    schedule_meeting(world.sysadmin, request, world.now + DAY)
    add_comment(world.sysadmin, request, "Bring your plots")
    meeting, comment = mailbox(world.student)
    assert "text/calendar" in [part.get_content_type() for part in meeting.walk()]
    assert comment["In-Reply-To"] == meeting["Message-ID"]


def test_a_password_link_works_with_everything_switched_off(world, mailbox):
    switch_everything(world.student, "inbox")
    passwords.send_reset(world.student.email)
    (mail,) = mailbox(world.student)
    assert choose_password(link_in(text(mail)))


def test_a_loans_routine_news_is_mailed_only_to_those_who_ask(world, mailbox):
    world.add_lender()
    choose_mail(world.teammate, {"routine": "at_once"})
    for person in (world.student, world.teammate):
        borrow(person)
    assert mailbox(world.student) == []
    assert text(mailbox(world.teammate)[0]).startswith("Your loan has started")


def test_mail_of_an_earlier_release_is_sent_only_if_it_was_queued_and_is_never_digested(
    world, mailbox
):
    for state in ("accepted", "refused", "inbox_only", "queued", "queued"):
        Mail.objects.create(recipient=world.pi, kind="started", subject=state, state=state)
    world.skip_unmeasured(DAY)
    assert subjects(mailbox(world.pi)) == ["queued", "queued"]
