"""The requests, allocations and projects of people who were deactivated or left a project.

The portal stops none of them automatically: a PI or a sysadmin decides.
"""

from collections.abc import Callable
from datetime import date
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet

from core_app.models import Person, Project
from core_app.models.people import may_be_member, team_rows

# Other apps register functions here. Each returns live rows with `requester`, `project` and `code`.
LIVE_ROW_SOURCES: list[Callable[[], QuerySet[Any]]] = []


def requester_has_left(today: date | None = None) -> Q:
    theirs = Q(person=OuterRef("requester"), project=OuterRef("project"))
    return ~(may_be_member("requester__") & Q(Exists(team_rows(["person"], theirs, today))))


def whose_requester_left(rows: QuerySet[Any]) -> QuerySet[Any]:
    return rows.filter(requester_has_left())


def rows_of_departed_requesters() -> list[QuerySet[Any]]:
    return [
        whose_requester_left(rows()).select_related("requester", "project")
        for rows in LIVE_ROW_SOURCES
    ]


def live_rows_of(person: Person, project: Project | None = None) -> list[Any]:
    where = Q(project=project) if project else Q()
    theirs = (rows().filter(where, requester=person) for rows in LIVE_ROW_SOURCES)
    return [row for rows in theirs for row in rows.select_related("requester", "project")]


def leaderless_projects() -> QuerySet[Project]:
    people = Person.objects.filter(may_be_member()).values("pk")
    return Project.objects.exclude(
        pk__in=team_rows(["project"], Q(person__in=people), is_deputy=True)
    )


def codes_of(rows: list[Any]) -> str:
    return " ".join(row.code for row in rows)
