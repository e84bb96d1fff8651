"""How long allocations held their GPUs.

Budgets charge this time, and reports compare use with it. It has two parts: the placements, which
have the GPUs that were kept from the start, and the holdings of the GPUs that were given back.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from django.db.models import DurationField, ExpressionWrapper, IntegerField, Q, QuerySet, Sum, Value
from django.db.models.functions import Cast, Greatest, Least
from django.utils import timezone

from scheduler_app.models import Holding, Placement
from scheduler_app.models.allocations import held_since, held_until
from scheduler_app.rules.turns import LATELY, Held, Member, Use, held_lately

HOUR = timedelta(hours=1)
PLACEMENT_HELD_UNTIL = held_until("allocation__")


def placements_between(start: datetime, end: datetime) -> QuerySet[Placement]:
    """The placements that started, held GPUs or released them between these times."""
    recent = held_since(start, "allocation__")
    placements = Placement.objects.alias(leaves=PLACEMENT_HELD_UNTIL)
    return placements.filter(recent, allocation__starts_at__lt=end, leaves__gte=start)


def held_between(start: datetime, end: datetime) -> QuerySet[Placement]:
    """The placements that held GPUs between these times, annotated with `held`: time × GPUs."""
    end = min(end, timezone.now())
    inside = Least(PLACEMENT_HELD_UNTIL, Value(end)) - Greatest(
        "allocation__starts_at", Value(start)
    )
    placements = placements_between(start, end).filter(Q(leaves__gt=start))
    held = placements.annotate(
        held=ExpressionWrapper(inside * Cast("gpus", IntegerField()), DurationField())
    )
    return held if start < end else held.none()


def given_back_between(start: datetime, end: datetime) -> QuerySet[Holding]:
    """The GPUs that were held between these times, and were given back then or later."""
    return Holding.objects.filter(given_back_at__gte=start, allocation__starts_at__lt=end)


def held_by(column: str, start: datetime, end: datetime, among: Q) -> list[QuerySet[Any, Any]]:
    """A query of (`column`, time × GPUs) for each of the two parts. `add_up` joins them."""
    inside = Least("given_back_at", Value(end)) - Greatest("allocation__starts_at", Value(start))
    given_back = given_back_between(start, end).annotate(
        held=ExpressionWrapper(inside, DurationField())
    )
    parts: list[QuerySet[Any]] = [held_between(start, end)]
    parts.append(given_back if start < timezone.now() else given_back.none())
    return [
        part.filter(among).order_by().values_list(column).annotate(total=Sum("held"))
        for part in parts
    ]


def held_by_member(now: datetime) -> Held:
    """For fair turns. An allocation counts to its end, but a loan, which is no promise, to now."""
    since, until = now - timedelta(seconds=LATELY), now + timedelta(seconds=1)
    columns = [f"allocation__{name}" for name in ("project", "requester", "is_loan", "starts_at")]
    kept = placements_between(since, until).values_list(*columns, PLACEMENT_HELD_UNTIL, "gpus")
    given_back = given_back_between(since, until).values_list(*columns, "given_back_at", Value(1))
    uses = []
    for project, person, is_loan, start, end, gpus in kept.order_by().union(given_back, all=True):
        counted_to = min(end, now) if is_loan else end
        uses.append(Use(Member(project, person), gpus, start.timestamp(), counted_to.timestamp()))
    return held_lately(uses, now.timestamp())


def add_up(parts: Sequence[QuerySet[Any, Any]]) -> dict[Any, Any]:
    """Run queries of (key, amount) as one, and add the amounts of each key."""
    totals: dict[Any, Any] = {}
    for key, amount in parts[0].union(*parts[1:], all=True):
        totals[key] = totals[key] + amount if key in totals else amount
    return totals
