import subprocess

import pytest

from core_app.models import Policy
from monitoring_app.node.protocol import CONTAINER_LABEL, SERIAL_LABEL
from monitoring_app.queries.enforcement_blockers import enforcement_blocker_now
from requests_app.views.shell import docker_flags
from scheduler_app.backends.gpu_processes import processes_on_gpus
from scheduler_app.services.allocations import release_allocation
from tests.support.world import MINUTE, fresh


def run_container(server, cards, label):
    process = server.launch(cards, "root", utilization=0, protected=True)
    process.update(container="c0ffee", labelled_for=label)
    server.report()


def test_a_labelled_container_is_the_teams_and_holds_its_gpus_until_it_is_gone(world):
    server, allocation = world.add_server(), world.allocate()
    run_container(server, server.cards_of(allocation), allocation.pk)
    assert enforcement_blocker_now(fresh(allocation), Policy.current(), world.now) is None
    assert fresh(allocation).ran_a_process and not world.mails("outsider")
    release_allocation(world.student, allocation)
    world.advance_by_minutes(2 * MINUTE)
    assert fresh(allocation).state == "stopping"
    server.cards_of(allocation)[0].processes.clear()
    world.advance_by_minutes(MINUTE)
    assert fresh(allocation).state == "ended"


def test_a_container_on_two_allocations_is_shared_for_one_and_an_outsider_to_the_other(world):
    server, mine, theirs = world.add_server(), world.allocate(), world.allocate(world.outsider)
    for allocation in (mine, theirs):
        run_container(server, server.cards_of(allocation), mine.pk)
    assert (len(processes_on_gpus(mine).shared), processes_on_gpus(mine).own) == (1, [])
    assert len(processes_on_gpus(theirs).outsiders) == 1


def test_a_job_that_has_just_ended_is_not_reported_as_an_outsider(world):
    server, allocation = world.add_server(), world.allocate()
    world.work(allocation)
    server.cards_of(allocation)[0].processes[0].update(user="", protected=True)
    server.report()
    assert not world.mails("outsider")


def test_a_container_labelled_for_another_allocation_of_the_same_number_is_an_outsider(world):
    server, allocation = world.add_server(), world.allocate()
    facts = {"container": "c0ffee", "labelled_for": allocation.pk, "serial": "before-restore"}
    server.launch(server.cards_of(allocation), "root", protected=True, **facts)
    server.report()
    assert (len(processes_on_gpus(allocation).outsiders), processes_on_gpus(allocation).own) == (
        1,
        [],
    )


@pytest.mark.parametrize(
    "env",
    [
        {"CUDA_VISIBLE_DEVICES": "0,1", "GPU_UUIDS": "GPU-a,GPU-b"},
        {"CUDA_VISIBLE_DEVICES": "GPU-a,GPU-b"},  # after the wait line of 0.2.0
    ],
)
def test_the_pages_flags_give_docker_the_labels_and_the_quoted_list_of_gpus(world, env):
    world.add_server()
    allocation = world.allocate()
    script = f"docker() {{ printf '%s\\n' \"$@\"; }}; {docker_flags(allocation)}"
    given = subprocess.check_output(["/bin/sh", "-c", script], env=env, text=True).splitlines()
    labels = ["--label", f"{CONTAINER_LABEL}={allocation.pk}"]
    labels += ["--label", f"{SERIAL_LABEL}={allocation.serial}"]
    assert given == ["run", "--init", *labels, "--gpus", '"device=GPU-a,GPU-b"']
