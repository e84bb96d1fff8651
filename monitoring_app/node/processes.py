"""Who a process belongs to, and whether it may ever be signalled."""

import pwd
import re
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

import psutil

FIRST_PERSON_UID = 1000
NOBODY_UID = 65534
DOCKER_CGROUP = re.compile(r"/docker[-/]([0-9a-f]{64})")  # systemd's driver, and cgroupfs
SLURM_CGROUP = re.compile(r"/slurm[^\n]*/job_(\d+)")


class Identity(TypedDict):
    uid: int
    started: float  # seconds since boot: with the pid, it tells one process from any other
    protected: bool
    stopped: bool
    container_id: str
    slurm_job: str


def find(pid: int) -> tuple[psutil.Process, Identity] | None:
    """The process with this pid now, or None if there is none that we can identify."""
    if not 0 < pid < 2**31:  # one driver release lists 0 and 4294967295
        return None
    try:
        process = psutil.Process(pid)
        with process.oneshot():
            uids, container_id = process.uids(), docker_id(pid)
            contained = bool(container_id) or in_container(pid)
            return process, {
                "uid": uids.real,
                # Since boot, so that setting the node's clock does not make it a new process.
                "started": round(process.create_time() - psutil.boot_time(), 2),
                "protected": any(map(is_system_account, uids)) or contained,
                "stopped": process.status() == psutil.STATUS_STOPPED,
                "container_id": container_id,
                "slurm_job": slurm_job(process),
            }
    except (psutil.Error, OSError):
        return None


def user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def is_system_account(uid: int) -> bool:
    return uid < FIRST_PERSON_UID or uid == NOBODY_UID


def cgroups(pid: int | str) -> str:
    with suppress(OSError):
        return Path(f"/proc/{pid}/cgroup").read_text(errors="replace")
    return ""


def docker_id(pid: int) -> str:
    """The outermost container that holds it and not us."""
    ours = DOCKER_CGROUP.findall(cgroups("self"))
    return next((found for found in DOCKER_CGROUP.findall(cgroups(pid)) if found not in ours), "")


def slurm_job(process: psutil.Process) -> str:
    if found := SLURM_CGROUP.search(cgroups(process.pid)):
        return found[1]
    with suppress(psutil.Error, OSError):
        return process.environ().get("SLURM_JOB_ID", "")[:20]
    return ""


def in_container(pid: int) -> bool:
    """Whether it has pids or a root file system of its own.

    Apptainer and `docker run --pid=host` have only the second. Both signs can be read for anyone's
    process, unlike the links in /proc/PID/ns.
    """
    for line in Path(f"/proc/{pid}/status").read_bytes().splitlines():
        if line.startswith(b"NSpid:") and len(line.split()) > 2:
            return True
    try:
        return _root_mount(str(pid)) != _root_mount("self")
    except OSError:
        # An exiting process gives up its mounts before its GPU. It is still its owner's.
        return False


def _root_mount(pid: str) -> tuple[bytes, bytes] | None:
    with Path(f"/proc/{pid}/mountinfo").open("rb") as mounts:
        for line in mounts:
            device, source, mount_point = line.split()[2:5]
            if mount_point == b"/":
                return device, source
    return None
