"""The base class of the importers. A preview runs the real import and rolls it back."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Generic, NamedTuple, TypeVar

from django.core.exceptions import ValidationError
from django.db import models, transaction
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from core_app.engine.lock import plan_lock
from core_app.errors import Refused
from core_app.models import Act, Decision, Person, Policy
from core_app.preconditions import require
from core_app.spreadsheets.dates import DateOrder
from core_app.spreadsheets.sheets import TableError
from core_app.spreadsheets.tables import Limits, Row, Table
from scheduler_app.engine.displacement import Effect, fingerprint

from . import translations

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise

Entry = TypeVar("Entry")

MAX_FILE_BYTES, MAX_UNCOMPRESSED_BYTES = 5 * 10**6, 50 * 10**6
BATCH_SIZE = 2000  # rows per INSERT; inserting one by one would hold the plan's lock too long


class Column(NamedTuple):
    example: str
    meaning: "StrOrPromise"


class Status(models.TextChoices):
    NEW = "new", _("New")
    CHANGED = "changed", _("Changed")
    LEFT_OUT = "left_out", _("Left out")
    UNCHANGED = "unchanged", _("Unchanged")


class Change(NamedTuple):
    """A changed value. It is kept in English, for the decision log and the fingerprint."""

    column: str
    before: str
    after: str

    def __str__(self) -> str:
        return f"{self.column}: {f'{self.before} → ' if self.before else ''}{self.after}"

    def translated(self) -> "Change":
        before, after = (
            translations.value(self.column, text) for text in (self.before, self.after)
        )
        return Change(translations.heading(self.column), before, after)


@dataclass
class Outcome:
    """What the import does to one node, person, project, membership or allocation."""

    line: int
    what: "StrOrPromise"
    name: str
    status: Status
    changes: list[Change] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def translated_changes(self) -> list[Change]:
        return [change.translated() for change in self.changes]


class Import:
    """Writes rows that come from outside the portal, and lists what it does to each."""

    act: ClassVar[Act] = Act.IMPORTED  # in the decision log

    def __init__(self) -> None:
        self.faults: list[TableError] = []
        self.outcomes: list[Outcome] = []
        self.effects: list[Effect] = []  # the firm slots that it delays
        self.saved = False
        self._logged: list[tuple[models.Model, Sequence[Change]]] = []

    def apply(self, policy: Policy, now: datetime) -> None:
        """Write the rows, and list the `outcomes`. A file's rows are each inside `checking`."""
        raise NotImplementedError

    def run(
        self, actor: Person | None, *, save: bool, previewed: str | None = None, reason: str = ""
    ) -> None:
        """Run the import. It is rolled back if a row has an error, or it differs from `previewed`.

        `actor` is None when the import is run from the command line.
        """
        require(actor is None or actor.is_sysadmin)
        self.actor, self.reason = actor, reason.strip()
        with plan_lock() as (policy, now):
            self.apply(policy, now)
            self.faults.sort(key=lambda fault: fault.line or 0)
            self.outcomes.sort(key=lambda outcome: outcome.line)
            agreed = previewed in (None, self.fingerprint) and not self.lacks_reason
            self.saved = save and agreed and not self.faults
            if self.saved:
                self._write_log()
            transaction.set_rollback(not self.saved)

    @property
    def lacks_reason(self) -> bool:
        return bool(self.effects) and not self.reason

    @property
    def fingerprint(self) -> str:
        facts = [(each.line, each.name, each.status.value, each.changes) for each in self.outcomes]
        return hashlib.sha256(repr((facts, fingerprint(self.effects))).encode()).hexdigest()

    @property
    def counts(self) -> dict[Status, int]:
        found = Counter(outcome.status for outcome in self.outcomes)
        return {status: found[status] for status in Status if found[status]}

    @property
    def changes_something(self) -> bool:
        return bool(self.counts.keys() & {Status.NEW, Status.CHANGED})

    @property
    def summary(self) -> str:
        return " ".join(f"{status.label}: {count}." for status, count in self.counts.items())

    def log(self, subject: models.Model, changes: Sequence[Change]) -> None:
        """Keep an entry for the decision log. It is written at the end, when subjects have ids."""
        self._logged.append((subject, changes))

    def _write_log(self) -> None:
        rows = (
            Decision.of(self.actor, self.act, row, self.reason, ", ".join(map(str, changes)))
            for row, changes in self._logged
        )
        Decision.objects.bulk_create(rows, BATCH_SIZE)


class Importer(Import, Generic[Entry]):
    """Imports one file. A subclass parses each row into an `Entry`, and then saves the entries."""

    slug: ClassVar[str]
    title: ClassVar["StrOrPromise"]
    explanation: ClassVar["StrOrPromise"]
    next_step: ClassVar["StrOrPromise"]  # shown if the import added something
    model: ClassVar[type[models.Model]]
    columns: ClassVar[Mapping[str, Column]]
    required: ClassVar[Sequence[str]]
    aliases: ClassVar[Mapping[str, str]]
    most_rows: ClassVar[int]
    has_dates: ClassVar[bool] = True

    def __init__(self, file: Path | bytes, date_order: DateOrder | None = None) -> None:
        """Raises `TableError` if the file as a whole cannot be read."""
        super().__init__()
        self.entries: list[Entry] = []
        self.unread: list[Row] = []  # the rows that could not be parsed
        self.table = Table(
            file,
            self.required,
            list(self.columns),
            aliases=self.aliases,
            date_order=date_order,
            limits=self.limits(),
            term=translations.heading,
        )
        for row in self.table.rows(self.faults.append):
            self.unread.append(row)
            with self.checking(row):
                self.entries.append(self.read(row))
                self.unread.pop()
        if not (self.entries or self.faults):
            raise TableError(gettext("the file has a header, but no rows"))
        for line, label in self.table.totals.items():
            note = gettext("It only adds up other rows.")
            self.outcomes.append(
                Outcome(line, _("row of totals"), label, Status.LEFT_OUT, [], [note])
            )

    @classmethod
    def limits(cls) -> Limits:
        return Limits(MAX_FILE_BYTES, MAX_UNCOMPRESSED_BYTES, cls.most_rows)

    def read(self, row: Row) -> Entry:
        """Parse one row. Do not query the database: the lock is not held yet."""
        raise NotImplementedError

    def as_read(self, entry: Entry) -> Sequence[object]:
        """The entry as a row, with a value for each column."""
        raise NotImplementedError

    @contextmanager
    def checking(self, row: Row) -> Iterator[None]:
        """Record a row's error and continue, so that all the errors are listed together."""
        try:
            yield
        except TableError as fault:
            self.faults.append(fault)
        except Refused as refusal:
            self.faults.append(TableError(str(refusal), row.line))
        except ValidationError as error:
            for name, errors in error.update_error_dict({}).items():
                cause = " ".join(ValidationError(errors).messages)
                if row.cells.get(name):
                    cause = f"{row.quote(name)}: {cause}"
                self.faults.append(TableError(cause, row.line))


def assign_fields(
    subject: models.Model, values: Mapping[str, object], **columns: str
) -> list[Change]:
    """Set the fields, and return the changes. `columns` maps a field to its column's name."""
    changes = []
    for name, value in values.items():
        before = display_value(getattr(subject, name)) if subject.pk else ""
        setattr(subject, name, value)
        if before != display_value(value):
            changes.append(Change(columns.get(name, name), before, display_value(value)))
    return changes


def status_of(subject: models.Model, changes: Sequence[Change]) -> Status:
    """Call this before saving the subject."""
    return Status.NEW if subject.pk is None else Status.CHANGED if changes else Status.UNCHANGED


def display_value(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else str(value)
