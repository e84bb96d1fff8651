"""What a sync does to people."""

from io import StringIO

import pytest
from django.core.management import call_command
from django.urls import reverse

from core_app.models import Decision, DirectorySync, Identity, Person, Role
from tests.pages.scene import words
from tests.support.servers.slapd import BLINKERED, PEOPLE, dn_of
from tests.support.world import acts, fresh

from .support import (
    confirm,
    confirmation,
    everything,
    exists,
    held,
    link,
    members,
    person,
    problems,
    sync,
    use_group,
)


def command(*arguments):
    out, err = StringIO(), StringIO()
    call_command("sync_ldap", *arguments, stdout=out, stderr=err)
    return out.getvalue(), err.getvalue()


def test_an_entry_becomes_a_researcher_with_no_password_and_follows_the_directory(directory):
    dn = directory.person("ana", displayName="Ana Muñoz")
    sync()
    ana = person("ana")
    assert (ana.name, ana.email, ana.unix_name) == ("Ana Muñoz", "ana@example.org", "ana")
    assert ana.role == Role.RESEARCHER and not ana.has_usable_password()
    directory.change(dn, mail="munoz@example.org")
    sync()
    assert fresh(ana).email == "munoz@example.org"
    change = Decision.objects.about(ana).first()
    assert (change.act, change.detail) == ("synced", "email: ana@example.org → munoz@example.org")


def test_a_dry_run_lists_the_changes_and_writes_nothing_and_a_second_sync_changes_nothing(
    world, directory
):
    for name in ("ana", "student", "root"):
        directory.person(name)
    directory.group("lab", ["ana"])
    use_group(world.project, "lab")
    before = everything()
    previewed, summary = command("--dry-run")
    assert everything() == before and not DirectorySync.objects.exists()
    assert "New: person ana. username: ana, name: Ana Soto" in previewed
    assert "New: membership ana · Clinical language" in previewed
    assert "Left out: person student" in previewed and "Problem: root" in previewed
    assert "nothing was stored" in summary
    assert command()[0] == previewed
    after = everything()
    assert after != before and "New" not in command()[0] and everything() == after


def test_the_command_prints_no_control_character_of_an_entry(directory):
    directory.person("ana", displayName="Ana \x1b[2J")
    assert "Ana ?[2J" in command()[0]


def test_a_renamed_entry_is_the_same_person(directory):
    directory.person("ana")
    sync()
    ana = person("ana")
    directory.rename("ana", "asoto")
    sync()
    assert person("asoto") == ana and fresh(ana).unix_name == "asoto" and not exists("ana")


def test_a_name_that_is_deleted_and_created_again_is_not_the_same_person(world, directory, visit):
    directory.people(10)
    sync()
    first = person("p00")
    directory.delete(dn_of("p00"))
    directory.person("p00", cn="Somebody Else")
    sync()
    entry = Identity.objects.get(person=None)
    assert not fresh(first).is_active and fresh(first).name == "P00 Soto"
    page = reverse("admin:core_identity_action", args=[entry.pk, "add"])
    visit(world.sysadmin).post(page, {"username": "other", "language": "en", "role": "researcher"})
    sync()
    other = person("other")
    assert (other.name, other.unix_name, other.email) == ("Somebody Else", "p00", "p00@example.org")
    assert fresh(first).unix_name == "" and not fresh(first).is_active and problems() == []


def test_a_sysadmin_can_say_that_an_entry_created_again_is_the_same_person(world, directory, visit):
    directory.people(10)
    sync()
    directory.delete(dn_of("p00"))
    directory.person("p00")
    sync()
    page = reverse(
        "admin:core_identity_action", args=[Identity.objects.get(person=None).pk, "link"]
    )
    visit(world.sysadmin).post(page, {"person": person("p00").pk})
    sync()
    assert person("p00").is_active and person("p00").identities.count() == 1


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("STUDENT", {"mail": "new@example.org"}),
        ("ana", {"mail": "Student@example.org"}),
        ("ana", {"cn": "Eva Rojas"}),
        ("erojas", {}),
    ],
)
def test_an_entry_like_an_existing_person_waits_for_a_sysadmin(world, directory, name, values):
    Person.objects.filter(pk=world.student.pk).update(name="Eva Rojas", unix_name="erojas")
    directory.person(name, **values)
    before = everything()[Person]
    sync()
    sync()
    assert everything()[Person] == before and Identity.objects.get().person is None
    assert world.told("directory_waits") == [world.sysadmin]


def test_removing_a_tenth_of_the_people_needs_no_confirmation_and_they_can_return(directory):
    directory.people(10)
    sync()
    directory.change(dn_of("p00"), pwdAccountLockedTime="000001010000Z")
    sync()
    assert not person("p00").is_active and held() == []
    directory.change(dn_of("p00"), pwdAccountLockedTime="20270301000000Z")  # only wrong passwords
    sync()
    assert acts(person("p00")) == ["synced", "deactivated", "reactivated"]


def test_the_sync_undoes_no_sysadmins_deactivation_and_reactivates_no_staff(directory):
    directory.people(10)
    sync()
    Person.objects.filter(username="p00").update(role=Role.SYSADMIN)
    directory.change(dn_of("p00"), nsAccountLock="TRUE")
    sync()
    Person.objects.filter(username="p01").update(is_active=False)
    directory.change(dn_of("p00"), nsAccountLock="FALSE")
    sync()
    assert not person("p00").is_active and not person("p01").is_active
    assert problems() == [("staff", "p00")]


def test_removing_more_waits_while_the_rest_is_applied_and_is_mailed_once(world, directory, visit):
    directory.people(10)
    sync()
    directory.delete(dn_of("p00"))
    directory.delete(dn_of("p01"))
    directory.change(dn_of("p02"), cn="New Name")
    sync()
    sync()
    assert held() == [("deactivate", "p00"), ("deactivate", "p01")]
    assert person("p00").is_active and person("p02").name == "New Name"
    (mail,) = world.mails("directory_waits")
    assert "Deactivate p01" in mail.body
    client = visit(world.sysadmin)
    assert "waits for a sysadmin" in words(client.get(reverse("admin:index")))
    directory.stop()  # a confirmation does not call it
    confirm(client)
    assert not person("p00").is_active and not person("p01").is_active and held() == []
    assert Decision.objects.about(person("p00")).first().actor == world.sysadmin
    assert fresh(world.sysadmin).is_active


def test_a_stale_page_confirms_nothing_and_a_corrected_directory_drops_the_changes(
    world, directory, visit, configure
):
    directory.people(4)
    sync()
    configure(FILTER="!(uid=p00)")
    sync()
    client = visit(world.sysadmin)
    shown = confirmation(client)
    configure(FILTER="uid=p03")
    sync()
    assert len(client.post(*shown).context["form"].preview.effects) == 3
    configure(FILTER="")
    sync()
    assert "No change waits" in words(client.post(*shown))
    assert not Person.objects.filter(is_active=False).exists()


@pytest.fixture
def linked(world, directory, configure):
    """`student`, `teammate` and `outsider`, whose Unix accounts are in `gecos`."""
    configure(UNIX_ATTRIBUTE="gecos")
    names = ["student", "teammate", "outsider"]
    for name in names:
        directory.person(name, gecos=name)
    sync()
    for name in names:
        link(world, name)
    sync()

    def set_accounts(**accounts):
        for name, account in accounts.items():
            directory.change(dn_of(name), gecos=account)
        sync()
        return [person(name).unix_name for name in names]

    return set_accounts


def test_the_unix_account_of_a_team_that_holds_gpus_waits(world, linked, visit):
    world.add_server()
    world.allocate()
    assert linked(student="s2", teammate="t2", outsider="o2") == ["student", "teammate", "o2"]
    assert held() == [("unix_name", "student"), ("unix_name", "teammate")]
    confirm(visit(world.sysadmin))
    assert linked() == ["s2", "t2", "o2"]


def test_two_people_can_swap_accounts_and_both_wait_if_one_holds_gpus(world, linked, visit):
    assert linked(student="outsider", outsider="student") == ["outsider", "teammate", "student"]
    world.add_server()
    world.allocate()
    assert linked(student="student", outsider="outsider") == ["outsider", "teammate", "student"]
    assert held() == [("unix_name", "outsider"), ("unix_name", "student")]
    confirm(visit(world.sysadmin))
    assert linked() == ["student", "teammate", "outsider"]


@pytest.mark.parametrize(
    ("accounts", "codes"),
    [
        ({"student": "root"}, ["invalid"]),
        ({"student": "a;b"}, ["invalid"]),
        ({"student": "pi"}, ["taken"]),
        ({"student": "same", "teammate": "same"}, ["taken", "taken"]),
        ({"student": "teammate", "teammate": "pi"}, ["taken", "taken"]),
    ],
)
def test_a_unix_account_that_could_not_be_typed_is_refused(linked, accounts, codes):
    assert linked(**accounts, outsider="o2") == ["student", "teammate", "o2"]
    assert [code for code, _who in problems()] == codes


def test_bad_entries_are_reported_and_do_not_block_the_rest(world, directory, visit):
    directory.person("ana")
    directory.person("daemon", uidNumber="1")
    directory.person("a b", mail=[])
    directory.person("eva", mail="not an address", displayName="<b>Eva\0</b>")
    directory.person("luz", displayName="L" * 200)
    directory.person("sol", uid=["sol", "alias"])
    values = {"uidNumber": "2000", "gidNumber": "1", "homeDirectory": "/", "sn": "X"}
    directory.add(f"cn=two,{PEOPLE}", "person", "posixAccount", uid=["x", "y"], **values)
    sync()
    linked = Person.objects.filter(identities__isnull=False)
    assert [each.username for each in linked] == ["ana", "eva", "luz", "sol"]
    assert (person("eva").email, person("luz").name) == ("", "")
    assert sorted(problems()) == [
        *[("invalid", "a b"), ("invalid", "eva"), ("invalid", "luz"), ("system", "daemon")],
        ("unreadable", f"cn=two,{PEOPLE}"),
    ]
    assert "“daemon” is a system account" in words(
        visit(world.coordinator).get("/admin/directory/")
    )


def test_what_cannot_be_read_any_more_is_kept(directory, configure):
    directory.people(10)
    for name in (f"p{number:02}" for number in range(10)):
        directory.change(dn_of(name), ipaUniqueID=name)
    configure(KIND="freeipa")
    sync()
    before = everything()[Person]
    directory.change(dn_of("p00"), ipaUniqueID=[])
    configure(BIND_DN=BLINKERED)
    sync()
    assert everything()[Person] == before and problems() == [("unreadable", dn_of("p00"))]


def test_a_group_is_the_members_and_leaves_the_pi_terms_and_other_members(world, directory):
    names = directory.people(10)
    for name in ("pi", "student"):
        directory.person(name)
    world.project.memberships.filter(person=world.student).update(is_deputy=True)
    directory.group("lab", [*names, "pi", "student"])
    use_group(world.project, "lab")
    sync()
    link(world, "pi")
    link(world, "student")
    sync()
    assert members(world.project) == {*names, "pi", "student", "teammate"}
    assert not world.project.memberships.filter(person=world.pi).exists()
    assert world.project.memberships.get(person=world.student).is_deputy
    directory.group("lab", names)
    sync()
    assert members(world.project) == {*names, "pi", "teammate"} and held() == []
    removal = Decision.objects.filter(project=world.project).first()
    assert (removal.act, removal.reason) == ("member_removed", "LDAP")


def test_removing_over_a_tenth_of_a_group_waits_and_adding_does_not(world, directory, visit):
    names = directory.people(6)
    directory.group("lab", names[:5])
    use_group(world.other_project, "lab")
    sync()
    directory.group("lab", names[1:])
    sync()
    assert members(world.other_project) == {"outsider", *names} and held() == [("leave", "p00")]
    confirm(visit(world.sysadmin))
    assert members(world.other_project) == {"outsider", *names[1:]}


def test_a_group_that_is_missing_or_no_longer_chosen_removes_nobody(world, directory):
    directory.person("ana")
    dn = directory.group("lab", ["ana"])
    use_group(world.project, "lab")
    sync()
    directory.delete(dn)
    sync()
    assert problems() == [("no_group", world.project.name)] and held() == []
    use_group(world.project, "")
    sync()
    assert not world.project.memberships.get(person=person("ana")).from_directory
