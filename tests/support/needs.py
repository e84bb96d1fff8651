"""What a test needs from the machine. Without it the test skips, or fails when CI=true."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED_DATA = ROOT.parent / "shared" / "data"


def need(present, what):
    if present:
        return present
    if os.environ.get("CI") == "true":
        pytest.fail(f"CI must provide {what}")
    pytest.skip(f"needs {what}", allow_module_level=True)


def need_program(*names):
    return need(next(filter(None, map(shutil.which, names)), None), names[0])


def need_root():
    need(os.geteuid() == 0, "root, to run processes as other users")


def need_data(name):
    need((SHARED_DATA / name).exists(), f"the shared data file {name}")
    return SHARED_DATA / name
