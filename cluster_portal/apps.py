from typing import Any

from django.apps import AppConfig
from django.contrib.admin import apps as admin
from django.db.backends.signals import connection_created


def switch_jit_off(connection: Any, **_: object) -> None:
    """PostgreSQL can spend a second compiling a query that then runs in milliseconds.

    This is not a connection option, because PgBouncer refuses those.
    """
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SET jit = off")


class PortalConfig(AppConfig):
    name = "cluster_portal"
    default = False

    def ready(self) -> None:
        connection_created.connect(switch_jit_off)


class PortalAdminConfig(admin.AdminConfig):
    default_site = "cluster_portal.web.admin_site.PortalAdminSite"
    default = False
