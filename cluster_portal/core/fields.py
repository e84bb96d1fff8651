"""Form fields for times, and the base of every form in the portal."""

import re
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.utils import timezone
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from .moments import read_moment

TYPED = "%Y-%m-%dT%H:%M"
UNITS = {"d": 86400, "h": 3600, "min": 60, "s": 1}


class MomentField(forms.Field):
    """A local date and time, to the minute."""

    widget = forms.DateTimeInput({"type": "datetime-local"}, format=TYPED)
    stored: datetime | None = None

    def get_bound_field(self, form: forms.BaseForm, field_name: str) -> forms.BoundField:
        self.stored = form.initial.get(field_name)
        return super().get_bound_field(form, field_name)

    def prepare_value(self, value: Any) -> Any:
        return timezone.localtime(value).strftime(TYPED) if isinstance(value, datetime) else value

    def to_python(self, value: Any) -> datetime | None:
        if not value:
            return None
        if value == self.prepare_value(self.stored):
            return self.stored  # with its seconds, and its side of a clock change
        return read_moment(value)


class SpanField(forms.Field):
    """A length of time, written as people say it: “5 min”, “2 h 30 min”, “7 d”."""

    def prepare_value(self, value: Any) -> Any:
        if not isinstance(value, timedelta):
            return value
        left, parts = int(value.total_seconds()), []
        for unit, size in UNITS.items():
            if left >= size and (unit != "d" or left > 3 * size):
                parts.append(f"{left // size} {unit}")
                left %= size
        return " ".join(parts) or "0 s"

    def to_python(self, value: Any) -> timedelta | None:
        if not value or isinstance(value, timedelta):
            return value or None
        part = r"\s*(\d{1,6})\s*(d|h|min|s)\s*"
        if not re.fullmatch(f"({part})+", value.lower()):
            raise ValidationError(
                gettext("Write it with its unit, as in 30 s, 5 min, 24 h or 7 d.")
            )
        total = sum(int(number) * UNITS[unit] for number, unit in re.findall(part, value.lower()))
        if total > 366 * UNITS["d"]:
            raise ValidationError(gettext("That is more than a year."))
        return timedelta(seconds=total)


class HoursField(forms.DecimalField):
    def __init__(self, **options: Any) -> None:
        options.update(max_digits=6, decimal_places=2)
        super().__init__(**options)

    def prepare_value(self, value: Any) -> Any:
        return f"{value.normalize():f}" if isinstance(value, Decimal) else value


def reason_field(required: bool = True) -> forms.CharField:
    return forms.CharField(
        label=_("Reason"),
        required=required,
        widget=forms.Textarea({"rows": 3}),
        help_text=_("It is kept in the decision log, and the team can read it."),
    )


class PortalForm(forms.Form):
    """It only reads what was typed. The rules are in the acts, whose errors it then shows."""

    preview: Exception | None = None  # of who would be affected, to be confirmed

    def show(self, error: ValidationError) -> None:
        for name, errors in error.update_error_dict({}).items():
            self.add_error(name if name in self.fields else None, ValidationError(errors))


class ReasonForm(PortalForm):
    reason = reason_field()


class OptionalReasonForm(PortalForm):
    reason = reason_field(required=False)
