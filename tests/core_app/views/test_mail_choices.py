import pytest
from django.core.exceptions import ValidationError

from core_app.models import MailChoice
from core_app.services.outbox import choose_mail
from tests.support.html_forms import form_in

PAGE = "/account/mail/"


def stored(person):
    return MailChoice.objects.by_person([person])[person.pk]


def test_each_person_is_offered_only_the_groups_that_can_reach_them(world, visit):
    def offered(person):
        return visit(person).get(PAGE).context["form"].fields.keys() & {"team", "cluster"}

    world.project.memberships.filter(person=world.teammate).update(is_deputy=True)
    people = world.student, world.pi, world.teammate, world.sysadmin
    assert [*map(offered, people)] == [set(), {"team"}, {"team"}, {"cluster"}]


def test_only_what_differs_from_the_default_is_stored_and_the_api_shows_it(world, visit):
    client = visit(world.pi)
    client.post(PAGE, form_in(client.get(PAGE)) | {"team": "at_once", "stops": "inbox"})
    assert stored(world.pi) == {"team": "at_once"}
    shown = client.get("/api/v1/me/").json()["mail_choices"]
    assert (shown["team"], shown["routine"], "stops" in shown) == ("at_once", "inbox", False)
    client.post(PAGE, form_in(client.get(PAGE)) | {"team": "digest"})
    assert stored(world.pi) == {}


def test_a_stale_tab_saves_nothing_and_then_keeps_both_changes(world, visit):
    client = visit(world.student)
    stale = form_in(client.get(PAGE))
    choose_mail(world.student, {"advice": "digest"})
    refused = client.post(PAGE, stale | {"slots": "inbox"})
    assert "Nothing was saved" in refused.text and stored(world.student) == {"advice": "digest"}
    client.post(PAGE, form_in(refused))
    assert stored(world.student) == {"advice": "digest", "slots": "inbox"}


def test_a_choice_outlasts_the_role_that_it_was_made_for(world, visit):
    choose_mail(world.teammate, {"team": "inbox"})
    client = visit(world.teammate)
    client.post(PAGE, form_in(client.get(PAGE)) | {"slots": "digest"})
    assert stored(world.teammate) == {"team": "inbox", "slots": "digest"}


@pytest.mark.parametrize("choice", [{"stops": "inbox"}, {"always": "digest"}, {"slots": "never"}])
def test_the_service_refuses_what_is_not_a_choice(world, choice):
    with pytest.raises(ValidationError):
        choose_mail(world.student, {"advice": "inbox"} | choice)
    assert stored(world.student) == {}
