"""Reading the directory: pages, kinds of server, TLS and failures."""

import ssl
import threading
import uuid
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.db import connection

from cluster_portal.directory.sync import start_if_due
from cluster_portal.safety.secrets import redact_secrets
from cluster_portal.status.checks import run_checks
from core_app.directory import server
from core_app.directory.listing import DirectoryError
from core_app.models import DirectorySync, Identity, Person, Pulse
from tests.support.servers.slapd import (
    BASE,
    GROUPS,
    LIMITED,
    PASSWORD,
    PEOPLE,
    READER_PASSWORD,
    SIZE_LIMIT,
    dn_of,
)
from tests.support.servers.tls import self_signed
from tests.support.world import HOUR

from .support import everything, exists, log_in, members, person, problems, sync, use_group


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr(server, "PAGE_SIZE", 2)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(server, "TIMEOUT_SECONDS", 0.1)
    monkeypatch.setattr(server, "SYNC_TIMEOUT_SECONDS", 0.1)


def levels():
    return [finding.level for finding in run_checks(["ldap"])]


def test_it_pages_past_the_size_limit_and_skips_references(directory):
    names = directory.people(2 * SIZE_LIMIT + 1)
    directory.add(f"ou=far,{BASE}", "referral", ref=f"{directory.url}/{PEOPLE}")
    sync()
    assert all(map(exists, names)) and problems() == []
    assert log_in("p00") == person("p00")


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"BIND_DN": LIMITED}, "Size limit exceeded"),
        ({"BASE": GROUPS}, "lists nobody"),
        ({"KIND": "freeipa"}, "lists nobody"),
        ({"BASE": f"ou=typo,{BASE}"}, "No such object"),
        ({"BIND_DN": "", "BIND_PASSWORD": ""}, "Insufficient access|No such object"),
        ({"BIND_PASSWORD": "an old password"}, "Invalid credentials"),
        ({"FILTER": "(("}, "Bad search filter"),
    ],
)
def test_an_answer_that_is_cut_short_empty_or_refused_changes_nothing(
    directory, configure, setting, cause
):
    directory.people(2 * SIZE_LIMIT)
    sync()
    before = everything()
    directory.change(dn_of("p00"), cn="New Name")
    configure(**setting)
    with pytest.raises(CommandError, match=f"Nothing was changed.*({cause})"):
        call_command("sync_ldap")
    assert everything() == before and "fault" in levels()


def test_a_server_that_dies_between_two_pages_changes_nothing(directory, monkeypatch):
    directory.people(5)
    search = server._Connection.search

    def dying(*arguments):
        for number, entry in enumerate(search(*arguments)):
            if number == 1:
                directory.kill()
            yield entry

    monkeypatch.setattr(server._Connection, "search", dying)
    with pytest.raises(DirectoryError, match="contact"):
        sync()
    assert not exists("p00")


def test_doctor_and_one_mail_tell_of_an_outage(world, directory):
    directory.person("ana")
    assert levels() == ["ok", "warning"]
    sync()
    assert levels() == ["ok", "ok"]
    world.clock.shift(HOUR)
    assert levels() == ["ok", "fault"]
    directory.stop()
    for mails in (0, 1, 1):
        with pytest.raises(DirectoryError):
            sync()
        assert len(world.mails("directory_down")) == mails
        world.clock.shift(HOUR)
    assert levels() == ["fault", "fault"]
    directory.start()
    sync()
    assert levels() == ["ok", "ok"]


def test_the_bind_password_is_hidden_in_errors_and_logs(directory):
    quoted = server.no_answer(Exception({"desc": "No", "info": f"bad {READER_PASSWORD}"}))
    assert quoted.cause == "No. bad [hidden]"
    assert redact_secrets(f"a {READER_PASSWORD} b") == "a [hidden] b"


@pytest.mark.parametrize("url", ["url", "tls_url"])
def test_tls_needs_a_certificate_that_is_trusted(directory, configure, tmp_path, url):
    directory.person("ana")
    configure(URL=getattr(directory, url), CA_FILE=directory.ca_file)
    sync()
    assert log_in("ana") == person("ana")
    configure(CA_FILE=self_signed(tmp_path)[1])
    with pytest.raises(DirectoryError):
        sync()
    assert "does not answer" in log_in("ana")


def test_tls_needs_a_certificate_for_that_host(directory, configure):
    directory.person("ana")
    configure(URL=directory.url.replace("127.0.0.1", "localhost"))
    sync()
    configure(CA_FILE=directory.ca_file)
    with pytest.raises(DirectoryError, match=r"hostname does not match|Connect error"):
        sync()


def test_with_no_ca_file_the_systems_certificates_are_trusted(directory, configure, monkeypatch):
    directory.person("ana")
    monkeypatch.setenv(ssl.get_default_verify_paths().openssl_cafile_env, str(directory.ca_file))
    configure(URL=directory.tls_url)
    sync()
    assert exists("ana")


@pytest.mark.parametrize("scheme", ["ldap", "ldaps"])
def test_every_call_to_a_silent_server_ends(directory, configure, silent, impatient, scheme):
    ca_file = directory.ca_file if scheme == "ldaps" else ""
    configure(URL=f"{scheme}://127.0.0.1:{silent.getsockname()[1]}", CA_FILE=ca_file)
    with pytest.raises(DirectoryError, match=r"(?i)time"):
        sync()
    assert "does not answer" in log_in("ana") and levels() == ["fault", "fault"]


@pytest.mark.django_db(transaction=True)
def test_the_sweep_and_the_sysadmin_go_on_while_the_directory_hangs(
    world, directory, configure, silent
):
    configure(URL=f"ldap://127.0.0.1:{silent.getsockname()[1]}")

    def try_to_log_in():
        log_in("ana")
        connection.close()

    threads = [start_if_due(), *(threading.Thread(target=try_to_log_in) for _ in range(2))]
    for thread in threads[1:]:
        thread.start()
    callers = [silent.accept()[0] for _ in threads]
    DirectorySync.ask_for_run()
    assert start_if_due() is None  # one at a time
    world.sweep()
    assert Pulse.last(Pulse.SWEEP) and log_in("sysadmin", "password") == world.sysadmin
    assert "does not answer" in log_in("eva")  # it gets no third thread
    assert all(thread.is_alive() for thread in threads)
    for caller in callers:
        caller.close()
    for thread in threads:
        thread.join()

    directory.person("ana")
    configure(URL=directory.url)
    start_if_due().join()
    assert exists("ana") and start_if_due() is None
    world.clock.shift(timedelta(minutes=15))
    start_if_due().join()
    assert DirectorySync.current().synced_at == world.now


def test_every_kind_of_group_is_read_with_the_groups_in_it(world, directory):
    directory.people(6)
    outer, inner = f"cn=outer,{GROUPS}", f"cn=inner,{GROUPS}"
    posix = directory.group("posix", ["p03", "nobody"])
    unique = [f"{dn_of('p01')}#'01'B", dn_of("p02"), outer]
    directory.add(inner, "groupOfUniqueNames", uniqueMember=unique)
    others = [dn_of("gone"), "cn=far,dc=elsewhere", "UID=P00, OU=People,dc=example,dc=org"]
    directory.add(outer, "groupOfNames", member=[inner, posix, *others])
    use_group(world.project, "*")
    use_group(world.other_project, outer)
    sync()
    assert members(world.other_project) == {"outsider", "p00", "p01", "p02", "p03"}
    assert problems() == [("no_group", world.project.name)]


def add_windows_account(directory, name, guid, *classes, control="512"):
    values = {"sAMAccountName": name, "objectGUID": guid, "userAccountControl": control}
    return directory.add(f"cn={name},{PEOPLE}", "user", *classes, userPassword=PASSWORD, **values)


@pytest.fixture
def ranges(monkeypatch):
    """slapd sends no ranges, so its answer is cut: {what is asked: (what is sent, its part)}."""
    parts, search = {}, server._Connection.search

    def in_ranges(connection, base, query, attributes, *scope):
        if not attributes[0].startswith("member"):
            yield from search(connection, base, query, attributes, *scope)
        elif attributes[0] in parts:
            name, part = parts[attributes[0]]
            for dn, values in search(connection, base, query, ["member"], *scope):
                yield dn, {name: values["member"][part]}

    monkeypatch.setattr(server._Connection, "search", in_ranges)
    return parts


def test_active_directorys_ids_disabled_accounts_and_ranges(world, directory, configure, ranges):
    configure(KIND="ad")
    guid = uuid.UUID("ff0e8400-e29b-41d4-a716-446655440000")
    ids = {"ASoto": guid.bytes_le, "eva": b"valid utf-8 \xc3\xb1 \0", "luz": b"\xff" * 16}
    dns = [add_windows_account(directory, name, id) for name, id in ids.items()]
    add_windows_account(directory, "off", b"1" * 16, control="514")
    add_windows_account(directory, "laptop", b"2" * 16, "computer")
    directory.add(f"cn=lab,{GROUPS}", "group", member=dns)
    use_group(world.other_project, "lab")
    ranges["member"] = "member;range=0-0", slice(0, 1)
    ranges["member;range=1-*"] = "member;range=1-1", slice(1, 2)
    with pytest.raises(DirectoryError, match="range=2-"):  # the rest of the group is missing
        sync()
    ranges["member;range=2-*"] = "member;range=2-*", slice(2, None)
    sync()
    assert members(world.other_project) == {"outsider", *ids}
    assert not Person.objects.filter(username__in=["off", "laptop"]).exists()
    assert Identity.objects.get(username="ASoto").subject == str(guid)
    assert person("ASoto").unix_name == "asoto"
    assert [log_in(name.lower()) for name in ids] == [person(name) for name in ids]
    directory.change(dns[1], userAccountControl="514")
    assert "wrong" in log_in("eva")
