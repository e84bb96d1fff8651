"""Stores each waiting allocation's place among its equals. Call these under the plan's lock.

Places are kept up to date even while fair turns are off, so that they apply as soon as they are on.
"""

from collections.abc import Callable, Collection, Iterable
from datetime import datetime

from core_app.utils import raw_sql
from scheduler_app.models import Allocation, Kind
from scheduler_app.queries.gpu_hours import held_by_member
from scheduler_app.queries.queue import ENTRY_FIELDS, as_entry
from scheduler_app.rules import turns
from scheduler_app.rules.turns import Entry, Held


def give_places(arrivals: Collection[Allocation], now: datetime) -> None:
    """The arrivals are saved, and not planned yet."""
    new = {arrival.pk for arrival in arrivals}
    waiting = [each for each in _waiting() if each.pk not in new]
    queue = turns.join([*map(as_entry, waiting)], map(as_entry, arrivals), held_by_member(now))
    _save_places([*waiting, *arrivals], queue)


def credit_unused_hours(allocations: Iterable[Allocation], now: datetime) -> None:
    """They have given up hours that counted against the rest of their projects' queues.

    A loan counts only for the time that it has had, and a trial is too short to matter.
    """
    projects = {each.project_id for each in allocations if each.kind == Kind.APPROVED}
    _move(turns.move_forward, projects, now)


def charge_extension(allocation: Allocation, now: datetime) -> None:
    _move(turns.move_back, {allocation.project_id}, now)


def _move(
    rule: Callable[[list[Entry], int, Held], list[Entry]], projects: set[int], now: datetime
) -> None:
    if Allocation.objects.planned().filter(project__in=projects, firm=False).exists():
        waiting, held = _waiting(), held_by_member(now)
        queue = [*map(as_entry, waiting)]
        for project in sorted(projects):
            queue = rule(queue, project, held)
        _save_places(waiting, queue)


def _waiting() -> list[Allocation]:
    waiting = Allocation.objects.planned().only(*ENTRY_FIELDS)
    return sorted(waiting, key=lambda allocation: allocation.turn_order)


def _save_places(allocations: list[Allocation], queue: list[Entry]) -> None:
    places = {entry.id: place for place, entry in enumerate(queue, 1)}
    changed = [each for each in allocations if each.place != places[each.pk]]
    for allocation in changed:
        allocation.place = places[allocation.pk]
    raw_sql.update(changed, ["place"])
