"""For the reviewer: where and when an allocation would start, and why other nodes fail."""

from dataclasses import dataclass, replace
from datetime import datetime

from django.utils.translation import gettext as _

from cluster_portal.core.models import Policy

from .limits import why_not
from .models import Allocation, Node
from .planner import Machine, Plan, Slot, spans_nodes
from .snapshot import moment_at, take_snapshot


@dataclass(frozen=True)
class Option:
    node: Node | None  # none: any that fits
    machine: Machine | None = None
    starts_at: datetime | None = None
    ends_at: datetime | None = None
    problem: str = ""
    lands_on: str = ""
    misses_deadline: bool = False


def node_options(allocation: Allocation, policy: Policy, now: datetime) -> list[Option]:
    """For an unsaved allocation: any node, then each by earliest start and tightest fit."""
    snapshot = take_snapshot(policy, now)
    claim, offered = snapshot.claim(allocation), snapshot.cluster.nodes
    ahead = [other for other in snapshot.claims() if other.firm or other.rank < claim.rank]
    plan = Plan(snapshot.cluster, ahead)
    whole = spans_nodes(claim.demand, offered.values())

    def planned(node: Node | None, slot: Slot | None) -> Option:
        machine = offered[node.pk] if node else None
        if slot is None:
            return Option(
                node, machine, problem=_("unavailable: silent, occupied or out of service")
            )
        end = moment_at(slot.end)
        names = " + ".join(sorted(snapshot.nodes[pk].name for pk in slot.shares))
        late = allocation.deadline is not None and end > allocation.deadline
        return Option(node, machine, moment_at(slot.start), end, "", names, late)

    fitting, failing = [], []
    for pk, node in snapshot.nodes.items():
        if problem := why_not(claim.demand, offered[pk], whole):
            failing.append(Option(node, offered[pk], problem=problem))
        elif whole:
            failing.append(Option(node, offered[pk], problem=_("only together with other nodes")))
        else:
            fitting.append(planned(node, plan.earliest(replace(claim, only_on=frozenset([pk])))))

    def rank(option: Option) -> tuple[bool, datetime, int, int]:
        assert option.machine
        return (
            not option.starts_at,
            option.starts_at or now,
            option.machine.vram_gb,
            option.machine.gpus,
        )

    return [planned(None, plan.earliest(claim)), *sorted(fitting, key=rank), *failing]
