"""Adding and changing people and projects. tests/routes has who may make each call."""

import pytest
from django.urls import reverse

from core_app.models import Decision, Person, Project
from tests.support.world import acts, fresh


@pytest.fixture
def admin(world, api):
    return api(world.sysadmin)


def path_of(row):
    return f"{'people' if isinstance(row, Person) else 'projects'}/{row.pk}/"


def logged(row):
    return list(Decision.objects.about(row).reverse().values_list("act", "detail"))


def test_a_new_person_is_mailed_an_invitation_whose_link_the_sysadmin_never_sees(world, admin):
    made = admin.post("people/", 201, username="ana", email="ana@example.org", unix_name="ana")
    assert (made["role"], made["has_password"], made["invitation_link"]) == (
        "researcher",
        False,
        "",
    )
    ana = Person.objects.get(pk=made["id"])
    assert world.told("invitation") == [ana] and acts(ana) == ["invited"]


def test_a_link_that_cannot_be_mailed_is_returned_and_a_new_one_replaces_it(admin, client):
    made = admin.post("people/", 201, username="ana")
    again = admin.send("post", f"people/{made['id']}/invite/")
    assert again["Cache-Control"] == "no-store"
    assert not client.get(made["invitation_link"], follow=True).context["validlink"]
    assert client.get(again.json()["invitation_link"], follow=True).context["validlink"]
    assert "invitation_link" not in admin.get(f"people/{made['id']}/")


def test_nobody_gets_a_link_to_an_account_that_has_a_password(world, admin):
    world.student.set_password("tres tristes tigres")
    world.student.save()
    assert "already has a password" in admin.post(path_of(world.student) + "invite/", 409)["detail"]


@pytest.mark.parametrize(
    ("sent", "field", "why"),
    [
        ({"username": "student"}, "username", "already exists"),
        ({"username": "STUDENT"}, "username", "already exists"),
        ({"username": "ｓtudent"}, "username", "already exists"),
        ({"username": "two words"}, "username", "valid username"),
        ({"username": "½"}, "username", "valid username"),
        ({"email": "Student@example.org"}, "email", "already has this email"),
        ({"unix_name": "student"}, "non_field_errors", "already has this Unix account"),
        ({"unix_name": "root"}, "unix_name", "never signalled"),
        ({"role": "owner"}, "role", "not a valid choice"),
        ({"password": "tres tristes tigres"}, "password", "no such field"),
    ],
)
def test_a_person_is_validated_as_in_the_admin(world, admin, sent, field, why):
    before = list(Person.objects.values())
    assert why in admin.post("people/", 400, **{"username": "ana"} | sent)[field][0]
    assert why in admin.patch(path_of(world.teammate), 400, **sent)[field][0]
    assert list(Person.objects.values()) == before and not world.mails("invitation")


def test_what_was_read_can_be_sent_back_and_then_nothing_is_logged(world, admin, client):
    client.force_login(world.sysadmin)
    for row in (world.student, world.sysadmin, world.project):
        read = admin.get(path_of(row))
        assert admin.patch(path_of(row), **read) == read and not logged(row)
        history = reverse(f"admin:core_{row._meta.model_name}_history", args=[row.pk])
        assert not client.get(history).context["action_list"]


def test_the_admins_history_says_who_changed_a_unix_account(world, admin, client):
    admin.patch(path_of(world.student), unix_name="ana", language=world.student.language)
    client.force_login(world.sysadmin)
    page = client.get(reverse("admin:core_person_history", args=[world.student.pk]))
    (entry,) = page.context["action_list"]
    assert (entry.user, entry.get_change_message()) == (world.sysadmin, "Changed Unix account.")


@pytest.mark.parametrize("change", [{"role": "coordinator"}, {"is_active": False}])
def test_the_only_sysadmin_steps_down_only_after_naming_another(world, admin, change):
    own = path_of(world.sysadmin)
    assert "only sysadmin" in admin.patch(own, 400, **change)["non_field_errors"][0]
    admin.patch(path_of(world.coordinator), role="sysadmin")
    assert logged(world.coordinator) == [("role_changed", "sysadmin")]
    admin.patch(own, **change)
    assert list(Person.objects.sysadmins()) == [world.coordinator]


def test_deactivating_previews_what_they_hold_until_that_is_confirmed(world, admin):
    world.add_server()
    running, path = world.allocate(), path_of(world.student)
    shown = admin.patch(path, 409, is_active=False)
    assert (shown["code"], shown["leaderless_projects"]) == ("unconfirmed", [])
    assert shown["unattended"] == [
        {"type": "allocation", "id": running.pk, "code": running.code, "title": running.title}
        | {"state": "active", "requester": "student", "project": world.project.pk}
    ]

    later = world.submit()
    again = admin.patch(path, 409, is_active=False, confirmed=shown["fingerprint"])
    assert again["code"] == "stale"
    assert [each["type"] for each in again["unattended"]] == ["allocation", "request"]
    assert fresh(world.student).is_active and not logged(world.student)

    assert not admin.patch(path, is_active=False, confirmed=again["fingerprint"])["is_active"]
    assert fresh(running).state == "active"
    admin.patch(path, is_active=True)
    left = f"{running.code} {later.code}"
    assert logged(world.student) == [("deactivated", left), ("reactivated", "")]


@pytest.mark.parametrize("change", [{"role": "visitor"}, {"is_active": False}])
def test_a_pi_who_leaves_previews_the_project_that_nobody_would_lead(world, admin, change):
    shown = admin.patch(path_of(world.pi), 409, **change)
    assert shown["leaderless_projects"] == [{"id": world.project.pk, "name": world.project.name}]
    admin.patch(path_of(world.pi), **change, confirmed=shown["fingerprint"])
    assert not world.project.leaders()


def test_changing_the_pi_previews_what_the_old_one_holds(world, admin):
    world.add_server()
    running, path = world.allocate(world.pi), path_of(world.project)
    changes = {"pi": "teammate", "endorsement_required": False}
    shown = admin.patch(path, 409, **changes)
    assert [each["code"] for each in shown["unattended"]] == [running.code]
    assert fresh(world.project).pi == world.pi
    assert admin.patch(path, **changes, confirmed=shown["fingerprint"])["pi"] == "teammate"
    assert logged(world.project) == [
        ("pi_changed", f"teammate {running.code}"),
        ("endorsement_off", ""),
    ]


def test_a_new_project_is_its_pis_to_manage(world, admin, api):
    made = admin.post("projects/", 201, name=" Ice\ncores ", pi="teammate")
    assert (made["name"], made["endorsement_required"], made["members"]) == ("Ice cores", True, [])
    api(world.teammate).put(f"projects/{made['id']}/members/outsider/", position="postdoc")
    assert admin.get(path_of(world.outsider))["memberships"] == [
        {"project": made["id"], "position": "postdoc", "is_deputy": False, "ends_on": None}
    ]


@pytest.mark.parametrize(
    ("sent", "field", "why"),
    [
        ({"name": "clínical LANGUAGE"}, "name", "already a project"),
        ({"name": " "}, "name", "blank"),
        ({"pi": "visitor"}, "pi", "cannot lead"),
        ({"pi": "nobody"}, "pi", "Nobody has this username"),
    ],
)
def test_a_project_is_validated_as_in_the_admin(world, admin, sent, field, why):
    other = Project.objects.get(pi=world.outsider)
    assert why in admin.post("projects/", 400, **{"name": "New", "pi": "pi"} | sent)[field][0]
    assert why in admin.patch(path_of(other), 400, **sent)[field][0]


def test_only_a_sysadmin_learns_from_a_project_who_has_an_account(world, api):
    pi, path = api(world.pi), path_of(world.project)
    assert pi.patch(path, 403, pi="nobody") == pi.post("projects/", 403, name="New", pi="nobody")


def test_a_change_of_language_makes_an_earlier_etag_stale(world, admin):
    path = f"/api/v1/{path_of(world.student)}"
    read = {"If-Match": admin.send("get", path)["ETag"]}
    admin.patch(path, language="es")
    assert admin.client.patch(path, {"name": "Ana"}, "json", headers=read).status_code == 412


def test_people_are_filtered_by_name_role_state_and_words(world, api):
    nuria = Person.objects.create_user("nuria", name="Nuria Peña", is_active=False)
    staff = api(world.coordinator)
    for query in ({"username": "NURIA"}, {"search": "pena nur"}, {"is_active": "false"}):
        assert staff.ids("people/", **query) == [nuria.pk]
    assert "is_active" in staff.get("people/", 400, is_active="no")
    found = staff.ids("people/", role=["sysadmin", "visitor"])
    assert found == [world.sysadmin.pk, world.visitor.pk]
