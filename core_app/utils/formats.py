"""Formats times and amounts for display. Times are local, and show their zone."""

from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import cache, lru_cache
from math import floor
from typing import Any

from django.db.models import Model
from django.utils import timezone
from django.utils.dateformat import format as format_date
from django.utils.formats import get_format, number_format
from django.utils.translation import get_language


def format_datetime(moment: datetime | None) -> str:
    """Such as “Fri 25 Dec 2026, 14:05 (UTC-03)”."""
    if moment is None:
        return "—"
    return f"{_day_and_time(moment, 'D j M Y')} {_zone(moment)}"


def format_timestamp(moment: datetime | None) -> str:
    """A time in digits only, for the decision log, which is read in either language."""
    return f"{timezone.localtime(moment):%Y-%m-%d %H:%M} {_zone(moment)}" if moment else "—"


def _zone(moment: datetime) -> str:
    return f"(UTC{timezone.localtime(moment).strftime('%z').removesuffix('00')})"


def format_short_datetime(moment: datetime | None) -> str:
    """A short time with no year or zone, for tables. Their page names the zone once."""
    return _day_and_time(moment, "D j M") if moment else "—"


def _day_and_time(moment: datetime, style: str) -> str:
    local = timezone.localtime(moment)
    return f"{_day(local.date(), style, get_language())}, {local.hour:02}:{local.minute:02}"


@lru_cache(maxsize=4096)  # formatting is slow, and a list repeats the same few days
def _day(day: date, style: str, _language: str) -> str:
    return format_day(day, style)


def format_day(day: date, style: str) -> str:
    """As Django's `date` filter, but the month (M) has no capital in Spanish."""
    return format_date(day, style.replace("M", get_format("SHORT_MONTH_FORMAT")))


def choice_label(row: Model, name: str) -> str:
    """A faster `get_FOO_display`. Django's translates every choice on each call."""
    value = getattr(row, name)
    return str(_choices(row._meta.get_field(name)).get(value, value))


@cache
def _choices(field: Any) -> dict[str, object]:
    return dict(field.flatchoices)


def format_duration(span: timedelta | None) -> str:
    """Such as “50 h 30 min”. The units read the same in both languages."""
    if span is None:
        return "—"
    seconds = max(0, round(span.total_seconds()))
    if seconds < 60:
        return f"{seconds} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return " ".join(f"{n} {unit}" for n, unit in [(hours, "h"), (minutes, "min")] if n)


def from_hours(hours: Decimal | float) -> timedelta:
    return timedelta(seconds=round(hours * 3600))


def format_hours(amount: Decimal | None) -> str:
    return format_duration(from_hours(amount) if amount else None)


def one_line(text: str) -> str:
    return " ".join(text.split())


def format_percent(value: float | None) -> str:
    """Rounded down, so that 9.96 is not shown as 10 when it is under a threshold of 10."""
    return "—" if value is None else f"{number_format(floor(round(value * 10, 6)) / 10, 1)} %"


def printable(text: str, replacement: str = "?") -> str:
    """Replace the control characters, which a terminal would obey."""
    return "".join(each if each.isprintable() else replacement for each in text)
