"""The limit on queries, on every page that the benchmark measures."""

import time_machine
from django.apps import apps
from django.contrib.contenttypes.models import ContentType
from django.db import connection, transaction
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from cluster_portal.benchmark_data import Size
from cluster_portal.benchmark_data.fill import fill
from cluster_portal.benchmark_data.tour import OTHER_STATUSES, tour
from core_app.models import Person, Pulse
from scheduler_app.models import Allocation
from tests.support.world import HOUR, START

MAX_QUERIES = 15
MORE_QUERIES = {"admin:status": 17}  # it runs a dozen checks that share nothing
FEW = Size(people=12, projects=2, nodes=1, allocations=10, pending=2)
MANY = Size(people=50, projects=10, nodes=6, allocations=1000, pending=40)


def leave_no_list_empty():
    """An empty list would skip the queries that its rows need, and so hide them."""
    ended = Allocation.objects.filter(project__pi__username="pi", state="ended").latest("pk")
    ended.warnings.create(issued_at=timezone.now(), average=2, idle_for=HOUR, outcome="ended")
    ended.extensions.create(asked_by=ended.requester, duration=HOUR, state="lapsed")
    Allocation.objects.filter(pk=ended.pk).update(title="Llama")
    hour = timezone.now() - HOUR
    ended.usage.create(node=ended.nodes[0], hour=hour, measured=1000, used=0, idle=1000)


def queries_by_page(size):
    made, clients = {}, {"pi": Client(), "sysadmin": Client()}
    with transaction.atomic():
        fill(size, "unused")
        leave_no_list_empty()
        for login, client in clients.items():
            client.force_login(Person.objects.get(username=login))
        Pulse.beat(Pulse.SWEEP, timezone.now())
        for visit in tour():
            with CaptureQueriesContext(connection) as queries:
                response = clients[visit.login].get(visit.address, headers=visit.headers)
            assert response.status_code == visit.expected_status, visit
            made[visit.name, visit.login] = len(queries)
        transaction.set_rollback(True)
    return made


@time_machine.travel(START + 20 * 24 * HOUR, tick=False)
def test_a_page_makes_at_most_15_queries_and_as_many_at_1000_rows_as_at_10(db, settings):
    settings.METRICS_TOKEN = "for Prometheus"
    ContentType.objects.get_for_models(
        *apps.get_models()
    )  # fills the cache, as in a running portal
    few, many = queries_by_page(FEW), queries_by_page(MANY)
    assert len(few) > 100 and few.keys() == many.keys()
    assert OTHER_STATUSES.keys() <= {name for name, _login in few}
    wrong = {
        page: (few[page], many[page])
        for page in few
        if few[page] != many[page] or many[page] > MORE_QUERIES.get(page[0], MAX_QUERIES)
    }
    assert not wrong, "\n".join(map(str, wrong.items()))
