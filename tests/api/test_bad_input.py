import json

import pytest

from tests.api import routes
from tests.api.scene import build, undone
from tests.api.test_schema import operations

pytestmark = pytest.mark.walk

HUGE, NUL, HALF = 10**30, "a\x00b", "\ud800"
ABSURD = {
    "integer": [HUGE, -8, 1e999, "many", [1]],
    "number": [HUGE, -8, 1e999, "NaN", {}],
    "boolean": ["perhaps", [True]],
    "date-time": ["9999-12-31T23:59-12:00", "0001-01-01T00:00", "2027-02-30T10:00", 5, NUL],
    "date": ["9999-12-31", "0001-01-01", 5],
    "string": [NUL, HALF, {"a": 1}],
    "array": [[NUL], [HALF], [[]], [None], 5],
}


def absurd_for(shape):
    kinds = [shape.get("format"), shape.get("type")]
    kinds += kinds[1] if isinstance(kinds[1], list) else []
    return ABSURD[next((k for k in kinds if isinstance(k, str) and k in ABSURD), "string")]


def send(caller, method, path, body):
    text = json.dumps(body).replace("Infinity", "1e999")
    return caller.client.generic(method.upper(), path, text, "application/json")


def test_an_absurd_value_in_any_field_of_any_act_is_a_400_for_that_field(world, api, client):
    schema, find = operations(client)
    wrong, tried = [], 0
    for (method, name), route in routes.table(world, build(world)).items():
        path, caller = routes.path_of(name, route), api(getattr(world, max(route.allowed)))
        content = find(method, path).get("requestBody", {}).get("content", {})
        if "application/json" not in content:
            continue
        component = content["application/json"]["schema"]["$ref"].rpartition("/")[2]
        fields = schema["components"]["schemas"][component]["properties"]
        bodies = [("non_field_errors", whole) for whole in ([], "text", None)] + [
            (field, route.body | {field: value})
            for field, shape in fields.items()
            if not shape.get("readOnly")
            for value in absurd_for(shape)
        ]
        for field, body in bodies:
            with undone():
                response = send(caller, method, path, body)
            tried += 1
            if response.status_code != 400 or field not in response.json():
                wrong.append((name, field, body, response.status_code))
    assert tried > 500
    assert not wrong


def test_no_query_parameter_breaks_a_list(world, api, client):
    _schema, find = operations(client)
    caller, statuses = api(world.sysadmin), set()
    values = [HUGE, 2**63 - 1, -1, NUL, "9999-12-31T23:59-12:00", "0001-01-01", "a " * 30_000]
    for (method, name), route in routes.table(world, build(world)).items():
        path = routes.path_of(name, route)
        for parameter in find(method, path).get("parameters", []):
            if parameter["in"] == "query":
                for value in values:
                    statuses.add(caller.send(method, path, {parameter["name"]: value}).status_code)
    assert statuses == {200, 400, 404}  # a page that does not exist is a 404


@pytest.mark.parametrize(
    ("text", "status"),
    [("{", 400), ("[" * 100_000, 400), ("9" * 5000, 400), (b"\xff", 400), (" " * 3_000_000, 413)],
    ids=["cut short", "nested", "long number", "not UTF-8", "too large"],
)
def test_a_body_that_cannot_be_read_is_refused_in_json(world, api, text, status):
    client = api(world.student).client
    response = client.generic("POST", "/api/v1/requests/", text, "application/json")
    assert (response.status_code, response.json().keys()) == (status, {"code", "detail"})


def test_a_chunked_body_is_refused_and_not_taken_for_an_empty_one(world, api):
    world.add_server()
    path = f"/api/v1/requests/{world.submit().pk}/withdraw/"
    response = api(world.student).client.generic("POST", path, HTTP_TRANSFER_ENCODING="chunked")
    assert (response.status_code, response.json()["code"]) == (400, "parse_error")


def test_an_id_too_large_for_the_database_is_not_found(world, api):
    for pk in (10**17, HUGE):
        assert api(world.sysadmin).send("get", f"allocations/{pk}/").status_code == 404


def test_a_misspelt_field_is_refused_and_not_ignored(world, api):
    world.add_server()
    path = f"requests/{world.submit().pk}/approve/"
    assert api(world.sysadmin).post(path, 400, priority="P2", pin="2027-03-02T10:00").keys() == {
        "pin"
    }


@pytest.mark.parametrize(
    ("local", "why"),
    [("2027-09-05T00:30", "does not exist"), ("2027-04-03 23:30", "happens twice")],
)
def test_a_local_time_that_a_clock_change_skips_or_repeats_is_refused(world, api, local, why):
    student, draft = api(world.student), {"project": world.project.pk, "title": "Draft"}
    assert why in student.post("requests/", 400, **draft, deadline=local)["deadline"][0]
    assert why in student.get("allocations/", 400, since=local)["since"][0]
    assert student.post("requests/", 201, **draft, deadline=f"{local}-04:00")["deadline"]


def test_a_time_without_an_offset_is_in_the_portals_zone(world, api):
    draft = {"project": world.project.pk, "title": "Draft", "deadline": "2027-07-01T12:00"}
    saved = api(world.student).post("requests/", 201, **draft)
    assert saved["deadline"] == "2027-07-01T12:00:00-04:00"


def test_messages_are_in_the_persons_language_unless_another_is_asked_for(world, api):
    client = api(world.person("ana", language="es")).client
    assert client.get("/api/v1/requests/1/").json()["detail"] == "No encontrado."
    english = client.get("/api/v1/requests/1/", headers={"Accept-Language": "en"})
    assert english.json() == {"code": "not_found", "detail": "Not found."}
    assert api(world.student).get("requests/1/", 404)["detail"] == "Not found."
