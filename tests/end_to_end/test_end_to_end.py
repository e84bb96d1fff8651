"""The portal's main job with nothing of ours mocked. Only NVIDIA's library is a stand-in."""

import signal
import subprocess
from contextlib import ExitStack
from datetime import timedelta

import psutil
import pytest

from monitoring_app.models import IdleWarning
from requests_app.views.shell import wait_line
from tests.node.rig import ended, kill_group
from tests.support.needs import need_program, need_root
from tests.support.servers.site import BUSY, STRANGER, STUDENT, Site
from tests.support.world import fresh

pytestmark = [pytest.mark.slow, pytest.mark.django_db(transaction=True)]

SHORT_POLICY = {
    "minute_seconds": 2,
    "warn_after": 3,
    "remind_after": 2,
    "act_after": 4,
    "correction_window": 2,
    "idle_now_window": 2,
    "kill_after": timedelta(seconds=3),
    "holder_gap": timedelta(seconds=1),
}


@pytest.fixture
def site(tmp_path, settings):
    need_root(), need_program("curl")
    with ExitStack() as stack:
        site = Site(tmp_path, stack.callback, SHORT_POLICY, SECRET_KEY=settings.SECRET_KEY)
        settings.PORTAL_URL = site.portal.url
        yield site


class Sweep:
    """The page's wait line, and then three trials, each of which takes no notice of TERM."""

    TRIAL = """sh -c 'trap "echo TERM" TERM; echo $$; while :; do sleep 1 & wait $!; done'"""

    def __init__(self, site, allocation):
        self.site, self.allocation = site, allocation
        script = f"""{wait_line(allocation, allocation.requester)} || exit
            for lr in 1 2 3; do {self.TRIAL}; echo "exit $?"; done"""
        options = {"stdout": subprocess.PIPE, "text": True, "start_new_session": True}
        self.shell = subprocess.Popen(["sh", "-c", script], user=STUDENT, cwd="/", **options)
        for last in (self.shell.stdout.close, self.shell.wait, lambda: kill_group(self.shell)):
            site.cleanup(last)

    def open_gpu(self, beside=()):
        """The next trial has loaded its libraries, and appears on the GPU."""
        self.trial = psutil.Process(int(self.shell.stdout.readline()))
        gpu = self.allocation.bound_gpus().get()
        assert self.trial.environ()["GPU_UUIDS"] == gpu.uuid
        self.site.nvmls[gpu.node].set(gpu.uuid, pids=[self.trial.pid, *beside])

    def await_kill(self):
        self.site.until(lambda: ended(self.trial), seconds=120)
        said = [self.shell.stdout.readline(), self.shell.stdout.readline()]
        assert said == ["TERM\n", f"exit {128 + signal.SIGKILL}\n"]


def test_an_idle_loop_is_warned_and_killed_its_neighbours_survive_and_the_next_starts(site):
    world, until = site.world, site.until
    alpha = site.join("alpha", gpus=3)
    beta = site.join("beta", gpus=1)
    strangers_job = site.launch(STRANGER, alpha.gpus.get(index=2))
    idle = world.allocate(world.student, node=alpha)
    sweep = Sweep(site, idle)
    sweep.open_gpu()
    until(lambda: fresh(idle).ran_a_process)
    neighbour, neighbours_job = site.start(world.teammate, alpha)
    elsewhere, job_elsewhere = site.start(world.outsider, beta)
    following = world.allocate(world.outsider, node=alpha)
    assert following.is_waiting
    idle_gpu = idle.bound_gpus().get()

    site.use(idle, 0)

    until(lambda: len(site.received("warning")) == 2)
    warnings = site.received("warning")
    assert set(warnings) == {"student@example.org", "pi@example.org"}
    link = site.portal.url + idle.get_absolute_url()
    assert link in warnings["student@example.org"].get_content()

    sweep.await_kill()
    site.use(idle, BUSY)  # for the next holder
    until(lambda: fresh(idle).state == "ended")
    sweep.open_gpu()
    sweep.await_kill()

    following_job = site.work(following)
    sweep.open_gpu(beside=[following_job.pid])
    sweep.await_kill()
    assert sweep.shell.wait(60) == 0  # the shell itself was never signalled
    idle, following = fresh(idle), fresh(following)
    assert (idle.state, idle.end_reason) == ("ended", "underutilization")
    assert following.bound_gpus().get() == idle_gpu
    assert following.starts_at >= idle.ended_at.replace(microsecond=0)
    warning = IdleWarning.objects.get(outcome="terminated")
    assert warning.allocation == idle
    assert warning.closed_at - warning.accepted_at >= timedelta(seconds=4 * 2)
    until(lambda: "student@example.org" in site.received("terminated"))
    until(lambda: set(site.received("late_process")) == {"student@example.org"})

    for job in (neighbours_job, strangers_job, job_elsewhere, following_job):
        assert (job.child.poll(), job.terms()) == (None, 0)
    for allocation in (neighbour, elsewhere):
        assert (fresh(allocation).state, allocation.warnings.count()) == ("active", 0)
    assert "Traceback" not in site.portal.log
