"""Carries out the portal's orders. Whatever is in doubt is not signalled."""

import logging
import time
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import partial
from signal import SIGCONT, SIGKILL, SIGSTOP, SIGTERM, Signals

import httpx
import psutil

from monitoring_app.node.containers import Runtime
from monitoring_app.node.processes import Identity, find
from monitoring_app.node.protocol import Action, Order
from monitoring_app.node.snapshot import Container, SeenGpu, SeenProcess

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Target:
    """A process, or a whole container."""

    key: Hashable  # psutil compares processes by pid and start time
    name: str
    stopped: bool
    send: Callable[[Signals], None]


class Signaller:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.terminated: dict[tuple[int, Hashable], float] = {}  # by allocation and target
        self.complaints: set[str] = set()

    def carry_out(
        self, orders: list[Order], gpus: list[SeenGpu], expires: float, grace: float
    ) -> None:
        """Act on `gpus`, a fresh reading, until `expires` on the monotonic clock.

        A target is killed `grace` seconds after its own TERM, however late the order came.
        """
        ordered = {order["allocation"] for order in orders}
        self.terminated = {key: at for key, at in self.terminated.items() if key[0] in ordered}
        complaints = set()
        for order in orders:
            allocation = f"Allocation {order['allocation']}"
            # To continue a process harms nobody, and to leave it paused does.
            if order["action"] != "resume" and (unlisted := unlisted_spared_gpus(order, gpus)):
                complaints.add(f"{allocation}: waiting, as {unlisted[0]} cannot list its processes")
                continue
            for target in self._targets(order, gpus):
                if time.monotonic() >= expires:
                    continue
                key = order["allocation"], target.key
                try:
                    for number in signals(order["action"], target, self.terminated.get(key), grace):
                        target.send(number)
                        if number == SIGTERM:
                            self.terminated[key] = time.monotonic()
                        log.info("%s: sent %s to %s", allocation, number.name, target.name)
                except psutil.NoSuchProcess:
                    pass
                except (psutil.Error, OSError):
                    complaints.add(f"{allocation}: not allowed to signal {target.name}")
                except httpx.HTTPError as error:
                    complaints.add(f"{allocation}: Docker did not signal {target.name}: {error!r}")
        for complaint in sorted(complaints - self.complaints):
            log.warning(complaint)
        self.complaints = complaints

    def _targets(self, order: Order, gpus: list[SeenGpu]) -> Iterator[Target]:
        spared = occupants(gpus, order["spared_gpus"])
        for key, seen in occupants(gpus, order["gpus"]).items():
            if key in spared:
                continue
            if container := seen.get("container"):
                if container["allocation"] == order["allocation"]:
                    send = partial(self._signal_container, container)
                    yield Target(
                        key, f"container {container['id'][:12]}", container["paused"], send
                    )
            elif seen["user"] in order["users"] and (found := recheck(seen)):
                process, identity = found
                name = f"process {process.pid} of {seen['user']}"
                yield Target(process, name, identity["stopped"], process.send_signal)

    def _signal_container(self, container: Container, number: Signals) -> None:
        if number in (SIGSTOP, SIGCONT):
            self.runtime.tell(container, "pause" if number == SIGSTOP else "unpause")
        else:
            self.runtime.tell(container, "kill", signal=number.name)


def signals(
    action: Action, target: Target, terminated: float | None, grace: float
) -> list[Signals]:
    wake = [SIGCONT] if target.stopped else []
    match action:
        case "pause":
            return [] if target.stopped else [SIGSTOP]
        case "terminate" if terminated is None:
            # Once only: a second TERM could interrupt the checkpoint that the first began.
            return [*wake, SIGTERM]
        case "terminate" if terminated is not None and time.monotonic() - terminated >= grace:
            return [*wake, SIGKILL]
        case "terminate" | "resume":
            return wake
    return []  # an action from a newer portal


def unlisted_spared_gpus(order: Order, gpus: list[SeenGpu]) -> list[str]:
    """Any process might also be using one of these."""
    listed = {gpu["uuid"] for gpu in gpus if gpu["processes"] is not None}
    return [uuid for uuid in order["spared_gpus"] if uuid not in listed]


def occupants(gpus: list[SeenGpu], uuids: list[str]) -> dict[int | str, SeenProcess]:
    """What is on those GPUs, by pid. A container's processes count as one, by its id."""
    return {
        process["container"]["id"] if "container" in process else process["pid"]: process
        for gpu in gpus
        if gpu["uuid"] in uuids
        for process in gpu["processes"] or []
    }


def recheck(seen: SeenProcess) -> tuple[psutil.Process, Identity] | None:
    """The process, if it is still the one that was seen on the GPU and is not protected."""
    before, found = seen["identity"], find(seen["pid"])
    if before is None or found is None:
        return None
    now = found[1]
    same = (now["uid"], now["started"]) == (before["uid"], before["started"])
    return found if same and not (before["protected"] or now["protected"]) else None
