"""Finds the slots that start later because of fair turns."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

from scheduler_app.planner import Claim, Cluster, Reason, Slot

from .turns import Tier

BUSY = (Reason.BUSY, Reason.BUSY_THEN_HOURS)


def delayed_by_turns(
    cluster: Cluster, claims: Iterable[Claim], slots: Mapping[int, Slot]
) -> set[int]:
    """The claims that wait for an equal that was submitted later and has an earlier turn.

    A claim also waits for whatever its predecessor on the hardware waits for.
    """
    delayed = set()
    # By tier and node: when an equal leaves it, and the latest submission that this waits for.
    leaving: defaultdict[tuple[Tier, int], dict[int, float]] = defaultdict(dict)
    for claim in sorted(claims, key=lambda claim: claim.rank):
        if claim.pinned or not (slot := slots.get(claim.id)):
            continue
        latest = claim.submitted
        for ends in (leaving[claim.tier, node] for node in slot.shares):
            free = slot.start if slot.start in ends else _last_before(ends, slot.start)
            if free and ends[free] > latest and _first_start(cluster, claim, free) == slot.start:
                latest = ends[free]
        if latest > claim.submitted and slot.reason in BUSY:
            delayed.add(claim.id)
        for ends in (leaving[claim.tier, node] for node in slot.shares):
            ends[slot.end + cluster.gap] = max(latest, ends.get(slot.end + cluster.gap, latest))
    return delayed


def _last_before(moments: Iterable[int], limit: int) -> int | None:
    return max((moment for moment in moments if moment < limit), default=None)


def _first_start(cluster: Cluster, claim: Claim, free: int) -> float:
    moment = datetime.fromtimestamp(free, UTC)
    return cluster.working_hours.next_start(moment, claim.flexibility).timestamp()
