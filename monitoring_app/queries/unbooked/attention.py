"""Use without a booking as people read it: under Needs attention, and on a node's own page."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from django.utils.translation import gettext_lazy as _

from core_app.models import Person, Policy
from monitoring_app.models import UnbookedUse
from monitoring_app.models.unbooked import name_of, stop_query
from monitoring_app.rules.unbooked import Kind, Spared

from .borrowing import loan_obstacle
from .sightings import Listings, Process, Sighting, identity_of

MAX_GPUS_PER_GROUP = 8
WHY_SPARED = {
    Spared.SLURM_NODE: _("this is a Slurm node"),
    Spared.NOT_ENFORCED: _("this node is only observed"),
    Spared.SETTING: _("this node only reports such use"),
    Spared.RESTORED: _("a restore from a backup awaits confirmation"),
    Spared.FAULTY_GPU: _("its GPU is faulty"),
    Spared.UNKNOWN_ACCOUNT: _("its account is no known person's"),
    Spared.NO_MAIL: _("its owner cannot be sent mail"),
    Spared.UNLABELLED: _("its container has no allocation's label"),
    Spared.PROTECTED: _("it is a protected process"),
    Spared.ON_OWN_GPU: _("it is also on a GPU that its team holds"),
    Spared.OLD_WORKER: _("this node's worker is too old"),
    Spared.CANNOT_SIGNAL: _("this node's worker cannot signal its account"),
}


class Group(NamedTuple):
    """One account on one node."""

    first: UnbookedUse  # the most pressing
    indexes: list[int]


def unbooked_by_account(policy: Policy, now: datetime, most: int) -> list[Group]:
    uses = UnbookedUse.objects.going_on(policy, now).select_related("gpu__node", "holds_up")
    groups: dict[tuple[int, str], Group] = {}
    # In reverse, the kinds are in order of urgency: needed, held, free.
    for use in uses.order_by("-kind", "since", "pk")[: most * MAX_GPUS_PER_GROUP]:
        group = groups.setdefault((use.gpu.node_id, use.account), Group(use, []))
        group.indexes.append(use.gpu.index)
        group.indexes.sort()
    return list(groups.values())[:most]


class ShownProcess(NamedTuple):
    name: str
    spared: object  # why it is never stopped automatically, if that is so
    stop_query: str  # empty if its node's worker cannot stop it


@dataclass(frozen=True)
class ShownUse:
    seen: Sighting
    use: UnbookedUse | None  # None until the sweep has seen it
    person: Person | None
    processes: list[ShownProcess]
    stop_time: datetime | None
    own: bool
    loan_obstacle: object

    @property
    def kind(self) -> str:
        needed = self.use is not None and self.use.kind == Kind.NEEDED
        return Kind.HELD if self.seen.is_held else Kind.NEEDED if needed else Kind.FREE


def uses_seen_by(viewer: Person, listings: Listings) -> list[ShownUse]:
    """Staff see every account's, and anyone else only their own."""
    rows = UnbookedUse.objects.filter(gpu__node__in=listings.nodes)
    uses = {(u.gpu_id, u.account): u for u in rows.select_related("announcement", "holds_up")}
    shown = []
    for key, seen in listings.sightings.items():
        use, own = uses.get(key), bool(seen.account) and seen.account == viewer.unix_name
        if not (own or viewer.is_staff):
            continue
        processes = {identity_of(each): _shown(each, spared) for each, spared in seen.found}
        stop_time = use.stop_time(listings.policy, listings.now) if use and seen.stoppable else None
        person, obstacle = listings.people.get(seen.account), loan_obstacle(seen, listings)
        shown.append(ShownUse(seen, use, person, [*processes.values()], stop_time, own, obstacle))
    return shown


def _shown(process: Process, spared: Spared | None) -> ShownProcess:
    return ShownProcess(name_of(process), WHY_SPARED[spared] if spared else "", stop_query(process))
