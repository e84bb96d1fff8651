"""The settings, and a portal without the `ldap` extra."""

import os
import subprocess
import sys

import environ
import pytest

from cluster_portal.config import signin
from tests.support.needs import ROOT

WITHOUT_EXTRA = """
import sys
sys.modules.update(ldap=None, django_auth_ldap=None)
import django
django.setup()
import cluster_portal.management.commands.sync_ldap, cluster_portal.tasks, cluster_portal.urls
from cluster_portal.status.checks import run_checks
print(run_checks(["ldap"]))
"""


def without_extra(folder, **variables):
    variables |= {"DJANGO_SETTINGS_MODULE": "cluster_portal.settings", "PORTAL_DATA_DIR": folder}
    command = [sys.executable, "-c", WITHOUT_EXTRA]
    env = os.environ | variables | {"SECRET_KEY": "x"}
    return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)


def test_without_the_extra_the_portal_runs_and_ldap_url_gives_one_error(tmp_path):
    assert without_extra(tmp_path).stdout == "[]\n"
    failed = without_extra(tmp_path, LDAP_URL="ldap://127.0.0.1")
    assert failed.returncode == 1 and failed.stderr.count("\n") == 1
    assert "needs the ldap extra" in failed.stderr


@pytest.mark.parametrize(
    ("url", "tls"),
    [
        ("ldap://127.0.0.1:389", ""),
        ("ldap://[::1]", ""),
        ("ldap://localhost/", ""),
        ("ldap://ldap.example.org", "starttls"),
        ("ldap://localhost.example.org", "starttls"),
        ("ldaps://ldap.example.org:636", "ldaps"),
    ],
)
def test_only_loopback_goes_without_tls(configure, url, tls):
    configure(URL=url)  # it connects to nothing
    assert signin.directory(environ.Env())["TLS"] == tls


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"URL": "ldap://me:secret@localhost"}, "LDAP_URL must be"),
        ({"URL": "ldap://localhost ldap://ldap.example.org"}, "LDAP_URL must be"),
        ({"URL": "ldap.example.org"}, "LDAP_URL must be"),
        ({"BASE": ""}, "needs LDAP_BASE"),
        ({"BIND_PASSWORD": ""}, "Set both"),
        ({"KIND": "windows"}, "one of openldap, freeipa, ad"),
        ({"CA_FILE": "/no/such/file"}, "LDAP_CA_FILE must be"),
    ],
)
def test_a_wrong_setting_is_named(configure, setting, message):
    with pytest.raises(SystemExit, match=message) as stopped:
        configure(**setting)
    assert "secret" not in str(stopped.value)
