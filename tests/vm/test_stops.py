"""Stops of what a person runs under a real login."""

from datetime import timedelta

from django.utils import timezone

from requests_app.views.shell import wait_line
from scheduler_app.models import Allocation
from scheduler_app.services.allocations import stop_allocation
from tests.support.nvml import DRIVER_NOT_LOADED
from tests.support.world import fresh, outcome
from tests.vm.guest import until
from tests.vm.node import JOBS, train

TRIALS = ["trial-1", "trial-2", "trial-3"]


def test_every_trial_of_a_sweep_is_stopped_and_tmux_and_the_login_shell_survive(node):
    student = node.world.student
    allocation, gpu = node.start(student)
    terminal = node.log_in("student")
    terminal.type(f"cd {JOBS}; echo $$ >login.log; tmux")
    until(lambda: node.guest.run("runuser -u student -- tmux list-clients", check=False))
    terminal.type(wait_line(allocation, student))
    terminal.type(f"for trial in {' '.join(TRIALS)}; do {train('$trial', gpu)}; done")
    terminal.type("echo $GPU_ALLOCATION >pane.log")
    node.await_processes(gpu)

    Allocation.objects.update(ends_at=timezone.now())
    assert until(lambda: node.events("pane")) == [str(allocation.pk)]
    assert [node.events(trial) for trial in TRIALS] == [["started", "TERM", "saved"]] * 3
    until(lambda: outcome(allocation) == ("ended", "time_limit"))

    terminal.type("tmux detach")
    until(lambda: not node.guest.run("runuser -u student -- tmux list-clients"))
    terminal.type("echo $$ >still.log")
    assert until(lambda: node.events("still")) == node.events("login")


def test_after_a_reboot_in_a_stop_the_gpus_are_held_until_the_node_shows_them_empty(node):
    world, guest = node.world, node.guest
    world.set_policy(kill_after=timedelta(hours=1))
    allocation, gpu = node.start(world.student, gpus=2)
    following = world.allocate(world.outsider, node=node.row, gpus=2)
    node.log_in("student").type(train("deaf", gpu, "--ignore-term"))
    node.await_processes(gpu)
    stop_allocation(world.sysadmin, allocation, "To test it.")
    until(lambda: node.events("deaf") == ["started", "TERM"])

    # As often after a reboot, the driver is not there at first. The job is gone, but unseen.
    node.nvml.set_node(errors={"init": DRIVER_NOT_LOADED})
    guest.reset()
    guest.forward(node.site.port)
    node.await_rounds()
    node.site.portal.next_sweep()
    assert (node.unit.show("NRestarts"), fresh(node.row).fault) == (["0"], "no_driver")
    assert (fresh(allocation).state, fresh(following).is_waiting) == ("stopping", True)

    node.nvml.set_node(errors={})
    node.await_state(following, "active")
    assert fresh(allocation).state == "ended"
    assert gpu in following.bound_gpus()
