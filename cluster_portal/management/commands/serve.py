import os
import sys
from argparse import ArgumentParser

from django.core.management.base import BaseCommand

from cluster_portal.serving import command_line


class Command(BaseCommand):
    """Lists `serve` in the help. The entry point runs it before any settings are read."""

    help = command_line.HELP

    def add_arguments(self, parser: ArgumentParser) -> None:
        command_line.add_arguments(parser)

    def run_from_argv(self, argv: list[str]) -> None:
        # Reached by django-admin, which has read the settings of a folder that is not yet ready.
        os.execv(sys.executable, [sys.executable, "-m", "cluster_portal", *argv[1:]])
