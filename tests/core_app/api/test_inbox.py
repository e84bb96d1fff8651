import pytest
from django.conf import settings

from core_app.models import Mail
from tests.support.world import HOUR


@pytest.fixture
def write(world):
    def to(person, subject="Ready"):
        world.clock.shift(HOUR)
        values = {"body": "It has begun.", "link": "/allocations/1/", "state": "inbox_only"}
        return Mail.objects.create(recipient=person, kind="started", subject=subject, **values).pk

    return to


def test_the_inbox_lists_what_its_page_lists_and_only_to_its_owner(world, api, client, write):
    older, newer, _other = write(world.student), write(world.student), write(world.pi)
    client.force_login(world.student)
    on_page = [mail.pk for mail in client.get("/inbox/").context["page"]]
    assert api(world.student).ids("inbox/") == on_page == [newer, older]
    assert api(world.student).ids("inbox/", since=world.now - HOUR) == [newer]
    assert api(world.sysadmin).ids("inbox/") == []


def test_fetching_a_mail_leaves_it_unread(world, api, write):
    pk, student = write(world.student), api(world.student)
    mail = student.get(f"inbox/{pk}/")
    assert (mail["subject"], mail["body"]) == ("Ready", "It has begun.")
    assert mail["url"] == f"{settings.PORTAL_URL}/allocations/1/"
    assert student.ids("inbox/", unread="true") == [pk]


def test_a_mail_keeps_the_time_at_which_it_was_first_marked(world, api, write):
    first, second, student = write(world.student), write(world.student), api(world.student)
    marked = student.post(f"inbox/{first}/mark-read/")
    world.clock.shift(HOUR)
    assert marked["read_at"] and student.post(f"inbox/{first}/mark-read/") == marked
    assert student.ids("inbox/", unread="true") == [second]
    assert student.ids("inbox/", unread="false") == [first]


def test_marking_all_leaves_other_peoples_mail_unread(world, api, write):
    write(world.student), write(world.student)
    theirs, student = write(world.pi), api(world.student)
    assert student.post("inbox/mark-all-read/") == {"marked": 2}
    assert student.post("inbox/mark-all-read/") == {"marked": 0}
    assert api(world.pi).ids("inbox/", unread="true") == [theirs]


def test_marking_all_with_a_list_of_ids_is_refused_and_marks_nothing(world, api, write):
    pk, student = write(world.student), api(world.student)
    assert "ids" in student.post("inbox/mark-all-read/", 400, ids=[pk])
    assert student.ids("inbox/", unread="true") == [pk]


def test_a_delivery_does_not_change_a_mails_etag(world, api, write):
    path, student = f"inbox/{write(world.student)}/", api(world.student)
    etag = student.send("get", path)["ETag"]
    Mail.objects.update(state="accepted", attempts=1)
    assert student.send("get", path)["ETag"] == etag
