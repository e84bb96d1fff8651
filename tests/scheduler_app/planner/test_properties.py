"""What holds after every event of seeded histories, judged by brute force."""

import os
from dataclasses import replace
from itertools import pairwise, permutations

import pytest

from scheduler_app.planner import Plan, Reason, plan
from scheduler_app.rules.turn_delays import delayed_by_turns
from tests.scheduler_app.planner.histories import history, history_with_ports, history_with_turns
from tests.scheduler_app.planner.oracle import STEP, Oracle, allowed, choices
from tests.scheduler_app.planner.scenes import stored

SEEDS = int(os.environ.get("PLANNER_SEEDS", "30"))


@pytest.fixture(scope="module")
def with_turns():
    return [history_with_turns(seed) for seed in range(SEEDS // 3)]


@pytest.fixture(scope="module")
def steps(with_turns):
    histories = [*map(history, range(SEEDS)), *map(history_with_ports, range(SEEDS // 5))]
    histories += with_turns
    return [step for each in histories for step in each]


def placed(steps):
    return [(step, claim, slot) for step in steps for claim, slot in step.placed()]


def is_slipped(slot):
    return slot.start > slot.promised


def test_the_histories_reach_every_reason_and_every_kind_of_slot(steps):
    slots = placed(steps)
    assert {slot.reason for *_, slot in slots} == set(Reason)
    assert any(len(slot.shares) > 1 for *_, slot in slots)
    assert any(slot.end - slot.start < claim.length for _, claim, slot in slots)
    assert any(len(step.slots) < len(step.claims) for step in steps)


def test_the_histories_have_projects_and_teammates_that_pass_earlier_submissions(with_turns):
    same_project = [
        step.members[claim.id].project == step.members[other.id].project
        for *_, step in with_turns
        for claim, other in permutations(step.claims, 2)
        if claim.tier == other.tier and claim.id > other.id and claim.rank < other.rank
    ]
    assert same_project.count(True) > 10 and same_project.count(False) > 10


def test_an_event_changes_the_turns_of_one_project_at_most(with_turns):
    def order(step, among):
        return [c.id for c in sorted(step.claims, key=lambda c: c.rank) if c.id in among]

    for before, step in (pair for each in with_turns for pair in pairwise(each)):
        old, new = ({claim.id for claim in each.claims} for each in (before, step))
        changed = set() if step.event == "time" else {step.members[n].project for n in old ^ new}
        others = {n for n in old & new if step.members[n].project not in changed}
        assert order(before, others) == order(step, others)


def test_turns_are_blamed_only_if_a_later_submission_goes_first(steps):
    blamed = 0
    for step in steps:
        delayed = delayed_by_turns(step.cluster, step.claims, step.slots)
        for claim, slot in step.placed():
            if claim.id in delayed:
                blamed += 1
                assert any(
                    other.tier == claim.tier
                    and other.submitted > claim.submitted
                    and theirs.end <= slot.start
                    for other, theirs in step.placed()
                    if other.rank < claim.rank
                )
    assert blamed


def test_no_capacity_is_exceeded_with_gaps_and_maintenance_counted(steps):
    for step, _claim, slot in placed(steps):
        others = Oracle(step.cluster, [s for s in step.slots.values() if s is not slot])
        for node, share in slot.shares.items():
            assert others.fits(node, share, slot.start, slot.end)


def test_a_slot_gives_what_was_asked_and_no_spare_node(steps):
    for step, claim, slot in placed(steps):
        options = choices(step.cluster, claim.demand)
        assert any(slot.shares.items() <= option.items() for option in options)
        gpus = sorted(share.gpus for share in slot.shares.values())
        assert sum(gpus[1:]) < claim.demand.gpus <= sum(gpus)
        assert not claim.only_on or slot.shares.keys() <= claim.only_on
        assert slot.start >= max(step.cluster.now, claim.not_before)


def test_only_maintenance_cuts_a_slot_short_and_only_a_late_one(steps):
    for step, claim, slot in placed(steps):
        if slot.end - slot.start != claim.length:
            assert is_slipped(slot) and slot.start < slot.end < slot.start + claim.length
            windows = step.cluster.maintenance
            assert any(w.start == slot.end and w.node in slot.shares for w in windows)


def test_a_tentative_slot_is_the_earliest_that_delays_nobody_ahead(steps):
    for step in steps:
        for claim in step.claims:
            if not claim.firm:
                slot = step.slots.get(claim.id)
                earliest = Oracle(step.cluster, step.ahead_of(claim)).earliest(claim)
                assert (slot and slot.start) == earliest


def test_a_firm_slot_that_opted_in_could_start_no_sooner(steps):
    for step, claim, slot in placed(steps):
        if claim.firm and claim.start_sooner and not claim.pinned:
            earliest = Oracle(step.cluster, step.ahead_of(claim)).earliest(claim)
            assert earliest is None or earliest >= slot.start


def test_a_firm_claim_is_left_out_only_if_no_hardware_can_hold_it(steps):
    for step in steps:
        for claim in step.claims:
            if claim.firm and claim.id not in step.slots:
                assert Oracle(step.cluster, []).earliest(claim) is None


def test_an_arrival_delays_no_slot_that_ranks_higher(steps):
    for step, claim, slot in placed(steps):
        if step.event == "arrival" and claim.rank < step.claims[-1].rank:
            assert slot.start <= step.before[claim.id].start


def test_a_firm_slot_never_moves_later_while_its_hardware_is_on_time(steps):
    for step in steps:
        # A late slot that spans nodes makes all of them late.
        late = set(step.nodes)
        for _ in step.cluster.nodes:
            late.update(*(c.nodes for c in step.claims if c.firm and c.nodes & late))
        for claim in step.claims:
            if claim.firm and claim.start and not claim.nodes & late:
                assert step.slots[claim.id].start <= claim.start


def test_a_firm_slot_starts_before_its_promise_only_if_it_opted_in_and_is_not_pinned(steps):
    for _step, claim, slot in placed(steps):
        if claim.firm and (claim.pinned or not claim.start_sooner):
            assert slot.start >= claim.promised


def test_a_slipped_slot_yields_to_no_tentative_one(steps):
    for step, claim, slot in placed(steps):
        if is_slipped(slot):
            firm = [s for c, s in step.placed() if c.firm and c is not claim]
            oracle, due = Oracle(step.cluster, firm), replace(claim, not_before=slot.promised)
            assert oracle.earliest(due) >= slot.start
            at_any_hour = oracle.earliest(replace(due, flexibility=(True, True, True)))
            assert at_any_hour >= min(slot.start, slot.promised + step.cluster.late_within + 1)


def test_a_start_respects_flexibility_unless_it_is_pinned_or_slipped(steps):
    for _step, claim, slot in placed(steps):
        assert claim.pinned or is_slipped(slot) or allowed(slot.start, claim.flexibility)


def test_a_start_outside_its_hours_is_only_a_little_later_than_was_planned(steps):
    for step, claim, slot in placed(steps):
        if not allowed(slot.start, claim.flexibility):
            planned = max(step.cluster.now, claim.start) if claim.start else claim.promised
            assert slot.start <= planned + step.cluster.late_within


def test_planning_twice_changes_nothing(steps):
    for step in steps:
        assert plan(step.cluster, stored(step.claims, step.slots)) == step.slots


def test_a_slot_does_not_move_by_turning_firm(steps):
    for step in steps:
        claims = stored(step.claims, step.slots, lambda claim, slot: claim.id % 2)
        again = plan(step.cluster, claims)
        assert {n: s[:4] for n, s in again.items()} == {n: s[:4] for n, s in step.slots.items()}


def test_the_order_in_which_claims_are_given_does_not_matter(steps):
    for step in steps:
        assert plan(step.cluster, reversed(step.claims)) == step.slots


def test_adding_an_arrival_that_ranks_last_equals_planning_again(steps):
    for step in steps:
        if step.event == "arrival":
            *others, arrival = step.claims
            if all(other.firm or other.rank < arrival.rank for other in others):
                standing = Plan(step.cluster, others)
                standing.add(arrival)
                assert standing.slots == Plan(step.cluster, step.claims).slots


def test_the_reason_for_a_wait_is_true(steps):
    for step, claim, slot in placed(steps):
        assert reason_is_true(step, *stored([claim], step.slots), slot), (claim, slot)


def reason_is_true(step, claim, slot):
    cluster, ahead = step.cluster, step.ahead_of(claim)
    sooner = range(max(cluster.now, claim.not_before), slot.start, STEP)
    hours_allowed_sooner = any(allowed(start, claim.flexibility) for start in sooner)

    def could_start_sooner(cluster):
        earliest = Oracle(cluster, ahead).earliest(claim)
        return earliest is not None and earliest < slot.start

    def leaves_just_then(holder):
        ends = [(h.node, h.end) for h in cluster.holds if h.holder == holder]
        if (other := step.slots.get(holder)) and any(other is each for each in ahead):
            ends += [(node, other.end + cluster.gap) for node in other.shares]
        return any(node in slot.shares and end == slot.start for node, end in ends)

    match slot.reason:
        case Reason.NOW:
            return slot.start == cluster.now
        case Reason.LATE:
            return claim.firm and is_slipped(slot)
        case Reason.PINNED:
            return claim.pinned and slot.start == claim.promised
        case Reason.NOT_BEFORE:
            return slot.start == claim.not_before
        case Reason.HOURS:
            return bool(sooner) and not hours_allowed_sooner
        case Reason.KEPT:
            return claim.firm and not claim.start_sooner and could_start_sooner(cluster)
        case Reason.PORT_TROUBLE:
            healthy = replace(cluster, port_trouble=frozenset())
            if is_slipped(slot):  # only firm slots are then ahead of it
                firm = [s for c, s in step.placed() if c.firm and c.id != claim.id]
                due = replace(claim, not_before=slot.promised)
                return Oracle(healthy, firm).earliest(due) < slot.start
            return could_start_sooner(healthy) and not could_start_sooner(cluster)
        case Reason.MAINTENANCE:
            is_the_cause = could_start_sooner(replace(cluster, maintenance=[]))
            return is_the_cause and not could_start_sooner(cluster)
        case Reason.BUSY:
            busy = hours_allowed_sooner and not could_start_sooner(cluster)
            return busy and leaves_just_then(slot.behind)
        case Reason.BUSY_THEN_HOURS:
            busy = hours_allowed_sooner and not could_start_sooner(cluster)
            return busy and not allowed(slot.start - STEP, claim.flexibility)
