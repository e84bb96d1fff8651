"""The `cluster-portal` entry point."""

import os
import sys
from pathlib import Path

from cluster_portal.management.overview import overview

NEED_NO_SET_UP = {
    *("estimate_vram", "fill_database", "replay_utilization", "simulate_queue"),
    *("prepare", "restore"),
    *("check", "compilemessages", "diffsettings", "makemessages", "makemigrations", "spectacular"),
}
HELP_WORDS = {"help", "-h", "--help"}


def main() -> None:
    # Django's bash completion also calls the program with no arguments.
    if set(sys.argv[1:]) <= HELP_WORDS and "DJANGO_AUTO_COMPLETE" not in os.environ:
        sys.stdout.write(overview())
        return
    command, arguments = "".join(sys.argv[1:2]), sys.argv[2:]
    if command in ("--version", "version") and not arguments:  # or Django prints its own
        from importlib.metadata import version

        sys.stdout.write(f"cluster-portal {version('cluster-portal')}\n")
        return
    if command == "help" and arguments in (["node_worker"], ["serve"]):
        command, arguments = arguments[0], ["--help"]  # these two have their own parsers
    # A GPU node has no database and no settings, so its worker never loads Django.
    if command == "node_worker":
        from monitoring_app.node.worker import main as node_worker

        sys.exit(node_worker(arguments))
    # The settings are read from the data folder, which `serve` must create first.
    if command == "serve":
        from cluster_portal.serving.command_line import main as serve

        sys.exit(serve(arguments))

    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "cluster_portal.settings")
    from django.core.management import execute_from_command_line

    if command not in NEED_NO_SET_UP and not {"-h", "--help", "--settings"} & set(arguments):
        _require_set_up(command)
    execute_from_command_line(sys.argv)


def _require_set_up(command: str) -> None:
    import django
    from django.conf import settings
    from django.core.management import get_commands
    from django.db import connection

    django.setup()
    missing = connection.vendor == "sqlite" and not Path(connection.settings_dict["NAME"]).exists()
    if missing and command in get_commands():
        sys.exit(
            f"There is no portal in {settings.DATA_DIR}. Run `cluster-portal serve` first, "
            "or name its data folder in PORTAL_DATA_DIR."
        )
