import pytest

from tests.routes import roles
from tests.routes import scene as scenes
from tests.routes.tables import admin, api, chat, directory, pages


@pytest.fixture
def scene(world, settings):
    settings.METRICS_TOKEN = "for Prometheus"
    return scenes.build(world)


@pytest.fixture
def callers(world, scene):
    return roles.callers(world, scene)


@pytest.fixture
def page_routes(world, scene):
    tables = pages.TABLES + admin.TABLES + chat.TABLES + directory.TABLES
    return [route for table in tables for route in table(world, scene)]


@pytest.fixture
def api_routes(world, scene):
    return [route for table in api.TABLES for route in table(world, scene)]
