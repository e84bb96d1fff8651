"""The plan together with the loans, which the planner itself never sees."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from functools import cached_property

from core_app.models import Policy
from scheduler_app.backends.free_gpus import unheld_gpus
from scheduler_app.models import Allocation, Gpu
from scheduler_app.models.allocations import prefetch_placements
from scheduler_app.planner import FOREVER, Share
from scheduler_app.queries.snapshot import Snapshot, to_timestamp
from scheduler_app.rules.lending import Booking


def live_loans() -> list[Allocation]:
    loans = Allocation.objects.loans().live().select_related("loan", "requester", "project")
    return list(loans.prefetch_related(prefetch_placements()).order_by("pk"))


class Capacity:
    """What is taken on each node, from now on. It follows changes to the rows that it was given."""

    def __init__(
        self, snapshot: Snapshot, loans: list[Allocation], policy: Policy, now: datetime
    ) -> None:
        self.snapshot, self.loans, self.policy = snapshot, loans, policy
        self.machines = snapshot.cluster.nodes
        self.now = to_timestamp(now)
        self.notice = int(policy.recall_notice.total_seconds())
        self.time_to_clear = int(policy.time_to_clear_loan.total_seconds())
        self._fresh_from = now - policy.fresh_for

    def bookings(self, node: int, but: Allocation | None = None) -> list[Booking]:
        """Everything that a loan must fit beside."""
        return [*self.held(node), *self.slots(node), *self.windows(node), *self.lent(node, but)]

    def held(self, node: int) -> list[Booking]:
        """What allocations hold, and the GPUs that are occupied or unread."""
        return self._held.get(node, [])

    def slots(self, node: int) -> list[Booking]:
        """The planned slots, firm or tentative."""
        found = []
        for pk, shares in self.snapshot.placed.items():
            slot = self.snapshot.waiting[pk]
            if node in shares and slot.starts_at and slot.ends_at:
                start = max(to_timestamp(slot.starts_at), self.now)
                end = to_timestamp(slot.ends_at) + self.snapshot.cluster.gap
                found.append(Booking(shares[node], start, end, pk))
        return found

    def windows(self, node: int) -> list[Booking]:
        whole = Share(self.machines[node].gpus)
        windows = self.snapshot.cluster.maintenance
        return [Booking(whole, each.start, each.end) for each in windows if each.node == node]

    def lent(self, node: int, but: Allocation | None = None) -> list[Booking]:
        found = []
        for loan in self.loans_on(node):
            if loan != but and loan.held_until:
                end = max(to_timestamp(loan.held_until) + self.time_to_clear, self.now + 1)
                found.append(Booking(self.share_of(loan), self.now, end, loan.pk))
        return found

    def share_of(self, loan: Allocation) -> Share:
        """What its end would free, which its faulty GPUs are no part of."""
        return self.snapshot.healthy_part(loan.pk, loan.parts[0].node_id, loan.parts[0].share)

    def loans_on(self, node: int) -> list[Allocation]:
        return [loan for loan in self.loans if loan.is_holding and loan.parts[0].node_id == node]

    def nodes_with_loans(self) -> list[int]:
        nodes = {loan.parts[0].node_id for loan in self.loans if loan.is_holding}
        return sorted(nodes & self.machines.keys())

    def latest_end(self, free_until: int) -> int:
        """When a loan must end, if its hardware is needed at `free_until`."""
        return FOREVER if free_until >= FOREVER else free_until - self.time_to_clear

    def empty_gpus(self, nodes: Iterable[int]) -> defaultdict[int, list[Gpu]]:
        """The healthy, unheld GPUs that a fresh listing shows with no process, by node."""
        found = defaultdict(list)
        for gpu in unheld_gpus().filter(node__in=nodes):
            if not gpu.faulty_since and gpu.seen_after(self._fresh_from) and gpu.free_for(set()):
                found[gpu.node_id].append(gpu)
        return found

    @cached_property
    def _held(self) -> dict[int, list[Booking]]:
        found = defaultdict(list)
        for hold in self.snapshot.cluster.holds:
            # The gap after an allocation, and the room kept for it after an outage, can be lent.
            if hold.holder not in self.snapshot.ended:
                found[hold.node].append(Booking(hold.share, self.now, hold.end, hold.holder))
        return found
