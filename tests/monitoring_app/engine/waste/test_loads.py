import pytest

from core_app.models import Policy
from monitoring_app.engine.waste.loads import record_loads
from monitoring_app.queries.waste import peaks_of
from requests_app.models import GpuRequest
from scheduler_app.models import Allocation, Node, SlurmJob
from scheduler_app.services.allocations import release_allocation
from tests.pages.scene import words
from tests.support.world import MINUTE, outcome


@pytest.fixture
def server(world):
    """Each GPU comes with 16 cores and 128 GB."""
    return world.add_server(gpus=4)


def load(cores, ram_gb, user="student", gpus=(), **marks):
    ram_mib = ram_gb and ram_gb * 1024
    return {"user": user, "gpus": list(gpus), "cores": cores, "ram_mib": ram_mib, **marks}


def measure(world, server, *loads, minutes=1):
    server.vitals["loads"] = list(loads)
    world.advance_by_minutes(minutes * MINUTE)


def peaks(allocation):
    return [peak and (peak.used, peak.booked) for peak in peaks_of(allocation)]


def test_the_peaks_of_the_whole_team_are_shown_against_the_booking(
    world, server, visit, api, django_assert_max_num_queries
):
    allocation, other = world.allocate(), world.allocate(world.outsider)
    client, url = visit(world.student), allocation.get_absolute_url()
    assert "have not been measured" in words(client.get(url, {"part": "use"}))
    measure(world, server, load(8, 20, gpus=["GPU-alpha-0"]), load(2.5, None, "teammate"))
    measure(world, server, load(1, 200), load(50, 50, "stranger"), load(None, 3, "outsider"))
    measure(world, server, load(1, 1))
    assert peaks(allocation) == [(10.5, 16), (200, 128)]
    assert peaks(other) == [None, (3, 128)]
    shown = "10.5 peak CPU cores, of 16 booked 200.0 GB peak RAM, of 128 GB booked Far over"
    assert shown in words(client.get(url, {"part": "use"}))
    figures = {"cores": {"used": 10.5, "booked": 16}, "ram_gb": {"used": 200, "booked": 128}}
    assert api(world.student).get(f"allocations/{allocation.pk}/readings/")["peaks"] == figures

    release_allocation(world.student, allocation)
    measure(world, server, load(60, 500), minutes=2)
    with django_assert_max_num_queries(15):
        assert shown in words(client.get(url))
    assert "Peak RAM: 200.0 GB, of 128 GB booked." in world.mails("summary")[0].body
    runs = api(world.student).get(f"requests/{GpuRequest.behind(allocation).pk}/summaries/")
    assert runs["results"][0]["peaks"] == figures


def test_everyone_hears_once_after_ten_measured_minutes_far_over(world, server):
    allocation = world.allocate()
    measure(world, server, load(40, 10), minutes=2)
    measure(world, server, load(24, 10))
    measure(world, server, load(40, 10), minutes=9)
    server.online = False  # its last measurement is still fresh, but is not counted again
    world.advance_by_minutes(MINUTE)
    assert not world.mails("over_booking")
    server.online = True
    measure(world, server, load(30, 10))
    assert world.told("over_booking") == [world.student, world.pi, world.sysadmin]
    assert "CPU cores: 30.0 in use, of 16 booked." in world.mails("over_booking")[0].body
    measure(world, server, load(1, 10))
    measure(world, server, load(40, 10), minutes=10)
    assert len(world.mails("over_booking")) == 3 and outcome(allocation) == ("active", "")


def test_a_paused_job_still_counts_for_its_team_after_its_owner_leaves(world, server):
    allocation = world.allocate()
    Allocation.objects.update(ordered_accounts=["teammate"])
    world.teammate.memberships.all().delete()
    measure(world, server, load(1, 20), load(0, 30, "teammate"))
    assert peaks(allocation) == [(1, 16), (50, 128)]


def test_the_nodes_of_one_allocation_are_added(world, server):
    beta = world.add_server("beta", gpus=4)
    allocation = world.allocate(gpus=8)
    beta.vitals["loads"] = [load(30, 100)]
    measure(world, server, load(20, 100))
    assert peaks(allocation) == [(50, 128), (200, 1024)]


def test_a_slurm_job_counts_for_the_allocation_that_it_runs_in(world, server):
    first, second = world.allocate(), world.allocate()
    for number, allocation in [("7", second), ("8", None)]:
        job = {"number": number, "user": "student", "gpus_by_node": {server.node.name: 1}}
        SlurmJob.objects.create(allocation=allocation, **job)
    server.vitals["loads"] = [
        load(3, 4, slurm_job="7"),
        load(9, 9, slurm_job="8", allocation=first.pk),
    ]
    server.report()
    Node.objects.update(backend="slurm")
    record_loads(Policy.current(), world.now)
    assert (peaks(first), peaks(second)) == ([None, None], [(3, 16), (4, 128)])
