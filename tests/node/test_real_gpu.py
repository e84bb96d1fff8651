"""The worker on a real driver. Run as root, with TEST_GPU set to the UUID of a free GPU."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.node.rig import MEMBER, STRANGER, Worker, ended, kill_group, order, until
from tests.support.needs import need_root

UUID = os.environ.get("TEST_GPU", "")

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not UUID, reason="needs TEST_GPU, the UUID of a free GPU"),
]


@pytest.fixture(autouse=True)
def worker(tmp_path, portal, cleanup):
    worker = Worker(tmp_path, portal, env={})
    cleanup(worker.end)
    return worker


@pytest.fixture
def start_cuda(cleanup):
    need_root()

    def start(*traits, uid=MEMBER):
        job = subprocess.Popen(
            [sys.executable, Path(__file__).with_name("cuda_job.py"), str(uid), *traits],
            env=os.environ | {"CUDA_VISIBLE_DEVICES": UUID},
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        cleanup(job.stdout.close)
        cleanup(job.wait)
        cleanup(kill_group, job)
        assert job.stdout.readline() == b"ready\n"
        return job

    return start


def ours(rows):
    return next((row for row in rows if row["uuid"] == UUID), None)


def await_processes(portal, matching):
    report = portal.next_report(lambda report: matching(ours(report["gpus"])["processes"]))
    return ours(report["gpus"])["processes"]


def await_minute(portal, matching):
    seen = len(portal.readings)
    return until(lambda: ours(filter(matching, portal.readings[seen:])))


def test_a_free_gpu_reads_as_nvidia_smi_shows_it(portal):
    minute = await_minute(portal, lambda minute: minute["utilization"] == 0)
    report = portal.next_report()
    gpu = ours(report["gpus"])
    query = "--query-gpu=name,memory.total,memory.used,driver_version"
    command = ["nvidia-smi", "--id", UUID, query, "--format=csv,noheader,nounits"]
    name, total, used, driver = subprocess.check_output(command, text=True).strip().split(", ")
    assert (gpu["name"], gpu["memory_mib"], report["host"]["driver"]) == (name, int(total), driver)
    assert (gpu["fault"], gpu["processes"]) == ("", [])
    assert abs(minute["memory_mib"] - int(used)) <= 1
    assert minute["power_w"] > 0


def test_a_job_that_only_holds_memory_is_idle_and_ends_on_term(portal, start_cuda):
    job = start_cuda()
    (seen,) = await_processes(portal, bool)
    assert (seen["pid"], seen["user"], seen["protected"]) == (job.pid, str(MEMBER), False)
    await_minute(portal, lambda minute: minute["utilization"] == 0 and minute["memory_mib"] > 1024)
    portal.orders = [order("terminate", [UUID])]
    assert job.wait(60) == -signal.SIGTERM
    await_processes(portal, lambda processes: processes == [])


def test_a_pause_stops_the_load_and_keeps_the_memory(portal, start_cuda):
    start_cuda("busy")
    await_minute(portal, lambda minute: minute["utilization"] > 90)
    portal.orders = [order("pause", [UUID])]
    await_processes(portal, lambda processes: processes[0]["stopped"])
    assert await_minute(portal, lambda minute: minute["utilization"] == 0)["memory_mib"] > 1024
    portal.orders = [order("resume", [UUID])]
    await_minute(portal, lambda minute: minute["utilization"] > 90)


def test_a_job_that_ignores_term_is_killed_and_others_on_its_gpu_are_not(
    portal, start_cuda, worker
):
    job = start_cuda("busy", "stubborn")
    others = {start_cuda("busy", uid=uid).pid for uid in (STRANGER, 0)}
    portal.orders = [order("terminate", [UUID], users=[MEMBER, "root"])]
    until(lambda: "SIGTERM" in worker.log)
    portal.await_calls(3)
    assert job.poll() is None
    portal.pace["kill_seconds"] = 0
    assert job.wait(60) == -signal.SIGKILL
    left = await_processes(portal, lambda processes: len(processes) < 3)
    assert {process["pid"] for process in left} == others


def test_a_fork_that_keeps_its_dead_parents_memory_is_stopped_too(portal, start_cuda):
    job = start_cuda("forks")
    (fork,) = psutil.Process(job.pid).children()
    await_processes(portal, bool)
    portal.await_calls(2)
    job.kill()
    job.wait()
    (seen,) = await_processes(portal, lambda processes: processes[0]["pid"] != job.pid)
    assert (seen["pid"], seen["user"], seen["protected"]) == (fork.pid, str(MEMBER), False)
    assert seen["memory_mib"] > 1024
    portal.orders = [order("terminate", [UUID])]
    await_processes(portal, lambda processes: processes == [])
    assert ended(fork)
