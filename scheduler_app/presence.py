"""Whose processes the nodes last saw on an allocation's GPUs."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from .models import Allocation, Gpu
from .models.allocations import RUNNING


class Seen(NamedTuple):
    gpu: Gpu
    pid: int
    user: str
    stopped: bool
    memory_mib: int | None
    container: str


@dataclass
class Presence:
    gpus: list[Gpu]
    own: list[Seen] = field(default_factory=list)  # the only ones that are ever signalled
    shared: list[Seen] = field(default_factory=list)  # the team's, but on another's GPUs too
    outsiders: list[Seen] = field(default_factory=list)

    @property
    def everyone(self) -> list[Seen]:
        return [*self.own, *self.shared, *self.outsiders]

    def seen_after(self, moment: datetime) -> bool:
        return all(gpu.seen_after(moment) for gpu in self.gpus)


def presence_on(allocation: Allocation, enforced_only: bool = False) -> Presence:
    gpus = [gpu for gpu in allocation.bound_gpus() if gpu.node.enforced or not enforced_only]
    team = allocation.unix_names()
    jobs = set(
        allocation.jobs.recent().values_list("number", "user") if allocation.on_slurm else ()
    )
    elsewhere = {
        (gpu.node_id, process.get("container") or process["pid"])
        for gpu in others_gpus(allocation, {gpu.node_id for gpu in gpus})
        for process in gpu.processes or []
    }
    found = Presence(gpus)
    for gpu in gpus:
        for process in gpu.processes or []:
            facts = (process[key] for key in ("pid", "user", "stopped", "memory_mib"))
            seen = Seen._make((gpu, *facts, process.get("container", "")))
            by_account = seen.user in team and not process["protected"]
            by_job = (process.get("slurm_job"), seen.user) in jobs  # in a container too
            if not (by_account or by_job or process.get("labelled_for") == allocation.pk):
                found.outsiders.append(seen)
            elif (gpu.node_id, seen.container or seen.pid) in elsewhere:
                found.shared.append(seen)
            else:
                found.own.append(seen)
    return found


def others_gpus(allocation: Allocation, nodes: set[int]) -> list[Gpu]:
    """The GPUs on those nodes that other running allocations hold."""
    others = Allocation.objects.filter(state__in=RUNNING).exclude(pk=allocation.pk)
    return list(Gpu.objects.filter(node__in=nodes, holdings__allocation__in=others))
