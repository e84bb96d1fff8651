from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError
from django.db import DatabaseError

from core_app.models import ApiToken, Person


class Command(BaseCommand):
    help = "Print a new token for the REST API, to send as `Authorization: Bearer TOKEN`."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("username", help="the person who will use the token")

    def handle(self, *args: Any, username: str, **options: Any) -> None:
        try:
            person = Person.objects.named(username)
        except DatabaseError as error:
            raise CommandError(
                f"Cannot read the portal's database ({str(error).strip()}). The data folder is "
                f"{settings.DATA_DIR}: set PORTAL_DATA_DIR to the one that `serve` uses."
            ) from error
        if person is None:
            raise CommandError(f"Nobody has the username {username!r}.")
        if not person.is_active:
            raise CommandError(f"{username!r} is deactivated, so a token would open nothing.")
        self.stdout.write(ApiToken.issue(person))
