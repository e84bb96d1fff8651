"""Where an allocation would go if its start were pinned."""

from dataclasses import replace
from datetime import datetime
from functools import cached_property

from core_app.rules.working_hours import ANY_TIME
from scheduler_app.models import Allocation
from scheduler_app.planner import Claim, Plan, Slot

from .snapshot import Snapshot, to_timestamp
from .validation import check_future


def is_on_time(moment: int, pinned: datetime) -> bool:
    """Compare whole minutes: a slot at 20:05:43 is on time for a start pinned at 20:05."""
    return moment // 60 <= to_timestamp(pinned) // 60


def check_pin(pinned: datetime | None, now: datetime, field: str) -> None:
    if pinned and not is_on_time(to_timestamp(now), pinned):
        check_future(pinned, now, field)


class Pinning:
    """Finds a slot at a pinned start.

    It prefers to displace nobody, then tentative slots, and only then firm ones.
    """

    def __init__(self, snapshot: Snapshot, allocation: Allocation, start: datetime) -> None:
        self._snapshot, self._allocation, self._start = snapshot, allocation, start
        self._floor = to_timestamp(max(start, snapshot.wait_for(allocation) or start))

    def slot(self, claim: Claim) -> Slot | None:
        """The slot at the pinned time, or else the first later one that running work allows."""
        claim = self._pinned(claim)
        first = self._around_running.earliest(claim)
        if not self.fits(first):
            return first
        if self.fits(slot := self._around_all.earliest(claim)):
            return slot
        return slot if self.fits(slot := self._around_firm.earliest(claim)) else first

    def fits(self, slot: Slot | None) -> bool:
        return slot is not None and is_on_time(slot.start, self._start)

    def takes_a_firm_slot(self, claim: Claim) -> bool:
        return not self.fits(self._around_firm.earliest(self._pinned(claim)))

    def _pinned(self, claim: Claim) -> Claim:
        return replace(claim, not_before=self._floor, flexibility=ANY_TIME)

    @cached_property
    def _around_running(self) -> Plan:
        return Plan(self._snapshot.cluster)

    @cached_property
    def _around_all(self) -> Plan:
        return self._snapshot.as_it_stands(firm_only=False, but=self._allocation)

    @cached_property
    def _around_firm(self) -> Plan:
        return self._snapshot.as_it_stands(firm_only=True, but=self._allocation)
