import logging

import pytest
import time_machine


@pytest.fixture
def world(db, caplog):
    """The standing cast, with the clock stopped. Anything that a sweep logs as an error fails."""
    from django.utils import translation

    from tests.support.world import START, World

    with time_machine.travel(START, tick=False) as clock, translation.override("en"):
        yield World(clock)
    errors = [record for record in caplog.get_records("call") if record.levelno >= logging.ERROR]
    assert not errors, [record.exc_text or record.getMessage() for record in errors]
