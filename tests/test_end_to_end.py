"""The portal's main job with nothing of ours mocked. Only NVIDIA's library is a stand-in."""

import signal
from contextlib import ExitStack
from datetime import timedelta

import pytest

from monitoring_app.models import IdleWarning
from tests.support.needs import need_root
from tests.support.site import BUSY, STRANGER, Site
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
def site(tmp_path):
    need_root()
    with ExitStack() as stack:
        yield Site(tmp_path, stack.callback, SHORT_POLICY)


def test_an_idle_job_is_warned_and_killed_its_neighbours_survive_and_the_next_starts(site):
    world, until = site.world, site.until
    alpha = site.join("alpha", gpus=3)
    beta = site.join("beta", gpus=1)
    strangers_job = site.launch(STRANGER, alpha.gpus.get(index=2))
    idle, idle_job = site.start(world.student, alpha)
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

    # The job takes no notice of TERM, so only KILL ends it.
    until(lambda: idle_job.child.poll() is not None, seconds=120)
    assert idle_job.child.returncode == -signal.SIGKILL
    assert idle_job.child.stdout.read() == "TERM\n"
    site.use(idle, BUSY)  # for the next holder

    until(lambda: fresh(following).state == "active")
    idle, following = fresh(idle), fresh(following)
    assert (idle.state, idle.end_reason) == ("ended", "underutilization")
    assert following.bound_gpus().get() == idle_gpu
    assert following.starts_at >= idle.ended_at.replace(microsecond=0)
    warning = IdleWarning.objects.get(outcome="terminated")
    assert warning.allocation == idle
    assert warning.closed_at - warning.accepted_at >= timedelta(seconds=4 * 2)
    until(lambda: "student@example.org" in site.received("terminated"))

    for job in (neighbours_job, strangers_job, job_elsewhere):
        assert (job.child.poll(), job.terms()) == (None, 0)
    for allocation in (neighbour, elsewhere):
        assert (fresh(allocation).state, allocation.warnings.count()) == ("active", 0)
    assert "Traceback" not in site.portal.log
