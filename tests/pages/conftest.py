import pytest
from django.test import Client


@pytest.fixture
def visit(world):
    """A browser, without the rendering, logged in as that person."""

    def client_of(person):
        client = Client()
        if person:
            client.force_login(person)
        return client

    return client_of
