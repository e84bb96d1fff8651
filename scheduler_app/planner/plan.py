"""Conservative backfill: each claim gets the earliest slot that delays nobody ahead of it."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from functools import cache

from cluster_portal.core.working_hours import ANY_TIME, Flexibility

from .board import Board
from .search import Place, Search
from .values import FOREVER, Claim, Cluster, Reason, Share, Slot, Window


def plan(cluster: Cluster, claims: Iterable[Claim]) -> dict[int, Slot]:
    """The slot of each claim, by id. One that no available hardware can hold is left out."""
    claims = list(claims)
    made = Plan(cluster, claims)
    return {c.id: made.explain(c, made.slots[c.id]) for c in claims if c.id in made.slots}


class Plan:
    def __init__(self, cluster: Cluster, claims: Iterable[Claim] = ()) -> None:
        self.cluster = cluster
        self.slots: dict[int, Slot] = {}
        self._board = Board(cluster.nodes, cluster.now)
        self._search = Search(self._board)
        self._hours = cache(self._hours_for)
        self._ends: dict[tuple[int, int], set[int | None]] = {}  # who leaves a node at a time
        self._windows: dict[int, list[Window]] = {}
        self._take_what_is_given()

        ranked = sorted(claims, key=lambda claim: claim.rank)
        self._keep_firm_slots([claim for claim in ranked if claim.firm])
        # A firm slot that moves up leaves room behind it, so repeat until none does.
        while self._place_in_rank_order(ranked):
            for claim in ranked:
                if not claim.firm and claim.id in self.slots:
                    self._unbook(claim.id)

    def add(self, claim: Claim) -> Slot | None:
        """Book one more claim behind all the others."""
        if slot := self.earliest(claim):
            self._book(claim.id, slot)
        return slot

    def earliest(self, claim: Claim) -> Slot | None:
        """Where one more claim would go, behind all the others."""
        floor = max(self.cluster.now, claim.not_before)
        # Its present nodes win a tie, so that a slot does not wander between equals.
        staying = None
        if claim.nodes and (not claim.only_on or claim.nodes <= claim.only_on):
            staying = self._find(claim, floor, claim.flexibility, only_on=claim.nodes)
        before = staying.start if staying else FOREVER
        return self._find(claim, floor, claim.flexibility, before=before) or staying

    def free_until(self, shares: dict[int, Share], start: int) -> int:
        """Until when those shares stay free from `start`, which is the answer if they are not."""

        def until(node: int, share: Share) -> int:
            spans = self._board.timelines[node].openings(share, start)
            return spans[0][2] if spans and spans[0][0] <= start else start

        return min(until(node, share) for node, share in shares.items())

    def _take_what_is_given(self) -> None:
        now, gap = self.cluster.now, self.cluster.gap
        for hold in self.cluster.holds:
            self._board.change(hold.node, hold.share, now, hold.end)
            self._ends.setdefault((hold.node, hold.end), set()).add(hold.holder)
        for window in self.cluster.maintenance:
            # A booking includes the gap after it, which may run into the window.
            everything = Share(self.cluster.nodes[window.node].gpus)
            start = window.start + gap
            self._board.change(window.node, everything, start, max(window.end, start + 1))
            self._windows.setdefault(window.node, []).append(window)

    def _keep_firm_slots(self, firm: list[Claim]) -> None:
        """Firm slots stay on their nodes and in their order, slipping if the hardware is late."""
        homeless = []
        for claim in sorted(firm, key=lambda c: (c.start or FOREVER, c.promised or FOREVER)):
            if slot := self._kept(claim):
                self._book(claim.id, slot)
            else:
                homeless.append(claim)
        # Those that must change nodes or days take what the other firm slots leave.
        for claim in sorted(homeless, key=lambda c: c.promised or FOREVER):
            floor = max(self.cluster.now, claim.promised or claim.not_before)
            if claim.promised is None or self._meets_maintenance(claim):
                slot = self._find(claim, floor, claim.flexibility)
            else:
                slot = self._find(claim, floor, ANY_TIME, promised=claim.promised)
            if slot:
                self._book(claim.id, slot)

    def _kept(self, claim: Claim) -> Slot | None:
        if claim.start is None or claim.promised is None or self._meets_maintenance(claim):
            return None
        if not claim.nodes or (claim.only_on and not claim.nodes <= claim.only_on):
            return None
        # A late start keeps its full time, whatever the hour. Only maintenance cuts it short.
        floor = max(self.cluster.now, claim.start)
        cut = min(
            (w.start for w in self._windows_on(claim.nodes) if w.end > floor), default=FOREVER
        )
        length = claim.length + self.cluster.gap
        place = self._search.earliest(
            claim.demand, length, floor, int, claim.nodes, cut, cut + self.cluster.gap
        )
        return self._slot(claim, place, claim.promised, cut)

    def _meets_maintenance(self, claim: Claim) -> bool:
        """Whether a window was put over the slot as promised, or over its late start."""
        assert claim.promised is not None
        start, promised_end = claim.start or claim.promised, claim.promised + claim.length
        return any(
            window.end > start and (window.start < promised_end or window.start <= start)
            for window in self._windows_on(claim.nodes)
        )

    def _place_in_rank_order(self, ranked: list[Claim]) -> bool:
        moved = False
        for claim in ranked:
            if not claim.firm:
                self.add(claim)
            elif claim.id in self.slots:
                moved |= self._move_up(claim)
        return moved

    def _move_up(self, claim: Claim) -> bool:
        """A slipped slot goes back toward its promise; only one that opted in goes further."""
        slot = self.slots[claim.id]
        floor = max(self.cluster.now, claim.not_before)
        catches_up = slot.start > max(self.cluster.now, slot.promised)
        opted_in = claim.start_sooner and not claim.pinned and slot.start > floor
        if not (catches_up or opted_in):
            return False
        self._unbook(claim.id)
        best = slot
        if catches_up:
            due = max(self.cluster.now, slot.promised)
            best = (
                self._find(claim, due, ANY_TIME, before=best.start, promised=slot.promised) or best
            )
        if opted_in:
            best = self._find(claim, floor, claim.flexibility, before=best.start) or best
        self._book(claim.id, best)
        return best is not slot

    def _find(
        self,
        claim: Claim,
        floor: int,
        flexibility: Flexibility,
        *,
        only_on: frozenset[int] = frozenset(),
        before: int = FOREVER,
        promised: int | None = None,
    ) -> Slot | None:
        place = self._search.earliest(
            claim.demand,
            claim.length + self.cluster.gap,
            floor,
            self._hours(flexibility),
            only_on or claim.only_on,
            before,
        )
        return self._slot(claim, place, promised)

    @staticmethod
    def _slot(
        claim: Claim, place: Place | None, promised: int | None, cut: int = FOREVER
    ) -> Slot | None:
        if place is None:
            return None
        start, shares = place
        return Slot(start, min(start + claim.length, cut), shares, promised or start)

    def _book(self, claim_id: int, slot: Slot) -> None:
        self.slots[claim_id] = slot
        end = slot.end + self.cluster.gap
        for node, share in slot.shares.items():
            self._board.change(node, share, slot.start, end)
            self._ends.setdefault((node, end), set()).add(claim_id)

    def _unbook(self, claim_id: int) -> None:
        slot = self.slots.pop(claim_id)
        end = slot.end + self.cluster.gap
        for node, share in slot.shares.items():
            self._board.change(node, share, slot.start, end, take=False)
            self._ends[node, end].remove(claim_id)

    def _windows_on(self, nodes: Iterable[int]) -> list[Window]:
        return [window for node in nodes for window in self._windows.get(node, ())]

    def _hours_for(self, flexibility: Flexibility) -> Callable[[int], int]:
        if flexibility == ANY_TIME:
            return int
        hours = self.cluster.working_hours

        @cache
        def next_start(moment: int) -> int:
            start = hours.next_start(datetime.fromtimestamp(moment, UTC), flexibility)
            return int(start.timestamp())

        return next_start

    def explain(self, claim: Claim, slot: Slot) -> Slot:
        """The slot, with the reason why it starts no sooner."""
        next_start = self._hours(claim.flexibility)
        floor = max(self.cluster.now, claim.not_before)
        leaving = [who for node in slot.shares for who in self._ends.get((node, slot.start), ())]
        if slot.start <= self.cluster.now:
            reason = Reason.NOW
        elif slot.start > slot.promised:
            reason = Reason.LATE
        elif claim.pinned and slot.start == claim.promised:
            reason = Reason.PINNED
        elif slot.start == claim.not_before:
            reason = Reason.NOT_BEFORE
        elif any(
            window.end > floor and next_start(window.end) == slot.start
            for window in self._windows_on(slot.shares)
        ):
            reason = Reason.MAINTENANCE
        elif slot.start == next_start(floor):
            reason = Reason.HOURS
        elif leaving:
            reason = Reason.BUSY
        elif claim.firm and not claim.start_sooner:
            reason = Reason.KEPT
        else:
            reason = Reason.BUSY_THEN_HOURS
        return slot._replace(reason=reason, behind=min(filter(None, leaving), default=None))
