from datetime import datetime

from django.db import OperationalError, connection


def test_healthz_needs_no_login_and_says_when_the_sweep_last_ran(world, client):
    assert client.get("/healthz").json() == {"status": "ok", "swept_at": None}
    world.sweep()
    assert datetime.fromisoformat(client.get("/healthz").json()["swept_at"]) == world.now


def test_healthz_is_503_while_the_database_does_not_answer(db, client):
    def down(*_args):
        raise OperationalError("connection refused")

    with connection.execute_wrapper(down):
        response = client.get("/healthz")
    assert (response.status_code, response.json()["status"]) == (503, "unavailable")
