from decimal import Decimal

from django.db import connection
from django.test.utils import CaptureQueriesContext

from core_app.models import Project
from scheduler_app.services.extensions import request_extension

LISTS = {"home", "requests", "allocations", "timeline", "board", "projects", "inbox", "admin:index"}
LISTS |= {"v1:timeline"}


def test_a_list_makes_as_many_queries_with_many_rows_as_with_few(
    world, scene, client, callers, page_routes, api_routes
):
    def lists(routes):
        gets = [route for route in routes if route.method == "GET"]
        return [r for r in gets if r.name in LISTS or r.name.endswith(("_changelist", "-list"))]

    def queries(route, role, **query):
        route.query |= query
        with CaptureQueriesContext(connection) as made:
            response = route.send(client, callers[role])
        assert response.status_code < 400
        return len(made), response

    def of_pages():
        return {str(route): queries(route, "sysadmin")[0] for route in lists(page_routes)}

    of_pages()  # Django's caches fill
    few = of_pages()
    for number in range(3):
        world.add_server(f"more-{number}", gpus=1)
        world.allocate(world.outsider, gpus=8, hours=Decimal(30))  # each waits for another
        world.allocate(gpus=8, hours=Decimal(30))
        world.submit()
    request_extension(world.student, scene.warned, 1, "More.")
    Project.objects.create(name="Second", pi=world.pi).memberships.create(person=world.teammate)
    assert of_pages() == few

    for role in ("sysadmin", "pi"):
        for route in (each for each in lists(api_routes) if role in each.allowed):
            for_one, _response = queries(route, role, page_size=1)
            for_all, response = queries(route, role, page_size=1000)
            assert len(response.json()["results"]) > 1, route
            assert for_all == for_one, route
