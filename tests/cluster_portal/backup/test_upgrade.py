"""What a released version stored opens in this one.

Each backup here was written by its release's own `backup`, and has a row in every table.
"""

import json
from datetime import datetime, timedelta
from pathlib import Path
from zipfile import ZipFile

import pytest
import time_machine
from django.core import serializers
from django.core.management import CommandError, call_command
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder

from cluster_portal.backup import schema, tables
from cluster_portal.sweep import sweep
from core_app.models import Decision, Person, Policy, Pulse
from scheduler_app.models import Allocation

pytestmark = pytest.mark.django_db(transaction=True)

VERSIONS = ("0.1.0", "0.2.0", "0.3.0")
RELEASED = [Path(__file__).with_name(f"backup-{version}.zip") for version in VERSIONS]


@pytest.fixture(autouse=True)
def new_folder(settings, tmp_path, monkeypatch):
    settings.DATA_DIR, settings.MEDIA_ROOT = tmp_path, tmp_path / "attachments"
    monkeypatch.delenv("SECRET_KEY", raising=False)


def values_in(lines):
    return {
        (row["model"], str(row["pk"]), name): value
        for row in map(json.loads, lines.splitlines())
        for name, value in row["fields"].items()
        if name != "restored_from"  # the one value that a restore sets
    }


def values_here():
    rows = (row for model in tables.models() for row in model._base_manager.all())
    return values_in(serializers.serialize("exact", rows).encode())


@pytest.mark.parametrize("backup", RELEASED, ids=lambda file: file.stem)
def test_a_releases_rows_are_restored_and_migrated_whole_and_the_portal_goes_on(
    client, caplog, backup
):
    with ZipFile(backup) as archive:
        manifest, rows = json.loads(archive.read("manifest.json")), archive.read("rows.exact")
    assert all(manifest["rows"].values())
    call_command("restore", str(backup))

    call_command("migrate", check_unapplied=True)
    here = values_here()
    assert {key: here.get(key, "lost") for key in values_in(rows)} == values_in(rows)
    assert Decision.objects.filter(act="started").last().subject == Allocation.objects.get(pk=1)

    assert Policy.current().restored_from == datetime.fromisoformat(manifest["made_at"])
    if manifest["version"] in ("0.1.0", "0.2.0"):  # whose keys fit an allocation with no serial
        assert {each.random_serial for each in Allocation.objects.all()} == {""}

    later = datetime.fromisoformat(manifest["made_at"]) + timedelta(hours=2)
    with time_machine.travel(later, tick=False):
        sweep()
        assert Pulse.last(Pulse.SWEEP) == later and not caplog.records
        client.force_login(Person.objects.get(username="student"))
        for allocation in Allocation.objects.all():
            assert client.get(allocation.get_absolute_url()).status_code == 200


def test_a_migration_that_fails_undoes_the_whole_restore(monkeypatch, settings):
    def tables_and_migrations():
        applied = MigrationRecorder.Migration.objects.values_list()
        return connection.introspection.table_names(), set(applied), values_here()

    def fail(self, action, *_):
        if action == "apply_success":
            raise OSError(28, "No space left on device")

    before = tables_and_migrations()
    monkeypatch.setattr(schema.CheckedMigrate, "migration_progress_callback", fail)
    with pytest.raises(CommandError, match=r"Nothing was restored.*No space left"):
        call_command("restore", str(RELEASED[0]))
    assert tables_and_migrations() == before
    assert not settings.MEDIA_ROOT.exists()
