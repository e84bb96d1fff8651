"""Logging in with the directory's password, linking, and what a linked person cannot have."""

import pytest
from django.core.exceptions import ValidationError
from django.urls import reverse

from cluster_portal.imports.people import PeopleImporter
from core_app.directory.binding import account_with_password
from core_app.engine import password_links
from core_app.errors import Refused
from core_app.models import Attempt, DirectorySync, Identity, Role
from core_app.services.projects import remove_member
from core_app.signin.identities import record_identity
from core_app.signin.passwords import invite, send_reset
from core_app.signin.provider import Claims
from tests.pages.scene import words
from tests.routes.tables.admin import as_shown
from tests.support.html_forms import form_in
from tests.support.servers.slapd import PASSWORD, dn_of
from tests.support.world import acts, fresh

from .support import link, log_in, members, person, sync, use_group


@pytest.fixture
def ana(directory):
    directory.person("ana")
    sync()
    return person("ana")


def test_a_person_logs_in_by_name_or_address_and_only_staff_to_the_admin(ana):
    assert [log_in(name) for name in ("ana", " ANA ", "ana@example.org")] == [ana] * 3
    assert "staff account" in log_in("ana", page="admin:login")
    ana.is_active = False
    ana.save()
    assert "wrong" in log_in("ana")


@pytest.mark.parametrize("name", ["*", "an*", "ana)(uid=*", "\\61na", "%(user)s", "nobody"])
def test_a_name_is_never_a_filter(ana, name):
    assert "wrong" in log_in(name)


def test_an_empty_password_never_binds(ana):
    assert account_with_password("ana", "") is None and "required" in log_in("ana", "")


def test_wrong_passwords_are_limited_and_an_alias_has_no_limit_of_its_own(directory, ana):
    directory.change(dn_of("ana"), uid=["ana", "alias"])
    assert all("wrong" in log_in("ana", "guess") for _ in range(5))
    assert "Too many attempts" in str(log_in("ana")) and "wrong" in log_in("alias")


def test_with_the_directory_down_only_local_passwords_work(world, directory, ana):
    directory.stop()
    assert "does not answer" in log_in("ana") and not Attempt.objects.exists()
    assert log_in("sysadmin", "password") == world.sysadmin
    assert "wrong" in log_in("sysadmin", "mistyped")  # it was not sent to the directory


def test_the_id_decides_who_logs_in_even_before_a_sync(world, directory, ana):
    directory.rename("ana", "asoto")
    directory.person("ana")
    assert log_in("asoto") == ana and not DirectorySync.is_due(world.now)
    assert "not added your account yet" in log_in("ana") and DirectorySync.is_due(world.now)


def test_a_matching_name_opens_nobodys_account(world, directory):
    world.student.set_unusable_password()
    world.student.save()
    directory.person("student")
    directory.person("sysadmin")
    sync()
    assert "has to link" in log_in("student") and "wrong" in log_in("sysadmin")


def test_no_entry_takes_a_local_persons_address_as_its_login_name(world, directory, ana):
    address = world.sysadmin.email
    directory.rename("ana", address)
    directory.person(world.pi.email, mail=[])
    sync()
    assert log_in(address, "password") == world.sysadmin
    assert log_in(world.pi.email, "password") == world.pi


def test_an_address_from_the_directory_links_no_account_at_the_provider(ana):
    claims = Claims("https://id.example.org", "1", "Somebody", ana.email, email_verified=True)
    assert record_identity(claims).person is None


def test_a_linked_person_has_no_local_password_and_cannot_get_one(world, directory, visit):
    directory.person("student")
    sync()
    session, old_link = visit(world.student), password_links.path_for(world.student, "reset")
    link(world, "student")
    student, admin = fresh(world.student), visit(world.sysadmin)
    assert "wrong" in log_in("student", "password") and log_in("student") == student
    assert "no longer works" in world.mails("access_granted")[0].body
    assert session.get(reverse("account")).status_code == 302
    assert "has expired" in words(visit(None).get(old_link, follow=True, HTTP_ACCEPT_LANGUAGE="en"))
    send_reset(student.email)
    assert world.mails("reset") == []
    with pytest.raises(Refused, match="directory's password"):
        invite(world.sysadmin, student)
    new = dict.fromkeys(["password1", "password2", "new_password1", "new_password2"], "a long one!")
    page = reverse("admin:auth_user_password_change", args=[student.pk])
    assert "and has no other" in words(admin.post(page, new))
    visit(fresh(student)).post(reverse("password_change"), new | {"old_password": PASSWORD})
    assert not fresh(student).has_usable_password()


def test_many_people_are_linked_at_once_but_not_staff(world, directory, visit):
    for name in ("student", "teammate", "coordinator"):
        directory.person(name)
    directory.person("outsider", mail="elsewhere@example.org")
    sync()
    client, address = visit(world.sysadmin), reverse("admin:directory_action", args=["link"])
    page = client.get(address)
    assert len(page.context["form"].fields["pairs"].choices) == 3
    stale = form_in(client.get(address))
    assert client.post(address, form_in(page)).status_code == 302
    linked = Identity.objects.exclude(person=None)
    assert {each.person for each in linked} == {world.student, world.teammate}
    assert acts(world.student) == ["linked"] and DirectorySync.is_due(world.now)
    assert "The list has changed" in words(client.post(address, stale))


def test_a_person_has_one_entry(world, directory, ana):
    directory.person("student")
    sync()
    with pytest.raises(Refused, match="already linked to ana"):
        link(world, "student", to=ana)


def test_one_sysadmin_always_keeps_a_local_password(world, directory, ana, visit):
    directory.person("sysadmin")
    sync()
    ana.role = Role.SYSADMIN
    ana.save()
    with pytest.raises(Refused, match="must keep a local password"):
        link(world, "sysadmin")
    page = reverse("admin:core_person_change", args=[world.sysadmin.pk])
    demoted = as_shown(world, world.sysadmin) | {"role": "researcher"}
    assert visit(ana).post(page, demoted).status_code == 200 and fresh(world.sysadmin).is_sysadmin
    page = reverse("admin:auth_user_password_change", args=[world.sysadmin.pk])
    visit(ana).post(page, {"usable_password": "false", "unset-password": "1"})
    assert fresh(world.sysadmin).has_usable_password()
    world.person("spare", role=Role.SYSADMIN)
    link(world, "sysadmin")
    assert log_in("sysadmin", page="admin:login") == world.sysadmin


def test_nobody_types_what_the_directory_brings(world, ana, visit, settings):
    ana.unix_name = "typed"
    with pytest.raises(ValidationError, match="comes from the directory"):
        ana.full_clean()
    job = PeopleImporter(b"username,unix_name\nana,typed\n")
    job.run(None, save=True)
    assert "comes from the directory" in str(job.faults[0])
    page = reverse("admin:core_person_change", args=[ana.pk])
    typed = as_shown(world, ana) | {"unix_name": "typed", "role": "coordinator"}
    assert visit(world.sysadmin).post(page, typed).status_code == 302
    assert (fresh(ana).unix_name, fresh(ana).role) == ("ana", "coordinator")
    settings.LDAP = {}
    ana.full_clean()


def test_an_address_that_the_entry_lacks_can_be_typed(directory):
    directory.person("ana", mail=[])
    sync()
    ana = person("ana")
    ana.email = "typed@example.org"
    ana.full_clean()
    ana.save()
    sync()
    assert fresh(ana).email == "typed@example.org"


def test_a_member_through_a_group_is_removed_only_there(world, directory, ana, visit):
    directory.group("lab", ["ana"])
    client, page = visit(world.sysadmin), f"/admin/core/project/{world.project.pk}/change/"
    client.post(page, as_shown(world, world.project) | {"directory_group": "lab"})
    assert acts(world.project) == ["group_chosen"] and DirectorySync.is_due(world.now)
    sync()
    with pytest.raises(ValidationError, match="through the group lab"):
        remove_member(world.pi, fresh(world.project).memberships.get(person=ana))
    for change in ({"memberships-2-DELETE": "on"}, {"memberships-2-person": world.outsider.pk}):
        refused = client.post(page, as_shown(world, world.project) | change)
        assert "through the group lab" in words(refused)
    remove_member(world.pi, world.project.memberships.get(person=world.student))
    assert members(world.project) == {"pi", "teammate", "ana"}


def test_its_pages_stay_within_15_queries(world, directory, visit, django_assert_max_num_queries):
    directory.group("lab", directory.people(20))
    directory.person("student")
    use_group(world.project, "lab")
    sync()
    client, one, project = visit(world.sysadmin), person("p00").pk, world.project.pk
    for address in (
        *["/admin/", "/admin/directory/", "/admin/directory/link/", "/account/"],
        *[f"/admin/core/person/{one}/change/", f"/projects/{project}/"],
    ):
        with django_assert_max_num_queries(15):
            assert client.get(address).status_code == 200
