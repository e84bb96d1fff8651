"""The API's people and projects, in a portal that has a directory."""

import pytest

from core_app.models import DirectorySync, Project, Role
from tests.support.servers.slapd import dn_of
from tests.support.world import acts, fresh

from .support import person, sync


@pytest.fixture
def admin(world, api):
    return api(world.sysadmin)


def test_a_linked_person_is_not_invited_and_keeps_what_the_directory_brings(directory, admin):
    directory.person("ana")
    sync()
    path = f"people/{person('ana').pk}/"
    typed = {"username": "x", "name": "X", "email": "x@example.org", "unix_name": "x"}
    assert typed.keys() <= admin.patch(path, 400, **typed).keys()
    assert "directory's password" in admin.post(path + "invite/", 409)["detail"]
    assert admin.patch(path, unix_name="ana", language="en")["language"] == "en"


def test_the_last_local_sysadmin_stays(world, directory, admin):
    directory.person("ana")
    sync()
    own = f"people/{world.sysadmin.pk}/"
    (only,) = admin.patch(own, 400, is_active=False)["non_field_errors"]
    admin.patch(f"people/{person('ana').pk}/", role=Role.SYSADMIN)
    (local,) = admin.patch(own, 400, role=Role.RESEARCHER)["non_field_errors"]
    assert "only sysadmin" in only and "must keep a local password" in local


def test_someone_whose_entry_has_gone_cannot_be_reactivated(directory, admin):
    directory.people(10)
    sync()
    directory.delete(dn_of("p00"))
    sync()
    path = f"people/{person('p00').pk}/"
    assert "Unlink" in admin.patch(path, 400, is_active=True)["is_active"][0]
    admin.patch(path, language="en")


def test_a_sysadmins_deactivation_stands_after_one_by_the_sync(directory, admin):
    directory.people(10)
    sync()
    directory.change(dn_of("p00"), nsAccountLock="TRUE")
    sync()
    directory.change(dn_of("p00"), nsAccountLock="FALSE")
    for is_active in (True, False):
        admin.patch(f"people/{person('p00').pk}/", is_active=is_active)
    sync()
    assert not person("p00").is_active


def test_choosing_a_group_is_logged_and_asks_for_a_sync(world, directory, admin):
    directory.person("ana")
    sync()
    admin.post("projects/", 201, name="Plain", pi="pi")
    assert not DirectorySync.is_due(world.now)
    made = admin.post("projects/", 201, name="Glaciers", pi="pi", directory_group="ice")
    assert made["directory_group"] == "ice" and DirectorySync.is_due(world.now)
    for group in ("ice", ""):
        admin.patch(f"projects/{made['id']}/", directory_group=group)
    assert acts(Project.objects.get(name="Glaciers")) == ["group_chosen"] * 2


def test_only_staff_read_a_group_and_it_needs_a_directory(world, directory, admin, api, settings):
    path = f"projects/{world.project.pk}/"
    admin.patch(path, directory_group="lab")
    assert api(world.coordinator).get(path)["directory_group"] == "lab"
    assert "directory_group" not in api(world.pi).get(path)
    assert "directory_group" not in api(world.pi).get("projects/")["results"][0]
    settings.LDAP = {}
    assert "no directory" in admin.patch(path, 400, directory_group="other")["directory_group"][0]
    assert fresh(world.project).directory_group == "lab"
