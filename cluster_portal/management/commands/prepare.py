from typing import Any

from django.core.management import call_command
from django.core.management.base import BaseCommand, CommandError
from django.db import OperationalError

from cluster_portal.core.formats import one_line
from cluster_portal.serving import first_run


class Command(BaseCommand):
    help = "Migrate, and give a new portal its first login. `serve` does this by itself."

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            call_command("migrate", interactive=False, verbosity=0)
        except OperationalError as error:
            raise CommandError(f"Cannot use the database: {one_line(str(error))}") from None
        self.stdout.write(first_run.create_first_sysadmin() or "The database is up to date.")
