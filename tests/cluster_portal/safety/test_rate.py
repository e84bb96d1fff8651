from datetime import timedelta

import pytest
from django.core.cache import cache
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from cluster_portal import settings as defaults
from cluster_portal.safety.rate_limit import MACHINE_FACTOR
from monitoring_app.node.portal import SHORTEST_SAMPLE_SECONDS
from requests_app.views.shell import wait_line
from scheduler_app.services.inventory import issue_token
from tests.support.api_scene import post, report_of
from tests.support.idle import warned
from tests.support.world import HOUR, fresh

LIMIT = 2


@pytest.fixture(autouse=True)
def low_limit(settings):
    settings.RATE_LIMIT = LIMIT
    cache.clear()


def browser_of(person):
    client = Client()
    client.force_login(person)
    return client


def use_up(client, path="/account/", **options):
    statuses = [client.get(path, **options).status_code for _ in range(LIMIT + 1)]
    assert statuses == [200] * LIMIT + [429]


def test_a_refused_page_says_how_long_to_wait_and_then_opens(world):
    student = browser_of(world.student)
    use_up(student)
    world.clock.shift(timedelta(seconds=45))
    page = student.get("/")
    assert page["Retry-After"] == "15" and "Try again in 15 s." in page.text
    world.clock.shift(timedelta(seconds=15))
    assert student.get("/").status_code == 200


def test_the_api_counts_a_persons_tokens_together_and_apart_from_their_pages(world, api):
    use_up(api(world.student).client, "/api/v1/me/")
    response = api(world.student).send("get", "me/")
    assert response["Retry-After"] == "60"
    assert response.json() == {
        "code": "throttled",
        "detail": "Too many requests. Try again in 60 s.",
    }
    assert browser_of(world.student).get("/account/").status_code == 200


def test_tabs_that_refresh_never_cost_a_form(world):
    student = browser_of(world.student)
    use_up(student)
    assert student.post("/account/", {"name": "laptop"}).status_code == 200


def test_people_behind_one_address_are_counted_apart(world, client):
    use_up(client, "/accounts/login/")
    use_up(browser_of(world.student))
    use_up(browser_of(world.pi))
    assert client.get("/healthz?only=web").status_code == 200


def test_strangers_are_told_apart_by_the_address_that_the_proxy_saw(db, client, settings):
    settings.PROXIES = 1
    use_up(client, "/accounts/login/", headers={"X-Forwarded-For": "192.0.2.1"})
    use_up(client, "/accounts/login/", headers={"X-Forwarded-For": "192.0.2.2"})
    claimed = {"X-Forwarded-For": "192.0.2.3, 192.0.2.1"}
    assert client.get("/accounts/login/", headers=claimed).status_code == 429


def test_counting_makes_no_query(world, settings):
    student, counts = browser_of(world.student), []
    for settings.RATE_LIMIT in (0, LIMIT):
        with CaptureQueriesContext(connection) as queries:
            student.get("/account/")
        counts.append(len(queries))
    assert counts[0] == counts[1]


def test_each_node_and_each_job_line_has_a_larger_count_of_its_own(world, client):
    servers = [world.add_server(name, 1) for name in ("alpha", "beta")]
    allocations = [world.allocate(), world.allocate()]
    world.sweep()
    expected = [200] * LIMIT * MACHINE_FACTOR + [429]
    for server, allocation in zip(servers, allocations, strict=True):
        token, report = issue_token(world.sysadmin, server.node), report_of(server, world.now)
        assert [post(token, report).status_code for _ in expected] == expected
        key = wait_line(allocation, world.student).split("/shell/")[1].split("/")[0]
        assert [client.get(f"/shell/{key}/gpus").status_code for _ in expected] == expected


def test_the_default_is_above_the_fastest_worker_and_the_widest_job():
    allowed = defaults.RATE_LIMIT * MACHINE_FACTOR
    assert allowed > 3 * 60 / SHORTEST_SAMPLE_SECONDS  # a sample causes three reports at most
    assert allowed > 1250 * 6  # every node waits on one line, asking each 10 s


def test_an_idle_job_is_not_stopped_while_its_nodes_reports_are_refused(world):
    server = world.add_server("alpha", 1)
    allocation, token = warned(world), issue_token(world.sysadmin, server.node)
    server.online = False  # from here on it reports over HTTP, with its count used up
    for _ in range(3):
        world.clock.shift(2 * HOUR)
        for _ in range(LIMIT * MACHINE_FACTOR):
            post(token, {})
        assert post(token, report_of(server, world.now)).status_code == 429
        world.sweep()
    assert fresh(allocation).is_running
