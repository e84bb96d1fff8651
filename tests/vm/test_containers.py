"""Orders for containers, on a real Docker engine."""

import pytest

from core_app.engine.lock import plan_lock
from core_app.models import Policy
from requests_app.views.shell import docker_flags
from scheduler_app.engine.lifecycle import order_pause
from scheduler_app.services.allocations import resume_allocation, stop_allocation
from tests.support.world import fresh
from tests.vm.guest import until
from tests.vm.node import JOBS, MOUNTS, train

SAVED = ["started", "TERM", "saved"]


def labelled(allocation):
    """The page's command, less `--gpus`, which needs NVIDIA's runtime."""
    return docker_flags(allocation).partition(" --gpus ")[0]


def run_script(node, docker_run, name, gpu, *flags):
    """The job is the child of the container's `sh train.sh`, which passes on no signal."""
    node.guest.write(f"{JOBS}/{name}.sh", f"{train(name, gpu, *flags)}\necho finished\n")
    command = f"{docker_run} --detach --name {name} {MOUNTS} tiny sh {name}.sh"
    node.guest.run(f"runuser -u student -- {command}")


def inspect(node, name, field="State.Status"):
    return node.guest.run(f"docker inspect --format '{{{{.{field}}}}}' {name}")


def pause(node, allocation):
    with plan_lock() as (_policy, now):
        order_pause(fresh(allocation), now)
    node.await_state(allocation, "paused")


def stop(node, allocation):
    stop_allocation(node.world.sysadmin, allocation, "To test it.")
    node.await_state(allocation, "ended")


def test_a_labelled_container_is_paused_resumed_and_stopped_and_an_unlabelled_one_is_not(node):
    allocation, gpu = node.start(node.world.student)
    run_script(node, labelled(allocation), "ours", gpu)
    run_script(node, "docker run --init --user $(id -u student)", "other", gpu)
    node.await_processes(gpu, 2)

    pause(node, allocation)
    assert (inspect(node, "ours"), inspect(node, "other")) == ("paused", "running")
    resume_allocation(node.world.sysadmin, allocation)
    node.await_state(allocation, "active")
    assert (inspect(node, "ours"), node.events("ours")) == ("running", ["started"])

    pause(node, allocation)
    stop(node, allocation)
    until(lambda: inspect(node, "ours") == "exited")
    node.await_rounds()
    assert node.events("ours") == SAVED
    assert (inspect(node, "other"), node.events("other")) == ("running", ["started"])


@pytest.mark.parametrize("init", [" --init", ""], ids=["init", "no_init"])
def test_a_wrappers_child_gets_one_term_and_saves_and_one_that_ignores_it_is_killed(node, init):
    allocation, gpu = node.start(node.world.student)
    docker_run = labelled(allocation).replace(" --init", init)
    run_script(node, docker_run, "saves", gpu)
    run_script(node, docker_run, "deaf", gpu, "--ignore-term")
    node.await_processes(gpu, 2)

    stop(node, allocation)
    until(lambda: inspect(node, "deaf") == inspect(node, "saves") == "exited")
    assert (node.events("saves"), inspect(node, "saves", "State.ExitCode")) == (SAVED, "0")
    assert node.events("deaf") == ["started", "TERM"]
    assert inspect(node, "deaf", "State.ExitCode") == "137"
    allocation = fresh(allocation)
    assert allocation.ended_at - allocation.stopped_at >= Policy.current().kill_after


def test_a_container_that_docker_restarts_stays_stopped_in_the_end(node):
    allocation, gpu = node.start(node.world.student)
    docker_run = f"{labelled(allocation)} --restart always"
    run_script(node, docker_run, "saves", gpu)
    node.await_processes(gpu)

    stop(node, allocation)
    until(lambda: inspect(node, "saves") == "exited")  # between two runs it is `restarting`
    events = node.events("saves")
    assert events[:4] == [*SAVED, "started"]
    node.await_rounds()
    assert (inspect(node, "saves"), node.events("saves")) == ("exited", events)


def test_a_container_in_which_someone_has_a_shell_loses_only_its_job(node):
    allocation, gpu = node.start(node.world.student)
    terminal = node.log_in("student")
    terminal.type(f"{labelled(allocation)} -it --name work {MOUNTS} tiny sh")
    until(lambda: node.guest.run("docker ps --quiet"))
    terminal.type(f"{train('deaf', gpu, '--ignore-term')}; echo $? >deaf-status.log")
    node.await_processes(gpu)

    stop(node, allocation)
    assert until(lambda: node.events("deaf-status")) == ["137"]
    assert node.events("deaf") == ["started", "TERM"]
    node.await_rounds()
    terminal.type("hostname >shell.log")
    assert until(lambda: node.events("shell")) == [inspect(node, "work", "Config.Hostname")]
