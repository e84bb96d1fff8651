"""Stores what a node's worker saw. `monitoring_app` calls these with each report."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from cluster_portal.core.acts import sweep_rows

from .backends import backend_of
from .lifecycle import follow_readings
from .models import Allocation, Fault, Node

OBSERVED = ["index", "name", "memory_mib", "fault", "processes", "observed_at", "busy_since"]


def observe_host(node: Node, host: Mapping[str, Any], fault: str, now: datetime) -> None:
    node.seen_at, node.fault = now, fault
    node.hostname, node.driver = host["hostname"], host["driver"]
    node.worker_user, node.signals_everyone = host["user"], host["signals_everyone"]
    # Once known, these are the sysadmin's to edit.
    node.cpus, node.ram_gb = node.cpus or host["cpus"], node.ram_gb or host["ram_gb"]
    node.save()


def observe_gpus(node: Node, states: Sequence[Mapping[str, Any]], at: datetime) -> None:
    """Store a listing made at `at`, unless a later one is already stored."""
    gpus = {gpu.uuid: gpu for gpu in node.gpus.all()}
    if any(gpu.observed_at and gpu.observed_at > at for gpu in gpus.values()):
        return
    for gpu in gpus.values():
        gpu.processes, gpu.fault = None, node.fault or Fault.GPU_LOST
    for state in states:
        if state["uuid"] not in gpus:
            gpus[state["uuid"]] = node.gpus.create(uuid=state["uuid"], index=state["index"])
        gpu = gpus[state["uuid"]]
        gpu.index, gpu.fault, gpu.processes = state["index"], state["fault"], state["processes"]
        gpu.name, gpu.memory_mib = state["name"] or gpu.name, state["memory_mib"] or gpu.memory_mib
        if gpu.processes is not None:
            gpu.observed_at = at
            gpu.busy_since = (gpu.busy_since or at) if gpu.processes else None
    for gpu in gpus.values():
        gpu.save(update_fields=OBSERVED)
    backend_of(node).note_processes(node)


def follow_node(node: Node) -> None:
    holders = Allocation.objects.holding().on_nodes([node])
    sweep_rows(holders.values_list("pk", flat=True), follow_readings)
