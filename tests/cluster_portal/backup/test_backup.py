"""Backups of the test database, restored by the real program into other databases."""

import json
import os
import pickle
import re
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from io import StringIO
from pathlib import Path
from zipfile import ZipFile

import pytest
from django.conf import settings
from django.contrib.contenttypes.models import ContentType
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command
from django.db import connection

from cluster_portal.backup import save, tables
from core_app.models import ApiToken, Decision, Person, Policy
from core_app.services.outbox import choose_mail
from requests_app.models import Attachment, GpuRequest
from requests_app.services.submission import save_request
from scheduler_app.services.inventory import issue_token
from tests.pages import scene as scenes
from tests.support.servers.served import PROGRAM, environment, run
from tests.support.world import COMPLETE

pytestmark = [pytest.mark.slow, pytest.mark.django_db(transaction=True)]

# It shares nothing with the backup's code, and runs in the original and in each copy.
CONTENTS = """
from django.apps import apps
from django.conf import settings
from django.core.signing import Signer
from django.db import connection

every = apps.get_models(include_auto_created=True)
assert {m._meta.db_table for m in every} == set(connection.introspection.table_names()) - {
    "django_migrations"
}
contents = {m._meta.label: {row.pop("pk"): row for row in m._base_manager.values(
    "pk", *(field.attname for field in m._meta.concrete_fields))} for m in every}
held = contents["core.Policy"][1].pop("restored_from")  # the one value that a restore sets
contents["files"] = {file.name: file.read_bytes() for file in settings.MEDIA_ROOT.iterdir()}
contents["signature"] = Signer().sign("as in a shell key")
"""


def contents_here():
    exec(CONTENTS, names := {})
    return names["contents"]


def contents_of(env, then=""):
    file = env["PORTAL_DATA_DIR"].with_suffix(".pickle")
    keep = (
        f"import pickle, pathlib; pathlib.Path({str(file)!r}).write_bytes(pickle.dumps(contents))"
    )
    result = run("shell", "-c", f"{CONTENTS}\n{then}\n{keep}", **env)
    assert result.returncode == 0, result.stderr
    return pickle.loads(file.read_bytes())


@pytest.fixture
def small(world, settings, tmp_path):
    settings.DATA_DIR, settings.MEDIA_ROOT = tmp_path / "old", tmp_path / "old" / "attachments"
    values = COMPLETE | {"project": world.project}
    save_request(world.student, None, values, [SimpleUploadedFile("a.pdf", b"\0\xff")])


@pytest.fixture
def scene(world, small, client):
    world.clock.shift(timedelta(microseconds=123_456))
    # As in a portal that has been upgraded, they are not numbered as a new one's would be.
    ContentType.objects.filter(model="allocation").delete()
    ContentType.objects.clear_cache()
    call_command("migrate", verbosity=0)
    scene = scenes.build(world)
    choose_mail(world.pi, {"team": "inbox"})
    policy = Policy.current()
    policy.p1_es = 'Ñandú "🐧"\n\u2028\\'
    policy.save()
    scene.running.assigned_nodes.set([scene.beta.node])
    scene.running.assigned_nodes.set([scene.alpha.node])
    (settings.DATA_DIR / "node-token").write_text(issue_token(None, scene.alpha.node))
    (settings.DATA_DIR / "portal.env").write_text("DATABASE_URL=postgres://127.0.0.1:1/old\n")
    client.force_login(world.student)
    return scene


def back_up(file):
    call_command("backup", str(file), stderr=(said := StringIO()))
    return said.getvalue()


def rows_in(file, model):
    with ZipFile(file) as archive:
        rows = map(json.loads, archive.read("rows.exact").splitlines())
    return [row for row in rows if row["model"] == model]


def test_a_copy_equals_the_original_row_for_row_and_file_for_file(scene, tmp_path, postgres):
    """To SQLite, from there to PostgreSQL through a pipe, and out of that again."""
    gone = Person.objects.create(username="gone").pk
    Person.objects.filter(pk=gone).delete()
    original = contents_here()
    telling = ["monitoring_app.Reading", "core.HistoricalPolicy", "core.Decision", "files"]
    telling += ["monitoring_app.IdleWarning_mails", "sessions.Session", "core.ApiToken"]
    telling += ["core.MailChoice"]
    assert all(original[name] for name in telling)
    assert Decision.objects.first().at.microsecond == 123_456

    back_up(first := tmp_path / "first.zip")
    assert stat.S_IMODE(first.stat().st_mode) == 0o600
    on_sqlite = {"PORTAL_DATA_DIR": tmp_path / "sqlite"}
    assert "Restored" in run("restore", first, **on_sqlite).stdout
    assert contents_of(on_sqlite, then="assert held") == original
    for old, new in [("node-token", "node-token"), ("portal.env", "portal.env.restored")]:
        assert (tmp_path / "sqlite" / new).read_text() == (settings.DATA_DIR / old).read_text()
        assert stat.S_IMODE((tmp_path / "sqlite" / new).stat().st_mode) == 0o600

    moved = {"PORTAL_DATA_DIR": tmp_path / "pg", "DATABASE_URL": postgres.create_database("moved")}
    assert "holds a portal on SQLite" in run("restore", first, **moved | on_sqlite).stderr
    piped = subprocess.check_output([PROGRAM, "backup", "-"], env=environment(**on_sqlite))
    subprocess.run([PROGRAM, "restore", "-"], env=environment(**moved), input=piped, check=True)
    run("backup", last := tmp_path / "last.zip", **moved)
    copy = contents_of(moved, then="contents['next'] = Person.objects.create(username='new').pk")
    assert copy.pop("next") == gone + 1
    assert copy == original
    for part in ("rows", "last_ids"):
        before, after = (json.loads(ZipFile(f).read("manifest.json"))[part] for f in (first, last))
        assert before.items() <= after.items()


def meanwhile(change):
    """On a connection of its own, as the running portal would."""

    def work():
        try:
            change()
        finally:
            connection.close()

    with ThreadPoolExecutor() as pool:
        pool.submit(work).result()


def test_the_portal_can_write_during_a_backup_which_holds_none_of_it(small, tmp_path, monkeypatch):
    def dump_after_a_change(*arguments, **options):
        meanwhile(lambda: ApiToken.issue(Person.objects.create(username="late")))
        meanwhile(lambda: GpuRequest.objects.update(title="late"))
        meanwhile(remove_attachment)
        call_command(*arguments, **options)

    name = Attachment.objects.get().file.name
    monkeypatch.setattr(save, "call_command", dump_after_a_change)
    back_up(file := tmp_path / "backup.zip")
    assert Person.objects.filter(username="late").exists()
    assert b'"late"' not in ZipFile(file).read("rows.exact")
    assert not rows_in(file, "core.apitoken") and rows_in(file, "requests_app.attachment")
    assert ZipFile(file).read(f"attachments/{name}") == b"\0\xff"


def remove_attachment():
    for attachment in Attachment.objects.all():
        attachment.delete()
        attachment.file.delete(save=False)


def test_a_file_removed_as_the_backup_begins_leaves_no_row_without_it(small, tmp_path, monkeypatch):
    snapshot = tables.snapshot

    @contextmanager
    def raced():
        with snapshot():
            Attachment.objects.count()
            meanwhile(remove_attachment)
            yield

    monkeypatch.setattr(tables, "snapshot", raced)
    assert "missing" not in back_up(tmp_path / "backup.zip")
    assert rows_in(tmp_path / "backup.zip", "requests_app.attachment") == []


def test_a_lost_file_is_named_and_the_rest_is_saved(small, tmp_path):
    lost = Path(Attachment.objects.get().file.path)
    lost.unlink()
    assert f"{lost.name} is missing" in back_up(tmp_path / "backup.zip")
    assert len(rows_in(tmp_path / "backup.zip", "requests_app.attachment")) == 1


def test_a_backup_replaces_no_file_and_one_that_fails_leaves_none(tmp_path, monkeypatch):
    def full(*_arguments, **_options):
        raise OSError(28, os.strerror(28))

    (earlier := tmp_path / "earlier.zip").write_text("kept")
    with pytest.raises(CommandError, match="exists already"):
        back_up(earlier)
    monkeypatch.setattr(save, "call_command", full)
    with pytest.raises(CommandError, match="No space left"):
        back_up(tmp_path / "new.zip")
    assert list(tmp_path.iterdir()) == [earlier] and earlier.read_text() == "kept"


def test_a_restore_that_is_refused_changes_nothing(small, tmp_path, settings, monkeypatch):
    def altered(part, change):
        with ZipFile(good) as source, ZipFile(bad, "w") as target:
            for name in source.namelist():
                target.writestr(name, (change if name == part else bytes)(source.read(name)))
        return bad

    def refusal(file):
        with pytest.raises(CommandError, match="Nothing was restored") as caught:
            call_command("restore", str(file))
        return str(caught.value)

    good, bad, original = tmp_path / "good.zip", tmp_path / "bad.zip", contents_here()
    monkeypatch.delenv("SECRET_KEY", raising=False)
    back_up(good)
    assert "already holds a portal's data" in refusal(good)
    assert contents_here() == original
    call_command("flush", interactive=False)
    assert "already holds files" in refusal(good)

    settings.DATA_DIR, settings.MEDIA_ROOT = tmp_path / "new", tmp_path / "new" / "attachments"
    bad.write_bytes(good.read_bytes()[:-100])
    assert "damaged" in refusal(bad)
    newer = altered("manifest.json", lambda text: text.replace(b"core.0001", b"core.9999"))
    assert re.search("a newer portal.*core.9999", refusal(newer))
    short = altered("rows.exact", lambda rows: re.sub(rb'.*"core.membership".*', b"", rows))
    assert "core.Membership has 0 of 2 rows" in refusal(short)
    monkeypatch.setenv("SECRET_KEY", "another")
    assert "SECRET_KEY is not the backup's" in refusal(good)
    monkeypatch.setenv("SECRET_KEY", settings.SECRET_KEY)
    call_command("restore", str(good))
    assert contents_here() == original
