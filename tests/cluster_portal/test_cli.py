"""The help of `cluster-portal`, run as a program on a machine with no portal."""

import os
import subprocess
import sys
from importlib.metadata import version

import pytest
from django.core.management import get_commands

from cluster_portal.management.overview import COMMAND_GROUPS, overview
from tests.support.needs import ROOT

APPS = {"cluster_portal", "core_app", "monitoring_app", "requests_app", "scheduler_app"}


@pytest.fixture
def run(tmp_path):
    """Runs the program, and checks that it did not create the data folder."""
    folder = tmp_path / "absent"

    def run_with(*arguments, **variables):
        env = {"PATH": os.environ["PATH"], "PORTAL_DATA_DIR": str(folder)} | variables
        command = [sys.executable, "-m", "cluster_portal", *arguments]
        result = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
        assert not folder.exists()
        return result

    return run_with


def test_the_help_lists_each_command_of_the_portal_once_and_none_of_djangos():
    listed = [name for commands in COMMAND_GROUPS.values() for name in commands]
    assert sorted(listed) == sorted(name for name, app in get_commands().items() if app in APPS)
    assert [line.split()[0] for line in overview().splitlines() if line[:1] == " "] == listed


def test_the_help_fits_a_terminal_of_80_columns():
    assert max(map(len, overview().splitlines())) <= 80


@pytest.mark.parametrize("arguments", [[], ["--help"], ["-h"], ["help"]])
def test_the_help_needs_no_settings(run, arguments):
    result = run(*arguments, DATABASE_URL="not a URL")
    assert (result.returncode, result.stdout, result.stderr) == (0, overview(), "")


@pytest.mark.parametrize(
    ("command", "option"),
    [("node_worker", "--token-file"), ("serve", "--demo"), ("doctor", "CHECK")],
)
def test_help_with_a_command_shows_its_options(run, command, option):
    result = run("help", command)
    assert result.returncode == 0 and option in result.stdout


def test_the_version_is_the_portals_and_not_djangos(run):
    assert run("--version").stdout == f"cluster-portal {version('cluster-portal')}\n"


def test_djangos_commands_are_listed_where_the_help_says(run):
    arguments = overview().rpartition("cluster-portal")[2].split()
    assert {"migrate", "shell", "changepassword"} <= set(run(*arguments).stdout.split())


@pytest.mark.parametrize(
    ("typed", "meant"), [("node-worker", "node_worker"), ("migrat", "migrate")]
)
def test_a_mistyped_command_gets_a_suggestion(run, typed, meant):
    result = run(typed)
    assert result.returncode == 1 and f"Did you mean {meant}?" in result.stderr


def test_djangos_bash_completion_gets_the_commands_and_not_the_help(run):
    result = run(DJANGO_AUTO_COMPLETE="1", COMP_WORDS="cluster-portal doc", COMP_CWORD="1")
    assert result.stdout.split() == ["doctor"]
