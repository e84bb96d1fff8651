"""`Allocation.unix_names` for many allocations at once."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from django.db.models import OuterRef, Q, Subquery

from core_app.models import Person
from core_app.models.people import may_be_member, team_rows


def members_of(projects: Collection[int]) -> defaultdict[int, dict[int, str]]:
    """For each project, its members' ids and Unix accounts, in one query."""
    account = Person.objects.filter(may_be_member(), pk=OuterRef("person")).values("unix_name")
    columns: list[Any] = ["project", "person", Subquery(account.order_by())]
    teams: defaultdict[int, dict[int, str]] = defaultdict(dict)
    for project, person, unix_name in team_rows(columns, Q(project__in=projects)):
        if unix_name is not None:
            teams[project][person] = unix_name
    return teams


def team_accounts(
    requester: str, ordered_accounts: Iterable[str], is_loan: bool, members: Mapping[int, str]
) -> set[str]:
    return {requester, *ordered_accounts, *(() if is_loan else members.values())} - {""}
