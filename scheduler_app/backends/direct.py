"""The direct backend: what a node's worker must do now, worked out afresh for each report."""

from datetime import datetime
from typing import Any

from django.utils import timezone

from cluster_portal.core.models import Policy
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


def note_stops_handed_over(node: Node, now: datetime) -> None:
    """The reply to this report carries them. A node that was away still gets its full grace."""
    if node.enforced:
        stops = node.placements.filter(allocation__state=State.STOPPING, term_sent_at=None)
        stops.update(term_sent_at=now)


def _action(allocation: Allocation, node: Node) -> str | None:
    if allocation.state == State.STOPPING:
        if not node.enforced:
            return None
        sent = allocation.placements.get(node=node).term_sent_at
        overdue = sent is not None and timezone.now() - sent >= Policy.current().kill_after
        return "kill" if overdue else "terminate"
    if allocation.pause_wanted:
        return "pause" if node.enforced else None
    # A node that is only observed is still told to undo a pause that it was given before.
    return "resume" if allocation.ordered_at else None
