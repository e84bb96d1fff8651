"""Previews a change of people or projects that leaves work unattended.

As in the other previews, the change is really saved and then rolled back.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import transaction
from django.utils.translation import gettext as _

from core_app.errors import NeedsConfirmation
from core_app.models import Project
from core_app.queries.departures import leaderless_projects, rows_of_departed_requesters


class UnconfirmedDeparture(NeedsConfirmation):
    """`held` has the requests and allocations of those who leave."""

    template = "parts/departure.html"

    def __init__(self, held: list[Any], leaderless: list[Project], stale: bool) -> None:
        self.held, self.leaderless = held, leaderless
        names = [*(row.code for row in held), *(str(project.pk) for project in leaderless)]
        super().__init__(
            _("Something has changed since the preview. Check again what is left unattended.")
            if stale
            else _("Check what is left unattended, then confirm."),
            " ".join(sorted(names)),
            stale,
        )

    @property
    def consequences(self) -> dict[str, object]:
        return {"unattended": self.held, "leaderless_projects": self.leaderless}


@contextmanager
def confirming_departures(confirmed: str) -> Iterator[list[Any]]:
    """Undo the block and raise `UnconfirmedDeparture` if it leaves work or a project unattended.

    `confirmed` accepts the preview that has that fingerprint. After the block, the list has the
    requests and allocations of those who left.
    """
    held: list[Any] = []
    with transaction.atomic():
        before = {*_held_by_departed(), *leaderless_projects()}
        yield held
        held += [row for row in _held_by_departed() if row not in before]
        leaderless = [project for project in leaderless_projects() if project not in before]
        preview = UnconfirmedDeparture(held, leaderless, stale=bool(confirmed))
        if (held or leaderless) and confirmed != preview.fingerprint:
            raise preview


def _held_by_departed() -> list[Any]:
    return [row for rows in rows_of_departed_requesters() for row in rows]
