"""Checks a password with django-auth-ldap, which finds the entry and binds as it."""

from typing import Any

import ldap
from django.conf import settings
from django.dispatch import receiver
from django_auth_ldap.backend import LDAPBackend, ldap_error
from django_auth_ldap.config import LDAPSearch

from core_app.models import Person

from . import server
from .listing import Account, people_filter, read_account, schema, wanted_attributes

# How servers refuse an account that is locked, or has no password.
REFUSALS = (ldap.UNWILLING_TO_PERFORM, ldap.CONSTRAINT_VIOLATION, ldap.INAPPROPRIATE_AUTH)


def account_with_password(username: str, password: str) -> Account | None:
    """None if the name or the password is wrong. Raises `DirectoryError` if it cannot tell."""
    account: Account | None = _Backend().authenticate(None, username=username, password=password)
    return account


class _Backend(LDAPBackend):
    """It only checks the password. The library escapes the name, and refuses an empty password."""

    settings_prefix = "PORTAL_LDAP_"  # no setting has it, so the values below always apply

    @property
    def default_settings(self) -> dict[str, Any]:
        query = f"(&{people_filter().replace('%', '%%')}({schema().login}=%(user)s))"
        search = LDAPSearch(settings.LDAP["BASE"], ldap.SCOPE_SUBTREE, query, wanted_attributes())
        return {
            "SERVER_URI": settings.LDAP["URL"],
            "START_TLS": settings.LDAP["TLS"] == "starttls",
            "CONNECTION_OPTIONS": server.connection_options(server.TIMEOUT_SECONDS),
            "BIND_DN": settings.LDAP["BIND_DN"],
            "BIND_PASSWORD": settings.LDAP["BIND_PASSWORD"],
            "USER_SEARCH": search,
            "ALWAYS_UPDATE_USER": False,
        }

    def authenticate(self, request: None, username: str, password: str) -> Any:
        self._typed = username.strip().casefold()
        return super().authenticate(request, username=username, password=password)

    def authenticate_ldap_user(self, ldap_user: Any, password: str) -> Account | None:
        if ldap_user.dn is None:  # reading it runs the search
            return None
        # The library decodes whatever is valid UTF-8, which a binary id can be.
        attributes = {
            name.lower(): [each.encode() if isinstance(each, str) else each for each in values]
            for name, values in ldap_user.attrs.items()
        }
        account = read_account(ldap_user.dn, attributes)
        # Servers also match other spellings of a name, and each would get its own rate limit.
        if account.username.casefold() != self._typed or account.is_disabled or not account.id:
            return None
        return account if ldap_user.authenticate(password) else None

    def get_or_build_user(self, username: str, ldap_user: Any) -> tuple[Person, bool]:
        """Nobody: the library would find a person by name, or create one."""
        return Person(), False


@receiver(ldap_error, sender=_Backend)
def _raise_failure(context: str, exception: Exception, **_: object) -> None:
    """The library would treat a directory that is down as a wrong password."""
    if not (context == "authenticate" and isinstance(exception, REFUSALS)):
        raise server.no_answer(exception) from None
