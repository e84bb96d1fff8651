"""The base class of every form in the portal, and the two forms that only ask for a reason."""

from django import forms
from django.core.exceptions import ValidationError

from core_app.errors import NeedsConfirmation

from .fields import reason_field
from .stale import StaleCheckMixin
from .text import TextLimitMixin


class PortalForm(StaleCheckMixin, TextLimitMixin, forms.Form):
    """A form only parses its input. The service validates it, and `show` adds those errors."""

    preview: NeedsConfirmation | None = None  # who would be affected, which the user must confirm
    saves = True  # submitting it changes something, so it gets a `form_key`

    def show(self, error: ValidationError) -> None:
        for name, errors in error.update_error_dict({}).items():
            self.add_error(name if name in self.fields else None, ValidationError(errors))


class ReasonForm(PortalForm):
    reason = reason_field()


class OptionalReasonForm(PortalForm):
    reason = reason_field(required=False)
