from contextlib import ExitStack

import pytest

from tests.node.rig import Job, StandInPortal, Worker
from tests.support.needs import need_root
from tests.support.nvml import StandInNvml


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack.callback


@pytest.fixture
def nvml(tmp_path):
    return StandInNvml(tmp_path / "nvml", gpus=2)


@pytest.fixture
def start_job(cleanup):
    need_root()

    def start(*args, **options):
        job = Job(*args, **options)
        cleanup(job.child.stdout.close)
        cleanup(job.end)
        return job

    return start


@pytest.fixture
def portal(cleanup):
    portal = StandInPortal()
    cleanup(portal.close)
    return portal


@pytest.fixture
def start_worker(tmp_path, nvml, portal, cleanup):
    def start(*flags, env=None, to=portal):
        worker = Worker(tmp_path, to, nvml.env | (env or {}), flags)
        cleanup(worker.end)
        return worker

    return start
