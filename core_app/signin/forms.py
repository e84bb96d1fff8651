"""The forms for logging in and for setting or resetting a password, with their rate limits."""

import logging
from typing import Any

from django import forms
from django.contrib.admin.forms import AdminAuthenticationForm
from django.contrib.auth.forms import AuthenticationForm, PasswordChangeForm, SetPasswordForm
from django.core.exceptions import ValidationError
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from core_app.directory import login as directory
from core_app.directory.listing import DirectoryError
from core_app.forms.text import TextLimitMixin
from core_app.models import Person

from . import browsers, limits
from .limits import Limit

logger = logging.getLogger(__name__)

MAX_EMAIL_LENGTH = 254


def login_limits(request: HttpRequest, username: str) -> list[Limit]:
    """The limits use the typed name, so they do not reveal whether an account exists."""
    if browsers.is_known(request, username):
        return [Limit(10, ("login from a known browser", username))]
    account, address = username.casefold(), limits.client_address(request)
    return [
        Limit(5, ("login to an account from an address", account, address)),
        Limit(20, ("login to an account", account)),
        Limit(50, ("login from an address", address)),
    ]


def reset_limits(request: HttpRequest, email: str) -> list[Limit]:
    # A link lasts longer than the window. So if someone else uses up a mailbox's limit, its owner
    # has still received links that work.
    return [
        Limit(3, ("reset for a mailbox", email.upper())),  # the lookup ignores case too
        Limit(10, ("reset from an address", limits.client_address(request))),
    ]


class LoginForm(TextLimitMixin, AuthenticationForm):
    """Raises `TooManyAttempts` before it looks at the password."""

    request: HttpRequest

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        name: Any = self.fields["username"]
        name.label = _("Username or email address")
        name.max_length = name.widget.attrs["maxlength"] = MAX_EMAIL_LENGTH

    def clean_username(self) -> str:
        """Return the account's username, so that its address and username share the limits."""
        typed: str = self.cleaned_data["username"]
        person = Person.objects.logging_in_as(typed)
        return person.username if person else typed

    def get_invalid_login_error(self) -> ValidationError:
        # Django's message says that both fields are case-sensitive, but the name is not.
        message = _("The name or the password is wrong, or that account may not log in here.")
        return ValidationError(message, code="invalid_login")

    def clean(self) -> dict[str, Any]:
        if self.errors:
            return self.cleaned_data
        attempts = limits.count_attempt(login_limits(self.request, self.cleaned_data["username"]))
        try:
            if name := directory.name_in_directory(self.cleaned_data["username"]):
                self._ask_directory(name)
            else:
                super().clean()
        except DirectoryError as error:
            logger.warning("A login failed. %s", error)
            message = _("The directory does not answer, so your password could not be checked.")
            self.add_error(None, message)
        limits.discard_attempts(attempts)  # only wrong passwords count
        return self.cleaned_data

    def _ask_directory(self, name: str) -> None:
        # No login page has a `form_key`. With one, this would run under the plan's lock.
        password = "" if "form_key" in self.data else self.cleaned_data["password"]
        person = directory.person_with_password(name, password)
        if person is None or not person.is_active:
            raise self.get_invalid_login_error()
        self.confirm_login_allowed(person)
        self.user_cache = person


class StaffLoginForm(LoginForm, AdminAuthenticationForm):
    pass


class ChoosePasswordForm(TextLimitMixin, SetPasswordForm):
    pass


class ChangePasswordForm(TextLimitMixin, PasswordChangeForm):
    pass


class ResetForm(forms.Form):
    email = forms.EmailField(
        label=_("Email address"), widget=forms.EmailInput({"autocomplete": "email"})
    )
