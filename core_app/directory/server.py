"""Reads the directory. Every call has a timeout. Never call it in a transaction."""

import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import ldap
from django.conf import settings
from ldap.controls import SimplePagedResultsControl
from ldap.dn import dn2str, is_dn, str2dn
from ldap.filter import escape_filter_chars

from core_app.utils.formats import one_line
from core_app.utils.redaction import REDACTED

from .listing import (
    NO_ANSWER,
    NOBODY_LISTED,
    Account,
    Attributes,
    DirectoryError,
    Listing,
    people_filter,
    read_account,
    schema,
    texts,
    wanted_attributes,
)

TIMEOUT_SECONDS = 5.0  # for each answer that a person waits for
SYNC_TIMEOUT_SECONDS = 30.0  # for each page of a sync
MAX_SYNC_SECONDS = 600.0
PAGE_SIZE = 200  # under the default size limits: 500 in OpenLDAP, 1,000 in Active Directory

GROUP_CLASSES = ["groupOfNames", "groupOfUniqueNames", "groupOfMembers", "posixGroup", "group"]
IS_GROUP = f"(|{''.join(f'(objectClass={each})' for each in GROUP_CLASSES)})"
MEMBER_ATTRIBUTES = ["member", "uniqueMember", "memberUid"]

Entry = tuple[str, Attributes]


def connection_options(timeout: float) -> dict[int, Any]:
    """The order matters: the last option makes the TLS options take effect."""
    options: dict[int, Any] = {
        ldap.OPT_NETWORK_TIMEOUT: timeout,
        ldap.OPT_TIMEOUT: timeout,
        ldap.OPT_REFERRALS: 0,  # they lead to servers that nobody chose, with no login
    }
    if settings.LDAP["TLS"]:
        options[ldap.OPT_CONNECT_ASYNC] = 1  # without it, a TLS handshake has no timeout
        options[ldap.OPT_X_TLS_REQUIRE_CERT] = ldap.OPT_X_TLS_DEMAND  # whatever ldap.conf says
        options[ldap.OPT_X_TLS_CACERTFILE] = settings.LDAP["CA_FILE"]
        options[ldap.OPT_X_TLS_NEWCTX] = 0
    return options


def no_answer(error: Exception) -> DirectoryError:
    facts = error.args[0] if error.args and isinstance(error.args[0], dict) else {}
    words = [facts.get("desc") or type(error).__name__.capitalize(), facts.get("info")]
    cause = one_line(". ".join(str(each).replace("\0", "") for each in words if each))
    if password := settings.LDAP["BIND_PASSWORD"]:  # a server could quote it
        cause = cause.replace(password, REDACTED)
    return DirectoryError(NO_ANSWER, cause)


def read_listing(groups: Iterable[str]) -> Listing:
    """Read all the people and those groups, or raise `DirectoryError`."""
    with _connected(SYNC_TIMEOUT_SECONDS) as connection:
        entries = list(_people(connection))
        accounts = [read_account(*entry) for entry in entries]
        _require_somebody(accounts)
        reader = _GroupReader(connection, zip((dn for dn, _ in entries), accounts, strict=True))
        return Listing(accounts, {name: reader.members_of(name) for name in groups})


def probe() -> None:
    """Raise `DirectoryError` unless the portal can log in and read somebody."""
    with _connected(TIMEOUT_SECONDS) as connection:
        _require_somebody(read_account(*entry) for entry in _people(connection))


def _people(connection: "_Connection") -> Iterator[Entry]:
    return connection.search(settings.LDAP["BASE"], people_filter(), wanted_attributes())


def _require_somebody(accounts: Iterable[Account]) -> None:
    if not any(account.id and account.username for account in accounts):
        asked = f"{settings.LDAP['BASE']} {people_filter()} {schema().id} {schema().login}"
        raise DirectoryError(NOBODY_LISTED, asked)


class _Connection:
    def __init__(self, handle: Any) -> None:
        self._handle, self._deadline = handle, time.monotonic() + MAX_SYNC_SECONDS

    def search(
        self, base: str, query: str, attributes: list[str], scope: int = ldap.SCOPE_SUBTREE
    ) -> Iterator[Entry]:
        """An answer that a limit cuts short raises an error. So does a failure on any page."""
        cookie = b""
        while time.monotonic() < self._deadline:
            paging = SimplePagedResultsControl(False, PAGE_SIZE, cookie)
            call = self._handle.search_ext(base, scope, query, attributes, serverctrls=[paging])
            _kind, entries, _call, controls = self._handle.result3(call)
            for dn, values in entries:
                # A search reference has no DN. Active Directory sends some, to its DNS zones.
                if dn is not None:
                    yield dn, {name.lower(): each for name, each in values.items()}
            pages = (each for each in controls if each.controlType == paging.controlType)
            if not (cookie := next((each.cookie for each in pages), b"")):
                return
        raise ldap.TIMEOUT

    def group_at(self, dn: str, attributes: list[str]) -> list[Entry]:
        with suppress(ldap.NO_SUCH_OBJECT, ldap.INVALID_DN_SYNTAX, ldap.REFERRAL):
            return list(self.search(dn, IS_GROUP, attributes, ldap.SCOPE_BASE))
        return []


@contextmanager
def _connected(timeout: float) -> Iterator[_Connection]:
    handle = ldap.initialize(settings.LDAP["URL"])
    try:
        for option, value in connection_options(timeout).items():
            handle.set_option(option, value)
        if settings.LDAP["TLS"] == "starttls":
            handle.start_tls_s()
        handle.simple_bind_s(settings.LDAP["BIND_DN"], settings.LDAP["BIND_PASSWORD"])
        yield _Connection(handle)
    except ldap.LDAPError as error:
        raise no_answer(error) from None
    finally:
        with suppress(ldap.LDAPError):
            handle.unbind()


class _GroupReader:
    def __init__(self, connection: _Connection, people: Iterable[tuple[str, Account]]) -> None:
        self._connection = connection
        self._by_dn: dict[str, str] = {}
        self._by_name: dict[str, set[str]] = defaultdict(set)
        self._others: dict[str, list[Entry]] = {}  # the members that are not people
        for dn, account in people:
            self._by_dn[_normal(dn)] = account.id
            self._by_name[account.username.casefold()].add(account.id)

    def members_of(self, name: str) -> list[str] | None:
        """`name` is a DN, or the `cn` of one group under the base."""
        if is_dn(name):
            found = self._connection.group_at(name, MEMBER_ATTRIBUTES)
        else:
            query = f"(&{IS_GROUP}(cn={escape_filter_chars(name)}))"
            found = list(self._connection.search(settings.LDAP["BASE"], query, MEMBER_ATTRIBUTES))
        return sorted(set(self._ids_in(found[0], set())) - {""}) if len(found) == 1 else None

    def _ids_in(self, group: Entry, visited: set[str]) -> Iterator[str]:
        """Its people, and those of the groups in it."""
        for name in texts(group[1], "memberUid"):
            if len(ids := self._by_name[name.casefold()]) == 1:
                yield from ids
        # A uniqueMember can end in an identifier, such as #'0101'B.
        unique = (re.sub(r"#'[01]*'B$", "", each) for each in texts(group[1], "uniqueMember"))
        for dn in [*self._member_dns(group), *unique]:
            if (key := _normal(dn)) in self._by_dn:
                yield self._by_dn[key]
            elif key and key not in visited:
                visited.add(key)
                if key not in self._others:
                    self._others[key] = self._connection.group_at(dn, MEMBER_ATTRIBUTES)
                for inner in self._others[key]:
                    yield from self._ids_in(inner, visited)

    def _member_dns(self, group: Entry) -> Iterator[str]:
        """Active Directory gives a long list in parts, from `member;range=0-1499` to `…-*`."""
        dn, attributes = group
        yield from texts(attributes, "member")
        part = _range_in(attributes)
        while part:
            yield from texts(attributes, part[0])
            if part[1] == "*":
                return
            rest = f"member;range={int(part[1]) + 1}-*"
            found = self._connection.group_at(dn, [rest])
            attributes = found[0][1] if found else {}
            if not (part := _range_in(attributes)):
                raise DirectoryError(NO_ANSWER, f"{dn} {rest}")


def _range_in(attributes: Attributes) -> re.Match[str] | None:
    parts = (re.fullmatch(r"member;range=\d+-(\d+|\*)", name) for name in attributes)
    return next(filter(None, parts), None)


def _normal(dn: str) -> str:
    """The same text for every spelling of a DN. Empty if it is not one."""
    return str(dn2str(str2dn(dn))).casefold() if is_dn(dn) else ""
