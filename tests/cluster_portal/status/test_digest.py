from decimal import Decimal

import pytest

from cluster_portal.status import digest
from core_app.engine.lock import plan_lock
from core_app.models import Person
from core_app.services.outbox import choose_mail
from scheduler_app.budgets.services import set_budget
from scheduler_app.services.allocations import release_allocation
from scheduler_app.services.extensions import request_extension
from scheduler_app.services.loans import borrow
from tests.support.idle import punished
from tests.support.world import DAY, HOUR, MINUTE, santiago


def test_the_digest_goes_out_once_a_day_with_what_awaits_and_what_was_released(world):
    world.add_server(gpus=2)
    world.sweep()
    world.submit(title="Undecided")
    long, done = world.allocate(title="Long", hours=100), world.allocate(title="Done")
    request_extension(world.student, long, Decimal(5), "Why")
    release_allocation(world.student, done)
    world.skip_unmeasured_to(santiago(2027, 3, 2, 7, 59))
    assert not world.mails("digest")
    world.advance_by_minutes(3 * MINUTE)
    world.skip_unmeasured(DAY)

    assert world.told("digest") == [world.sysadmin] * 2
    first, second = (mail.body for mail in world.mails("digest"))
    assert all(part in first for part in ("Undecided", "Long · +5 h", "language · Released"))
    assert ("Undecided" in second, "Done" in second) == (True, False)


def test_a_day_with_no_news_has_no_digest(world):
    world.add_server(gpus=1)
    world.skip_unmeasured(DAY)
    assert not world.mails("digest")


def test_a_pause_that_never_took_effect_is_in_the_digest(world):
    world.set_policy(idle_action="pause")
    world.add_server(gpus=1).obeys = False
    allocation = punished(world, hours=100)
    world.skip_unmeasured(DAY)
    assert f"Paused or stopping:\n- {allocation}" in world.mails("digest")[-1].body


def test_loans_that_end_normally_are_only_counted_and_cause_no_digest(world):
    world.add_lender()
    world.sweep()

    def a_day_with_a_loan():
        release_allocation(world.student, borrow(world.student, title="Debugging"))
        world.skip_unmeasured(MINUTE)
        world.skip_unmeasured(DAY)

    a_day_with_a_loan()
    assert not world.mails("digest")
    world.submit()
    a_day_with_a_loan()
    (mail,) = world.mails("digest")
    assert "Loans that ended normally: 1" in mail.body and "Debugging" not in mail.body


def digests_of(person, mailoutbox):
    return [mail for mail in mailoutbox if mail.to == [person.email] and "igest" in mail.subject]


def test_a_sysadmin_who_leads_a_project_gets_one_digest_with_both_parts(world, mailoutbox):
    world.add_server(gpus=1)
    world.sweep()
    world.project.pi = world.sysadmin
    world.project.save()
    world.allocate(title="Running")
    world.submit(title="Undecided")
    world.skip_unmeasured(DAY)
    (mail,) = digests_of(world.sysadmin, mailoutbox)
    assert "Requests to review:\n- S-" in mail.body and "Approved: S-" in mail.body


def test_a_sweep_that_waited_for_the_lock_sends_no_second_digest(world, monkeypatch):
    world.add_server(gpus=1)
    world.allocate()
    world.submit()

    def after_another_sweep():
        monkeypatch.undo()
        digest.send_digest_if_due()
        return plan_lock()

    monkeypatch.setattr(digest, "plan_lock", after_another_sweep)
    digest.send_digest_if_due()
    assert (world.told("digest"), world.told("personal_digest")) == ([world.sysadmin], [world.pi])


def test_the_digest_is_in_its_readers_language(world):
    world.add_server(gpus=1)
    world.pi.language = "es"
    world.pi.save()
    world.allocate()
    world.sweep()
    (mail,) = world.mails("personal_digest")
    assert mail.subject == "Su resumen diario" and "Aprobada: S-" in mail.body


def test_long_lists_are_cut_and_the_rest_is_counted_and_not_carried_over(world, monkeypatch):
    monkeypatch.setattr(digest, "MAX_LINES", 2)
    world.add_server(gpus=3)
    for _ in range(3):
        world.allocate(hours=100)
        world.submit()
    world.sweep()
    world.skip_unmeasured(DAY)
    cluster, (personal,) = world.mails("digest")[0], world.mails("personal_digest")
    assert cluster.body.count("\n- ") == personal.body.count("\n- ") == 2
    assert "The first 2 of 3 are shown." in cluster.body
    assert "4 earlier messages are only in your inbox." in personal.body
    assert world.pi.mails.filter(state="digested").count() == 2


def test_the_digest_has_no_news_of_a_project_that_its_reader_has_left(world):
    world.add_server(gpus=2)
    world.sweep()
    choose_mail(world.student, {"answers": "digest", "budgets": "digest"})
    world.allocate(title="Theirs", hours=100)
    set_budget(world.sysadmin, world.project, "gpu_hours", amount=1)
    world.skip_unmeasured(2 * HOUR)
    assert world.mails("gpu_budget", world.student)[0].state == "for_digest"
    world.project.memberships.filter(person=world.student).delete()
    world.project.pi = world.teammate
    world.project.save()
    world.skip_unmeasured(DAY)

    (digest,) = world.mails("personal_digest")
    assert digest.recipient == world.student and "Approved" in digest.body, "their own work"
    assert "budget" not in digest.body
    assert world.mails("approved", world.pi)[0].state == "inbox_only"


def test_what_awaits_the_digest_is_still_listed_after_the_choice_changes(world):
    world.add_server(gpus=1)
    world.allocate()
    choose_mail(world.pi, {"team": "inbox"})
    world.sweep()
    assert "Approved" in world.mails("personal_digest")[0].body


@pytest.mark.parametrize("change", [{"email": ""}, {"is_active": False}])
def test_what_awaits_someone_who_cannot_be_mailed_stays_in_their_inbox(world, change):
    world.add_server(gpus=1)
    world.allocate()
    Person.objects.filter(pk=world.pi.pk).update(**change)
    world.sweep()
    assert not world.mails("personal_digest")
    assert world.mails("approved", world.pi)[0].state == "inbox_only"
