"""The portal's main job with nothing of ours mocked. Only NVIDIA's library is a stand-in.

`serve` runs on the test database, so the test acts and looks through the same services as a page.
"""

import signal
from contextlib import ExitStack
from datetime import timedelta

import pytest
from django.db import connection

from cluster_portal.core.models import Person
from monitoring_app.models import IdleWarning
from scheduler_app.inventory import confirm_gpus, issue_token, set_enforcement
from scheduler_app.models import Node
from tests.node.rig import Job
from tests.support.needs import need_root
from tests.support.nvml import StandInNvml
from tests.support.served import Program, Served, url_of
from tests.support.smtp import MailServer
from tests.support.world import World, fresh

pytestmark = [pytest.mark.slow, pytest.mark.django_db(transaction=True)]

# Numbers with no passwd entry, which the worker names by the number.
STUDENT, TEAMMATE, OUTSIDER, STRANGER = 54331, 54332, 54333, 54334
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


class Site:
    """A served portal, its mail server, its nodes and their jobs."""

    def __init__(self, folder, cleanup):
        self.folder, self.cleanup = folder, cleanup
        self.world = World(clock=None)
        self.world.set_policy(**SHORT_POLICY)
        for name, uid in [("student", STUDENT), ("teammate", TEAMMATE), ("outsider", OUTSIDER)]:
            Person.objects.filter(username=name).update(unix_name=str(uid))
            getattr(self.world, name).refresh_from_db()
        self.smtp = MailServer()
        cleanup(self.smtp.close)
        self.portal = Served(
            folder / "data",
            DATABASE_URL=url_of(connection),
            EMAIL_URL=self.smtp.url,
            **StandInNvml(folder / "portal", gpus=0).env,  # whatever this machine really has
        )
        cleanup(self.portal.end)
        self.until = self.portal.ready().until

    def join(self, name, gpus):
        node, nvml = Node.objects.create(name=name), StandInNvml(self.folder / name, gpus)
        for index in range(gpus):
            nvml.set(index, utilization=95)  # so that no clock runs before the test is ready
        token_file = self.folder / f"{name}.token"
        token_file.write_text(issue_token(self.world.sysadmin, node))
        flags = ("--portal", self.portal.url, "--token-file", token_file)
        self.cleanup(Program(self.folder, "node_worker", *flags, **nvml.env).end)
        self.until(lambda: node.gpus.count() == gpus)
        confirm_gpus(self.world.sysadmin, node)
        set_enforcement(self.world.sysadmin, node, True)
        return fresh(node), nvml

    def launch(self, uid, nvml, gpu):
        job = Job(uid)
        self.cleanup(job.child.stdout.close)
        self.cleanup(job.end)
        nvml.set(gpu.uuid, pids=[job.pid])
        self.until(lambda: [seen["pid"] for seen in fresh(gpu).processes or []] == [job.pid])
        return job

    def start(self, person, node, nvml):
        allocation = self.world.allocate(person, node=node)
        self.until(lambda: fresh(allocation).state == "active")
        return allocation, self.launch(int(person.unix_name), nvml, allocation.bound_gpus().get())

    def received(self, kind):
        """What the mail server has of that kind, by recipient."""
        subjects = {f"[GPU] {mail.subject}" for mail in self.world.mails(kind)}
        return {m["To"]: m for m in self.smtp.messages if m["Subject"].strip() in subjects}


@pytest.fixture
def site(tmp_path):
    need_root()
    with ExitStack() as stack:
        yield Site(tmp_path, stack.callback)


def test_an_idle_job_is_warned_and_killed_its_neighbours_survive_and_the_next_starts(site):
    world, until = site.world, site.until
    alpha, alpha_nvml = site.join("alpha", gpus=3)
    beta, beta_nvml = site.join("beta", gpus=1)
    strangers_job = site.launch(STRANGER, alpha_nvml, alpha.gpus.get(index=2))
    idle, idle_job = site.start(world.student, alpha, alpha_nvml)
    neighbour, neighbours_job = site.start(world.teammate, alpha, alpha_nvml)
    elsewhere, job_elsewhere = site.start(world.outsider, beta, beta_nvml)
    following = world.allocate(world.outsider, node=alpha)
    assert following.is_waiting
    idle_gpu = idle.bound_gpus().get()

    alpha_nvml.set(idle_gpu.uuid, utilization=0)

    until(lambda: len(site.received("warning")) == 2)
    warnings = site.received("warning")
    assert set(warnings) == {"student@example.org", "pi@example.org"}
    link = site.portal.url + idle.get_absolute_url()
    assert link in warnings["student@example.org"].get_content()

    # The job takes no notice of TERM, so only KILL ends it.
    until(lambda: idle_job.child.poll() is not None, seconds=120)
    assert idle_job.child.returncode == -signal.SIGKILL
    assert idle_job.child.stdout.read() == "TERM\n"
    alpha_nvml.set(idle_gpu.uuid, utilization=95)  # for the next holder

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
