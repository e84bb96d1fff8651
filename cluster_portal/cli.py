"""The `cluster-portal` entry point."""

import os
import sys


def main() -> None:
    # A GPU node has no database and no settings, so its worker never loads Django.
    if sys.argv[1:2] == ["node_worker"]:
        from monitoring_app.node.worker import main as node_worker

        sys.exit(node_worker(sys.argv[2:]))

    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "cluster_portal.settings")
    from django.core.management import execute_from_command_line

    execute_from_command_line(sys.argv)
