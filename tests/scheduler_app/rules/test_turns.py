"""The order that fair turns give. An entry is named by its project, its person and its number."""

from itertools import count
from random import Random

import pytest

from scheduler_app.rules.turns import (
    LATELY,
    Entry,
    Member,
    Use,
    held_lately,
    join,
    move_back,
    move_forward,
)

EQUALS = (2, -3)
NUMBERS = count(1)


def entry(who, size=10, **given):
    """`who` is a project's letter, and then perhaps a person's. Each is submitted last."""
    number = next(NUMBERS)
    return Entry(number, Member(who[0], who), EQUALS, number, size)._replace(**given)


def held(**amounts):
    return {Member(who[0], who): amount for who, amount in amounts.items()}


def joined(queue, arrivals, **amounts):
    """Each of `arrivals` is approved in its turn."""
    for each in arrivals.split() if isinstance(arrivals, str) else arrivals:
        queue = join(queue, [entry(each) if isinstance(each, str) else each], held(**amounts))
    return queue


def order(queue):
    return " ".join(each.member.person for each in queue)


def test_projects_alternate_and_a_tie_goes_to_the_earlier_submission():
    assert order(joined([], "A A A A B B C")) == "A B C A B A A"


def test_turns_are_weighted_by_hours_queued_and_held():
    large = [entry("A", 30), entry("A", 30)]
    assert order(joined(joined([], large), "B B B B")) == "A B B B A B"
    assert order(joined([], "A A B B B", A=15)) == "B B A B A"


def test_only_the_last_week_counts_so_a_year_away_earns_no_more():
    a, b, now = Member("A", 1), Member("B", 2), 100 * LATELY
    uses = [Use(a, 8, 0, now - LATELY - 1), Use(b, 2, 0, now + 5)]
    assert held_lately(uses, now) == {b: 2 * (LATELY + 5)}


def test_priority_and_flexibility_come_first_and_count_as_queued_ahead():
    queue = joined([], [entry("A", tier=(3, -3)), entry("A", tier=(1, 0))])
    assert order(joined(queue, "A B B")) == "A B A B A"


def test_a_teammate_alternates_with_a_flood_and_the_project_gains_nothing():
    queue = joined([], "Ax Ax Ax Ax B B B B B B Ay Ay")
    assert order(queue) == "Ax B Ay B Ax B Ay B Ax B Ax B"


def test_a_teammates_large_job_moves_the_rest_of_its_project_back():
    queue = joined(joined([], "Ax Ax Ax B B B B B"), [entry("Ay", 30)])
    assert order(queue) == "Ax B Ay B B B Ax B Ax"


def test_a_teammate_does_not_get_the_turn_of_a_firm_slot_as_well():
    queue = joined([entry("Ax", firm=True)], "Ax B B Ay")
    assert order([each for each in queue if not each.firm]) == "B Ay B Ax"


def test_a_large_firm_slot_at_the_front_does_not_let_a_flood_pass_a_lighter_entry():
    queue = joined([entry("P", 1000, firm=True)], "A", P=500)
    queue.sort(key=lambda each: not each.firm)  # it was placed when its project was light
    assert order(joined(queue, "D D D", P=500, D=5)) == "P A D D D"


def test_a_firm_slot_at_the_back_does_not_keep_an_arrival_behind_a_flood():
    queue = [*joined([], "A A A"), entry("B", 30, firm=True)]
    assert order(joined(queue, "C", A=50, C=5)) == "C A A A B"


def test_an_arrival_ranks_behind_a_firm_slot_only_if_that_one_is_lighter():
    queue = [entry("A", 1000, firm=True)]
    assert order(joined(queue, "B", B=5)) == "A B"
    assert order(joined(queue, "B", A=5)) == "B A"


def test_one_persons_requests_go_in_order_of_submission_whenever_they_are_approved():
    first, second, third = entry("A"), entry("A"), entry("A")
    assert joined([], [third, first, second]) == [first, second, third]


@pytest.mark.parametrize("seed", range(20))
def test_splitting_a_job_or_spreading_it_across_teammates_gains_nothing(seed):
    rng = Random(seed)
    rivals = [entry(rng.choice("BCD"), rng.randint(1, 40)) for _ in range(15)]
    amounts = {who: rng.randrange(60) for who in ("Ax", "B", "C")}
    queue = joined([], rivals, **amounts)
    whole = entry("Ax", 60)
    ahead = joined(queue, [whole], **amounts).index(whole)
    pieces = [entry(rng.choice(["Ax", "Ay", "Az"])) for _ in range(6)]
    split = joined(queue, pieces, **amounts)
    assert split[:ahead] == queue[:ahead]
    alone = joined(queue, ["Ax"] * 6, **amounts)
    assert [each in pieces for each in split] == [each not in rivals for each in alone]


def test_a_place_is_kept_when_the_weights_change():
    queue = joined([], "A B B B", A=100)
    assert order(queue) == "B B B A"
    assert [each for each in joined(queue, "C", B=500) if each in queue] == queue


def test_a_light_entry_behind_a_flood_does_not_keep_an_arrival_there():
    queue = joined([], "B B B B B A", A=100)
    assert order(joined(queue, "C", B=20)) == "B C B B B B A"


def test_no_arrival_passes_the_first_in_line_once_its_project_has_held_nothing_for_a_week():
    assert order(joined(joined([], "A", A=1000), "B C D E")) == "A B C D E"


def test_hours_given_up_move_a_project_forward_as_if_it_had_never_asked_for_them():
    large = entry("A", 1000)
    queue = joined(joined([], [large]), "A A B B B")
    assert order(queue) == "A B B B A A"
    queue.remove(large)
    assert order(move_forward(queue, "A", {})) == "A B A B B"


def test_cancelling_small_jobs_does_not_hand_their_turns_to_large_ones():
    small = [entry("A", 1) for _ in range(3)]
    queue = joined(joined([], small), "A A A B B B")
    rest = [each for each in queue if each not in small]
    assert order(move_forward(rest, "A", {})) == "A B A B A B"


def test_giving_up_hours_never_moves_a_project_back_and_an_extension_never_forward():
    queue = joined([], "A B A B")
    assert move_forward(queue, "A", held(A=100)) == move_back(queue, "A", held(B=100)) == queue
    assert order(move_back(queue, "A", held(A=5))) == "B A B A"


def test_an_interrupted_allocation_stays_ahead_of_all_that_was_submitted_later():
    earlier, rest = entry("B"), entry("Ax", resumes=True)
    queue = joined(joined([], [earlier]), "Ay C C")
    assert joined(queue, [rest], Ax=500)[:2] == [earlier, rest]


def test_many_arrivals_at_once_take_turns():
    arrivals = [entry(who) for who in ["Ax", "Ax", "Ax", "Ay", "B", "B", "B", "B"]]
    assert order(join([], arrivals, {})) == "Ax B Ay B Ax B Ax B"
