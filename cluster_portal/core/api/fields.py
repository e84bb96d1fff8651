"""How times, amounts and references are written in the API."""

from datetime import UTC, date, datetime, timedelta
from typing import Any

from django.utils import timezone
from django.utils.dateparse import parse_datetime
from django.utils.translation import gettext as _
from rest_framework import serializers

LARGEST = 2**31 - 1  # that every database's integer column holds
YEARS = range(2000, 2200)


def read_moment(text: object) -> datetime:
    """An ISO 8601 time, in UTC. Without an offset it is in the portal's zone."""
    try:
        moment = parse_datetime(text) if isinstance(text, str) else None
    except ValueError:
        moment = None
    if moment is None:
        raise serializers.ValidationError(_("Write a time such as 2027-03-01T14:00-03:00."))
    check_year(moment)
    if moment.tzinfo is None:
        zone = timezone.get_default_timezone()
        first, second = (moment.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
        if first != second:
            message = (
                _("%(time)s happens twice in %(zone)s, as the clocks go back. Add its offset.")
                if first < second
                else _("%(time)s does not exist in %(zone)s, as the clocks go forward.")
            )
            values = {"time": f"{moment:%Y-%m-%d %H:%M}", "zone": zone}
            raise serializers.ValidationError(message % values)
        return first
    return moment.astimezone(UTC)


class Moment(serializers.DateTimeField):
    def to_internal_value(self, value: Any) -> datetime:
        return read_moment(value)


class Hours(serializers.DecimalField):
    """Hours that someone asks for or grants."""

    def __init__(self, **options: Any) -> None:
        super().__init__(max_digits=6, decimal_places=2, **options)


class SpanInHours(serializers.FloatField):
    def to_representation(self, value: timedelta) -> float:  # type: ignore[override]
        return round(value.total_seconds() / 3600, 4)


class Id(serializers.IntegerField):
    def __init__(self, **options: Any) -> None:
        super().__init__(min_value=1, max_value=2**63 - 1, **options)


class Username(serializers.SlugRelatedField):
    def __init__(self, **options: Any) -> None:
        super().__init__(slug_field="username", **options)


def check_year(moment: date) -> None:
    if moment.year not in YEARS:
        message = _("The year must be from %(first)s to %(last)s.")
        raise serializers.ValidationError(message % {"first": YEARS[0], "last": YEARS[-1]})
