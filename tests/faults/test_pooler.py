import pytest
from django.db import connection

from core_app.engine.lock import plan_lock
from core_app.models import Person
from tests.faults.database import django_on
from tests.support.servers.processes import PgBouncer

pytestmark = pytest.mark.slow


def test_clients_that_share_a_poolers_connection_each_take_the_lock_and_write(
    postgres, new_database, django_db_blocker
):
    with new_database() as url, PgBouncer(postgres) as pooler:
        pooled = url.replace(f":{postgres.port}/", f":{pooler.port}/")
        for name in ("first", "second"):
            with django_on(pooled, django_db_blocker), plan_lock():
                Person.objects.create_user(name)
        assert [person.username for person in Person.objects.all()] == ["first", "second"]


def test_the_portals_connections_do_not_use_the_jit_compiler(new_database):
    with new_database(), connection.cursor() as cursor:
        cursor.execute("SELECT setting, source FROM pg_settings WHERE name = 'jit'")
        assert cursor.fetchone() == ("off", "session")
