"""The direct backend: what a node's worker must do now, worked out afresh for each report."""

from typing import Any

from scheduler_app.models import Allocation, Node, State
from scheduler_app.presence import others_gpus


def orders_for(node: Node) -> list[dict[str, Any]]:
    return [
        {
            "allocation": allocation.pk,
            "action": action,
            "gpus": [gpu.uuid for gpu in allocation.bound_gpus().filter(node=node)],
            "users": sorted(allocation.unix_names()),
            "spared_gpus": [gpu.uuid for gpu in others_gpus(allocation, {node.pk})],
        }
        for allocation in Allocation.objects.holding().on_nodes([node])
        if (action := _action(allocation, node))
    ]


def _action(allocation: Allocation, node: Node) -> str | None:
    if allocation.state == State.STOPPING:
        return "terminate" if node.enforced else None
    if allocation.pause_wanted:
        return "pause" if node.enforced else None
    # A node that is only observed is still told to undo a pause that it was given before.
    return "resume" if allocation.ordered_at else None
