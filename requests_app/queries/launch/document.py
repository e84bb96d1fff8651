"""The launch document: where an allocation stands, and how to run on it from one host."""

from dataclasses import dataclass, field
from datetime import datetime

from django.conf import settings
from django.db.models import prefetch_related_objects
from django.utils import timezone

from core_app.models import Person, Policy
from monitoring_app.node.protocol import ALLOCATION_VARIABLE
from scheduler_app.backends import backend_of
from scheduler_app.models import Allocation, Node, State
from scheduler_app.models.allocations import prefetch_placements
from scheduler_app.queries.cuda_devices import cuda_devices, gpus_on_host

from .notices import Notice, notices_of

SHORTEST_POLL_SECONDS = 0.5


@dataclass(frozen=True)
class LaunchNode:
    name: str
    hostname: str
    ssh_address: str
    note: str
    is_here: bool


@dataclass
class Launch:
    allocation: Allocation
    unix_name: str | None
    nodes: list[LaunchNode]
    prefix: list[str]
    enforced: bool
    gpu_pids: list[int]
    notices: list[Notice]
    poll_seconds: float
    runs_here: bool = False
    environment: dict[str, str] = field(default_factory=dict)
    environment_note: str = ""


def launch_of(
    allocation: Allocation, person: Person, host: str, is_shell: bool, policy: Policy, now: datetime
) -> Launch:
    prefetch_related_objects([allocation], prefetch_placements())
    nodes = sorted(allocation.nodes, key=lambda node: node.name)
    if settings.DEMO and nodes:  # its nodes are simulated, so the command runs wherever it is typed
        host = nodes[0].hostname
    here = [node for node in nodes if host and node.hostname == host]
    gpus = gpus_on_host(allocation, host) if here and not allocation.is_waiting else []
    is_live = allocation.is_waiting or allocation.is_running
    launch = Launch(
        allocation,
        None if settings.DEMO else person.unix_name,
        nodes=[_launch_node(node, node in here) for node in nodes],
        prefix=backend_of(allocation).command_prefix(allocation, is_shell, now) if is_live else [],
        enforced=_is_signalled(allocation, person, here),
        gpu_pids=sorted({process["pid"] for gpu in gpus for process in gpu.processes or []}),
        notices=notices_of(allocation, policy, now),
        poll_seconds=_poll_seconds(allocation, policy),
    )
    if not (allocation.is_running and (gpus or launch.prefix)):
        return launch
    launch.runs_here = True
    launch.environment = {
        ALLOCATION_VARIABLE: str(allocation.pk),
        "GPU_ENDS_AT": timezone.localtime(allocation.ends_at).isoformat(timespec="seconds"),
    }
    if len(nodes) > 1:
        launch.environment["NNODES"] = str(len(nodes))
    if launch.prefix:  # it sets the variables that differ from node to node
        return launch
    devices = cuda_devices(gpus, host, policy, now)
    launch.environment_note = devices.note
    launch.environment |= {
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
        "CUDA_VISIBLE_DEVICES": devices.visible,
        "GPU_UUIDS": devices.uuids,
    }
    if len(nodes) > 1:
        launch.environment["MASTER_ADDR"] = nodes[0].hostname or nodes[0].name
        launch.environment["NODE_RANK"] = str(nodes.index(here[0]))
    return launch


def _launch_node(node: Node, is_here: bool) -> LaunchNode:
    address = node.ssh_address or node.hostname or node.name
    return LaunchNode(node.name, node.hostname, address, node.note, is_here)


def _is_signalled(allocation: Allocation, person: Person, nodes: list[Node]) -> bool:
    """Whether a stop makes these nodes' workers signal the person's processes."""
    backend, account = backend_of(allocation), person.unix_name
    return (
        backend.WORKER_SIGNALS
        and any(node.enforced and backend.can_stop(node, account) for node in nodes)
        and bool(account)
        and (person.pk == allocation.requester_id or account in allocation.unix_names())
    )


def _poll_seconds(allocation: Allocation, policy: Policy) -> float:
    """More often while someone is waiting for a start or for a stop to end."""
    calls_a_minute = {State.ACTIVE: 6, State.PAUSED: 6, State.ENDED: 6, State.QUEUED: 12}
    seconds = min(policy.minute_seconds, 60) / calls_a_minute.get(State(allocation.state), 30)
    return max(seconds, SHORTEST_POLL_SECONDS)
