import gc
import logging

import pytest
import time_machine


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"db", "transactional_db", "live_server"} & set(item.fixturenames):
            item.add_marker("database")
        if item.get_closest_marker("django_db"):
            item.add_marker("database")


def pytest_collection_finish():
    gc.freeze()  # what is loaded by now lives to the end, and need not be traversed again


@pytest.fixture
def world(db, caplog):
    """The standing cast, with the clock stopped. Anything that a sweep logs as an error fails."""
    from django.utils import translation

    from tests.support.world import START, World

    with time_machine.travel(START, tick=False) as clock, translation.override("en"):
        yield World(clock)
    errors = [record for record in caplog.get_records("call") if record.levelno >= logging.ERROR]
    assert not errors, [record.exc_text or record.getMessage() for record in errors]
