"""The changes that wait for a sysadmin, over several syncs and beside the sysadmins' own acts."""

from datetime import timedelta

from django.urls import reverse

from core_app.models import Decision, DirectorySync
from core_app.services.administration import change_person
from tests.pages.scene import words
from tests.support.servers.slapd import dn_of
from tests.support.world import fresh

from .support import confirm, confirmation, held, link, members, person, problems, sync, use_group


def test_the_deactivations_of_a_day_count_together(world, directory):
    directory.people(20)
    for leaving in ([], ["p00"], ["p01"], ["p02"]):
        for name in leaving:
            directory.delete(dn_of(name))
        sync()
    assert not person("p01").is_active and held() == [("deactivate", "p02")]


def test_a_groups_removals_of_a_day_count_together_and_older_ones_do_not(world, directory):
    names = directory.people(12)
    use_group(world.other_project, "lab")

    def keep(group):
        directory.group("lab", group)
        sync()

    keep(names)
    keep(names[1:])
    world.skip_unmeasured(timedelta(hours=25))
    keep(names[2:])
    keep(names[3:])
    assert members(world.other_project) == {"outsider", *names[2:]} and held() == [("leave", "p02")]


def test_a_removal_that_waits_goes_on_waiting_when_newcomers_make_it_a_tenth(directory):
    directory.people(9)
    sync()
    directory.delete(dn_of("p00"))
    directory.person("ana")
    sync()
    sync()
    assert person("p00").is_active and held() == [("deactivate", "p00")]


def test_someone_whose_deactivation_waits_keeps_their_address(directory):
    directory.people(2)
    sync()
    directory.delete(dn_of("p00"))
    directory.change(dn_of("p01"), mail="p00@example.org")
    sync()
    assert person("p00").email == "p00@example.org" and problems() == [("taken", "p01")]


def test_after_a_stale_confirmation_the_page_lists_what_waits_now(world, directory, visit):
    directory.people(3)
    sync()
    directory.delete(dn_of("p00"))
    directory.delete(dn_of("p01"))
    sync()
    client = visit(world.sysadmin)
    for name, left in (("p00", [("deactivate", "p01")]), ("p01", [])):
        shown = confirmation(client)
        change_person(world.sysadmin, person(name), is_active=False)
        assert client.post(*shown).status_code == 200 and held() == left
    assert "Changes to confirm" not in words(client.get(reverse("admin:directory")))
    assert DirectorySync.is_due(world.now)


def test_the_log_of_a_deactivation_names_the_work_left_behind(world, directory, visit):
    world.add_server()
    allocation = world.allocate()
    directory.person("student")
    directory.person("ana")
    sync()
    link(world, "student")
    directory.delete(dn_of("student"))
    sync()
    confirm(visit(world.sysadmin))
    left = Decision.objects.about(world.student).get(act="deactivated")
    assert left.detail == allocation.code and fresh(allocation).state == allocation.state


def test_the_page_has_no_buttons_once_the_directory_is_gone(world, directory, visit, settings):
    directory.people(2)
    sync()
    directory.delete(dn_of("p00"))
    sync()
    client, buttons = visit(world.sysadmin), ["Sync now", "Confirm these changes"]
    assert all(each in words(client.get(reverse("admin:directory"))) for each in buttons)
    settings.LDAP = {}
    assert not any(each in words(client.get(reverse("admin:directory"))) for each in buttons)
