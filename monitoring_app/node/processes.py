"""Who a process belongs to, and whether it may ever be signalled."""

import pwd
from pathlib import Path
from typing import TypedDict

import psutil

FIRST_PERSON_UID = 1000
NOBODY_UID = 65534


class Identity(TypedDict):
    uid: int
    started: float  # seconds since boot: with the pid, it tells one process from any other
    protected: bool
    stopped: bool


def find(pid: int) -> tuple[psutil.Process, Identity] | None:
    """The process with this pid now, or None if there is none that we can identify."""
    if not 0 < pid < 2**31:  # one driver release lists 0 and 4294967295
        return None
    try:
        process = psutil.Process(pid)
        with process.oneshot():
            uids = process.uids()
            return process, {
                "uid": uids.real,
                # Since boot, so that setting the node's clock does not make it a new process.
                "started": round(process.create_time() - psutil.boot_time(), 2),
                "protected": any(map(is_system_account, uids)) or in_container(pid),
                "stopped": process.status() == psutil.STATUS_STOPPED,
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
