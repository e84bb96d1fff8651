"""The notices and the stops in the reply to a node's report.

The sweep leaves the notices on the GPUs' rows, which a report reads anyway. For stops it leaves
only a flag there: each reply checks them again, so none outlives a booking or a change of setting.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from django.conf import settings
from django.utils import timezone

from core_app.models import Policy
from core_app.utils import raw_sql
from monitoring_app.models import StopOrder, UnbookedUse
from monitoring_app.models.unbooked import longest_gap, stop_target
from monitoring_app.queries.unbooked.sightings import Listings, Process, identity_of
from monitoring_app.rules.unbooked import Kind
from scheduler_app.models import Gpu

from .stops import announcement_holds, gpus_with
from .uses import Current, stored_uses

MAX_PIDS = 16


def store(current: Current, orders: list[StopOrder], listings: Listings) -> None:
    told_together: defaultdict[tuple[int, str], list[UnbookedUse]] = defaultdict(list)
    for use, seen in current:
        if seen and use.told_at and use.account:
            told_together[use.gpu.node_id, f"{use.account}:{use.told_at.isoformat()}"].append(use)
    notices: defaultdict[int, list[dict[str, Any]]] = defaultdict(list)
    for (_node, key), found in told_together.items():
        notices[found[0].gpu_id].append(_notice(key, found, listings))
    stopping = {use.gpu_id for use, _seen in current if use.stopping}
    stopping |= {order.gpu_id for order in orders}
    changed = []
    for gpu in listings.gpus.values():
        wanted = notices.get(gpu.pk), gpu.pk in stopping
        if wanted != (gpu.terminal_notices, gpu.has_stops):
            gpu.terminal_notices, gpu.has_stops = wanted
            changed.append(gpu)
    raw_sql.update(changed, ["terminal_notices", "has_stops"])


def _notice(key: str, found: list[UnbookedUse], listings: Listings) -> dict[str, Any]:
    """Build a `protocol.TerminalNotice`."""
    policy, now, account = listings.policy, listings.now, found[0].account
    person = listings.people.get(account)
    notice: dict[str, Any] = {
        "id": key,
        "user": account,
        "language": person.language if person else "",
        "kind": next((str(use.kind) for use in found if use.kind != Kind.FREE), Kind.FREE.value),
        "gpu_indexes": sorted(use.gpu.index for use in found),
        "pids": sorted({process["pid"] for use in found for process in use.processes})[:MAX_PIDS],
        "link": f"{settings.PORTAL_URL}{found[0].get_absolute_url()}",
    }
    if times := [time for use in found if (time := use.stop_time(policy, now))]:
        notice["stop_in_minutes"] = max((min(times) - now) // policy.minute, 0)
    return notice


def additions_to_reply(node: int, gpus: Collection[Gpu]) -> dict[str, Any]:
    """It makes no query unless something is being stopped on the node."""
    notices = [notice for gpu in gpus for notice in gpu.terminal_notices or []]
    stops = []
    if any(gpu.has_stops for gpu in gpus):
        listings = Listings([node], Policy.current(), timezone.now())
        stops = [*_ordered_stops(listings), *_automatic_stops(listings)]
    return {name: items for name, items in [("notices", notices), ("stops", stops)] if items}


def _ordered_stops(listings: Listings) -> Iterator[dict[str, Any]]:
    for order in StopOrder.objects.filter(gpu__node__in=listings.nodes):
        gpus = gpus_with(order, listings)
        if gpus and order.stands_on(gpus[0].node, listings.policy):
            yield _stop(order.pk, order.process, gpus, spared=[], by_sysadmin=True)


def _automatic_stops(listings: Listings) -> Iterator[dict[str, Any]]:
    policy, now = listings.policy, listings.now
    for use in stored_uses(listings):
        seen = listings.sightings.get((use.gpu_id, use.account))
        # After a gap, the sweep must first see whether this is still the same use.
        is_checked = now - use.checked_at <= longest_gap(policy)
        if not (seen and use.stopping and is_checked and announcement_holds(use, listings)):
            continue
        for identity, process in {identity_of(each): each for each in seen.stoppable}.items():
            booked = listings.own_gpus_of(process, use.gpu.node_id)
            # A new process waits for the sweep, which checks that the GPU is still needed. It waits
            # a minute if it could be a booked job, which may open this GPU before it opens its own.
            seen_by = (now - policy.minute if booked else now).timestamp()
            if any(identity_of(p) == identity and p["since"] <= seen_by for p in use.processes):
                yield _stop(use.pk, process, [use.gpu], spared=booked, by_sysadmin=False)


def _stop(
    pk: int, process: Process, gpus: list[Gpu], spared: list[Gpu], by_sysadmin: bool
) -> dict[str, Any]:
    """Build a `protocol.ProcessStop`."""
    target = stop_target(process)
    if "pid" in target:
        target["user"] = process["user"]
    return {
        "id": pk,
        "gpus": [gpu.uuid for gpu in gpus],
        "spared_gpus": [gpu.uuid for gpu in spared],
        "by_sysadmin": by_sysadmin,
        **target,
    }
