"""Helpers for the plain SQL of nodes' reports and the busiest pages.

The ORM takes several times longer to build one of these statements than the database takes to run
it. Everywhere else, use the ORM.
"""

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, Generic, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections, models

MAX_PARAMETERS = 32_766  # parameters in one statement: SQLite's default limit
ROWS_PER_UPDATE = 500  # an UPDATE's time grows with the square of the values that it sets
_DATETIME: Any = models.DateTimeField()

M = TypeVar("M", bound=models.Model)

# From what a cursor returns to a field's value. SQLite has none of these types.
CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "BooleanField": bool,
    "DateTimeField": lambda value: value if value.tzinfo else value.replace(tzinfo=UTC),
    "DurationField": lambda value: timedelta(microseconds=value) if type(value) is int else value,
    "JSONField": json.loads,
}


class Columns(Generic[M]):
    """Some columns of a model, for a SELECT. An instance's other fields are deferred."""

    def __init__(self, model: type[M], *names: str) -> None:
        fields = [field for field in _fields_of(model) if field.column in ("id", *names)]
        self.model, self.names = model, [field.column for field in fields]
        self.converters = [CONVERTERS.get(field.get_internal_type()) for field in fields]
        self.sql = ", ".join(f'{model._meta.db_table}."{name}"' for name in self.names)

    def __len__(self) -> int:
        return len(self.names)

    def load(self, row: Sequence[Any], start: int = 0) -> M:
        """Make an instance from the values that begin at `start` in the row."""
        values = [
            value if convert is None or value is None else convert(value)
            for convert, value in zip(self.converters, row[start:], strict=False)
        ]
        return self.model.from_db(DEFAULT_DB_ALIAS, self.names, values)


def execute(sql: str, parameters: Sequence[Any]) -> list[tuple[Any, ...]]:
    """Run one statement, and return its rows if it has any."""
    database = connections[DEFAULT_DB_ALIAS]
    with database.cursor() as cursor:
        cursor.execute(sql, _adapted(parameters, database))
        return list(cursor.fetchall()) if cursor.description else []


def insert_new(rows: Collection[models.Model]) -> None:
    """Insert rows of one model. A row that is already stored is left as it is."""
    if not rows:
        return
    model, database = type(next(iter(rows))), connections[DEFAULT_DB_ALIAS]
    fields = _fields_of(model)
    columns = ", ".join(f'"{field.column}"' for field in fields)
    with database.cursor() as cursor:
        for batch in _batches(rows, MAX_PARAMETERS // len(fields)):
            places = ", ".join([f"({placeholders(fields)})"] * len(batch))
            cursor.execute(
                f"INSERT INTO {model._meta.db_table} ({columns}) VALUES {places}"
                " ON CONFLICT DO NOTHING",
                [
                    field.get_db_prep_save(field.value_from_object(row), database)
                    for row in batch
                    for field in fields
                ],
            )


def update(
    rows: Collection[models.Model],
    columns: Sequence[str],
    condition: str = "TRUE",
    parameters: Sequence[Any] = (),
    durable: bool = True,
) -> int:
    """Write these columns of those rows that meet an SQL condition. Returns how many did."""
    if not rows or not columns:
        return 0
    meta, database = next(iter(rows))._meta, connections[DEFAULT_DB_ALIAS]
    key, updated = meta.pk.column, 0
    fit = MAX_PARAMETERS // (2 * len(columns) + 1 + len(parameters))
    with database.cursor() as cursor:
        for batch in _batches(rows, min(fit, ROWS_PER_UPDATE)):
            keys, changes, changed_to = [row.pk for row in batch], [], []
            for column in columns:
                field: Any = meta.get_field(column)
                values = [field.value_from_object(row) for row in batch]
                if values.count(values[0]) == len(values):
                    changes.append(f'"{column}" = %s')
                    changed_to.append(field.get_db_prep_save(values[0], database))
                    continue
                # ELSE tells PostgreSQL the type of the values.
                cases = "WHEN %s THEN %s " * len(batch)
                changes.append(f'"{column}" = CASE "{key}" {cases} ELSE "{column}" END')
                for pk, value in zip(keys, values, strict=True):
                    changed_to += [pk, field.get_db_prep_save(value, database)]
            cursor.execute(
                f"{'' if durable else not_durable()}UPDATE {meta.db_table} SET {', '.join(changes)}"
                f' WHERE "{key}" IN ({placeholders(keys)}) AND ({condition})',
                [*changed_to, *keys, *_adapted(parameters, database)],
            )
            updated += cursor.rowcount
    return updated


def not_durable() -> str:
    """SQL to put before a write that may be lost if the database crashes in the next second.

    PostgreSQL then does not wait for the disk. Inside a transaction it changes nothing.
    """
    database = connections[DEFAULT_DB_ALIAS]
    applies = database.vendor == "postgresql" and database.get_autocommit()
    return "SET LOCAL synchronous_commit TO off; " if applies else ""


def placeholders(values: Collection[object]) -> str:
    return ", ".join(["%s"] * len(values))


def sql_datetime(moment: datetime) -> Any:
    """Convert a time as the ORM does. SQLite compares times as text, in UTC."""
    return _DATETIME.get_db_prep_value(moment, connections[DEFAULT_DB_ALIAS])


def _adapted(parameters: Sequence[Any], database: Any) -> list[Any]:
    if database.vendor != "sqlite":
        return list(parameters)
    return [sql_datetime(each) if isinstance(each, datetime) else each for each in parameters]


def _fields_of(model: type[models.Model]) -> list[Any]:
    """The fields that have a column in the model's table."""
    fields: Sequence[Any] = model._meta.get_fields()
    return [field for field in fields if field.concrete and not field.many_to_many]


def _batches(rows: Collection[models.Model], size: int) -> Iterator[list[models.Model]]:
    every = list(rows)
    return (every[first : first + size] for first in range(0, len(every), size))
