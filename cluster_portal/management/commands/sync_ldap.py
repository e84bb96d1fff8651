from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError
from django.urls import reverse
from django.utils import translation

from cluster_portal.directory.sync import preview_sync, sync_directory
from cluster_portal.imports.importer import Status
from core_app.errors import Refused
from core_app.utils.formats import printable


class Command(BaseCommand):
    help = "Bring people and the members of projects from the LDAP directory, and list the changes."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--dry-run", action="store_true", help="say what would change, and store nothing"
        )

    @translation.override("en")
    def handle(self, *args: Any, dry_run: bool, **options: Any) -> None:
        if not settings.LDAP:
            raise CommandError("There is no directory: set LDAP_URL and LDAP_BASE.")
        try:
            job = preview_sync() if dry_run else sync_directory(None)
        except Refused as error:
            raise CommandError(f"Nothing was changed. {error}") from None
        lines = [
            f"{each.status.label}: {each.what} {each.name}. "
            + ", ".join(map(str, [*each.changes, *each.notes]))
            for each in job.outcomes
            if each.status != Status.UNCHANGED
        ]
        lines += [f"Problem: {note}" for note in job.plan.problems]
        lines += [f"Awaits confirmation: {note}" for note in job.held]
        for line in lines:  # people can often edit their own entry
            self.stdout.write(printable(line))
        summary = [job.summary]
        if dry_run:
            summary.append("This was a dry run: nothing was stored.")
        elif job.held or job.plan.waiting:
            page = settings.PORTAL_URL + reverse("admin:directory")
            summary.append(f"A sysadmin decides the rest at {page}")
        self.stderr.write(" ".join(summary).strip(), style_func=str)  # not in red
