"""How many GPUs are free and busy. It holds no names, so anyone who logs in may see it."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Exists, OuterRef

from cluster_portal.core.models import Policy

from .models import Gpu, Holding, MaintenanceWindow, Node


@dataclass(frozen=True)
class Counts:
    free: int = 0
    held: int = 0
    occupied: int = 0  # in use with no allocation
    unavailable: int = 0  # unread, in maintenance or out of service

    @property
    def total(self) -> int:
        return self.free + self.held + self.occupied + self.unavailable

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(**{name: n + getattr(other, name) for name, n in vars(self).items()})


def node_counts(policy: Policy, now: datetime) -> dict[Node, Counts]:
    """For each node that has confirmed GPUs, in order of name."""
    under_way = MaintenanceWindow.objects.ahead(now).filter(starts_at__lte=now)
    closed = set(Node.objects.filter(windows__in=under_way).values_list("pk", flat=True))
    nodes = Node.objects.in_bulk()
    tallies: dict[Node, Counter[str]] = {}
    held = Exists(Holding.objects.filter(gpu=OuterRef("pk"), released_at=None))
    for gpu in Gpu.objects.filter(status=Gpu.Status.CONFIRMED).annotate(held=held):
        node = nodes[gpu.node_id]
        usable = node.pk not in closed and node.out_of_service_since is None
        if gpu.held:
            kind = "held"
        elif not usable or not gpu.seen_after(now - policy.fresh_for):
            kind = "unavailable"
        else:
            kind = "occupied" if gpu.processes else "free"
        tallies.setdefault(node, Counter())[kind] += 1
    return {node: Counts(**tallies[node]) for node in sorted(tallies, key=str)}


def by_model(counts: dict[Node, Counts]) -> dict[str, Counts]:
    totals: dict[str, Counts] = {}
    for node, count in counts.items():
        model = f"{node.gpu_model} · {node.vram_gb} GB"
        totals[model] = totals.get(model, Counts()) + count
    return dict(sorted(totals.items()))
