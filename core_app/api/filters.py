"""Filters for the API's lists."""

from datetime import datetime
from typing import Any

import django_filters
from django import forms
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema_field

from core_app.queries.search import related_model, search_filter
from core_app.utils.datetimes import parse_iso_datetime


@extend_schema_field(int)
class IdFilter(django_filters.Filter):
    """Unlike `ModelChoiceFilter`, it does not reveal which ids exist."""

    field_class = forms.IntegerField

    def __init__(self, field_name: str | None = None, **options: Any) -> None:
        super().__init__(field_name, min_value=1, max_value=2**63 - 1, **options)


@extend_schema_field(bool)
class TrueOrFalseFilter(django_filters.Filter):
    """Unlike `BooleanFilter`, it refuses a value such as `no`, and does not list every row."""

    field_class = forms.TypedChoiceField

    def __init__(self, *args: Any, **options: Any) -> None:
        choices = [(word, word) for word in ("true", "false", "True", "False")]
        super().__init__(
            *args, choices=choices, coerce=lambda word: word.lower() == "true", **options
        )


class IsoDateTimeFormField(forms.Field):
    def to_python(self, value: Any) -> datetime | None:
        return parse_iso_datetime(value) if value else None


class IsoDateTimeFilter(django_filters.DateTimeFilter):
    field_class = IsoDateTimeFormField


def multiple_choice_filter(choices: Any, field_name: str | None = None) -> django_filters.Filter:
    return django_filters.MultipleChoiceFilter(field_name, choices=choices, distinct=False)


class NameFilter(django_filters.CharFilter):
    """Match the exact name. If no row has it, match it ignoring letter case and accents."""

    def filter(self, rows: QuerySet, value: str) -> QuerySet:
        if not value:
            return rows
        relation, _, name = self.field_name.rpartition("__")
        named = related_model(rows.model, relation)._default_manager.order_by()
        matches = list(named.filter(**{f"{name}__folded": value}).values_list(name, flat=True))
        found = rows.filter(**{f"{self.field_name}__in": [value] if value in matches else matches})
        return found.distinct() if len(matches) > 1 else found  # a row may match twice


class WordSearchFilter(django_filters.CharFilter):
    """Every word must be in one of the columns."""

    def __init__(self, *columns: str) -> None:
        super().__init__(max_length=200, help_text="Words that must all appear.")
        self.columns = columns

    def filter(self, rows: QuerySet, value: str) -> QuerySet:
        return rows.filter(search_filter(rows.model, self.columns, (value or "").split()))
