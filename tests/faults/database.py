"""Points this process's Django at a PostgreSQL of the test's own, whatever the suite runs on."""

from contextlib import contextmanager

import environ
from django.contrib.contenttypes.models import ContentType
from django.db import connections
from django.db.utils import ConnectionHandler


@contextmanager
def django_on(url, blocker):
    usual = connections["default"]
    ours = ConnectionHandler({"default": environ.Env.db_url_config(url)})["default"]
    connections["default"] = ours
    ContentType.objects.clear_cache()
    try:
        with blocker.unblock():
            yield
    finally:
        ours.close()
        connections["default"] = usual
        ContentType.objects.clear_cache()
