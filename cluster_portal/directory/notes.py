"""What a sync tells the sysadmins. Notes are stored as codes, and read in either language."""

import hashlib
from collections.abc import Iterable
from typing import Any, NamedTuple

from django.utils.translation import gettext_lazy as _

from core_app.models import Person

MESSAGES = {
    # Changes that wait for a confirmation.
    "deactivate": _("Deactivate %(who)s, who is no longer in the directory or is disabled there."),
    "leave": _("Remove %(who)s from the project %(value)s."),
    "unix_name": _("Change the Unix account of %(who)s from “%(other)s” to “%(value)s”."),
    # What is left out.
    "unreadable": _("%(who)s has no single, readable id and login name, so it is left out."),
    "invalid": _("%(who)s: “%(value)s” is not valid as a person's %(field)s."),
    "system": _("%(who)s: “%(value)s” is a system account, so it cannot be a person's."),
    "taken": _("%(who)s: the %(field)s “%(value)s” is also that of %(other)s."),
    "staff": _("%(who)s is back in the directory. Only a sysadmin can reactivate staff."),
    "no_group": _(
        "%(who)s: the directory has no single group “%(value)s”, so its members stay as they are."
    ),
}


class Note(NamedTuple):
    code: str
    who: str
    value: str = ""
    other: str = ""
    field: str = ""  # of Person
    id: str = ""  # the entry's, since a name can pass to someone else

    def __str__(self) -> str:
        column: Any = self.field and Person._meta.get_field(self.field)
        label = column and column.verbose_name
        return str(MESSAGES[self.code] % (self._asdict() | {"field": label}))


def stored_notes(rows: Iterable[list[str]]) -> list[Note]:
    return [Note(*row) for row in rows]


def fingerprint(notes: Iterable[Note]) -> str:
    return hashlib.sha256(repr(sorted(map(tuple, notes))).encode()).hexdigest()[:16]
