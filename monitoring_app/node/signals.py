"""Carries out the portal's orders. Whatever is in doubt is not signalled."""

import logging
import time
from signal import SIGCONT, SIGKILL, SIGSTOP, SIGTERM, Signals

import psutil

from monitoring_app.node.processes import Identity, find
from monitoring_app.node.protocol import Action, Order
from monitoring_app.node.snapshot import SeenGpu, SeenProcess

log = logging.getLogger(__name__)


class Signaller:
    def __init__(self) -> None:
        # When each had its TERM. psutil compares processes by pid and start time.
        self.terminated: dict[psutil.Process, float] = {}
        self.complaints: set[str] = set()

    def carry_out(
        self, orders: list[Order], gpus: list[SeenGpu], expires: float, grace: float
    ) -> None:
        """Act on `gpus`, a fresh reading, until `expires` on the monotonic clock.

        A process is killed `grace` seconds after its own TERM, however late the order came.
        """
        self.terminated = {each: at for each, at in self.terminated.items() if each.is_running()}
        complaints = set()
        for order in orders:
            allocation = f"Allocation {order['allocation']}"
            # To continue a process harms nobody, and to leave it paused does.
            if order["action"] != "resume" and (unlisted := unlisted_spared_gpus(order, gpus)):
                complaints.add(f"{allocation}: waiting, as {unlisted[0]} cannot list its processes")
                continue
            for seen in targets(order, gpus):
                found = recheck(seen)
                if found is None or time.monotonic() >= expires:
                    continue
                process, identity = found
                who = f"process {process.pid} of {seen['user']}"
                try:
                    for number in self._signals(order["action"], process, identity, grace):
                        process.send_signal(number)
                        if number == SIGTERM:
                            self.terminated[process] = time.monotonic()
                        log.info("%s: sent %s to %s", allocation, number.name, who)
                except psutil.NoSuchProcess:
                    pass
                except (psutil.Error, OSError):
                    complaints.add(f"{allocation}: not allowed to signal {who}")
        for complaint in sorted(complaints - self.complaints):
            log.warning(complaint)
        self.complaints = complaints

    def _signals(
        self, action: Action, process: psutil.Process, identity: Identity, grace: float
    ) -> list[Signals]:
        wake = [SIGCONT] if identity["stopped"] else []
        terminated = self.terminated.get(process)
        match action:
            case "pause":
                return [] if identity["stopped"] else [SIGSTOP]
            case "terminate" if terminated is None:
                # Once only: a second TERM could interrupt the checkpoint that the first began.
                return [SIGTERM, *wake]
            case "terminate" if terminated is not None and time.monotonic() - terminated >= grace:
                return [SIGKILL]
            case "terminate" | "resume":
                return wake
        return []  # an action from a newer portal


def unlisted_spared_gpus(order: Order, gpus: list[SeenGpu]) -> list[str]:
    """Any process might also be using one of these."""
    listed = {gpu["uuid"] for gpu in gpus if gpu["processes"] is not None}
    return [uuid for uuid in order["spared_gpus"] if uuid not in listed]


def targets(order: Order, gpus: list[SeenGpu]) -> list[SeenProcess]:
    def processes_on(uuids: list[str]) -> dict[int, SeenProcess]:
        listings = (gpu["processes"] or [] for gpu in gpus if gpu["uuid"] in uuids)
        return {process["pid"]: process for listing in listings for process in listing}

    spared = processes_on(order["spared_gpus"])
    return [
        process
        for pid, process in processes_on(order["gpus"]).items()
        if pid not in spared and process["user"] in set(order["users"])
    ]


def recheck(seen: SeenProcess) -> tuple[psutil.Process, Identity] | None:
    """The process, if it is still the one that was seen on the GPU and is not protected."""
    before, found = seen["identity"], find(seen["pid"])
    if before is None or found is None:
        return None
    now = found[1]
    same = (now["uid"], now["started"]) == (before["uid"], before["started"])
    return found if same and not (before["protected"] or now["protected"]) else None
