import re

import pytest
from django.contrib.staticfiles import finders
from django.core.management import call_command
from django.urls import reverse
from jsonschema import Draft202012Validator

from tests.api import routes
from tests.api.scene import build, undone


def operations(client):
    """The schema, and its operation for a method and a real path."""
    schema = client.get("/api/schema/?format=json").json()

    def find(method, path):
        for template, item in schema["paths"].items():
            if method in item and re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", template), path):
                return item[method]
        raise AssertionError(f"{method} {path} is not in the schema")

    return schema, find


def test_the_schema_is_valid_and_generates_with_no_warning(tmp_path):
    file = tmp_path / "schema.yaml"
    call_command("spectacular", "--validate", "--fail-on-warn", "--file", file)
    assert "/api/v1/allocations/" in file.read_text()


@pytest.mark.walk
def test_every_route_answers_with_the_status_and_shape_in_the_schema(world, api, client):
    schema, find = operations(client)
    faults = []
    for (method, name), route in routes.table(world, build(world)).items():
        answers = find(method, routes.path_of(name, route))["responses"]
        for role in (max(route.allowed), "visitor"):
            with undone():
                response = routes.call(api(getattr(world, role)), method, name, route)
            content = answers[str(response.status_code)].get("content", {})
            if described := content.get("application/json"):
                validator = Draft202012Validator(
                    described["schema"] | {"components": schema["components"]}
                )
                errors = validator.iter_errors(response.json())
                faults += [(name, error.json_path, error.message) for error in errors]
    assert not faults


def test_the_schema_is_in_english_whatever_the_readers_language(db, client):
    spanish, english = (
        client.get("/api/schema/", headers={"Accept-Language": language}).content
        for language in ("es", "en")
    )
    assert spanish == english


def test_the_browsable_page_loads_only_the_portals_own_files(db, client):
    page = client.get(reverse("api-docs")).content.decode()
    files = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert files
    assert all(finders.find(file.removeprefix("/static/")) for file in files)
