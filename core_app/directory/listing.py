"""What the directory lists, as plain values, and how each kind of directory names them."""

import re
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from django.conf import settings
from django.utils.translation import gettext_noop

from core_app.errors import Refused
from core_app.utils.formats import one_line

Attributes = Mapping[str, list[bytes]]  # by name, in lower case

ACCOUNT_DISABLED = 0x2  # in Active Directory's userAccountControl
LOCKED_FOR_GOOD = "000001010000Z"  # in OpenLDAP's pwdAccountLockedTime. Other times are brief locks
MAX_ID_LENGTH = 255

NO_ANSWER = gettext_noop("The directory gave no complete answer")
NOBODY_LISTED = gettext_noop("The directory lists nobody that the portal can read")


class DirectoryError(Refused):
    """`what` is one of the messages above, not translated. `cause` is the server's own text."""

    def __init__(self, what: str, cause: str) -> None:
        super().__init__(f"{what}: {cause}")
        self.what, self.cause = what, cause


class Schema(NamedTuple):
    people: str  # a filter
    id: str
    login: str


SCHEMAS = {
    "openldap": Schema("(objectClass=posixAccount)", "entryUUID", "uid"),
    "freeipa": Schema("(objectClass=posixAccount)", "ipaUniqueID", "uid"),
    "ad": Schema("(&(objectClass=user)(!(objectClass=computer)))", "objectGUID", "sAMAccountName"),
}


@dataclass(frozen=True)
class Account:
    """One person's entry. A value that it lacks is empty."""

    dn: str
    id: str
    username: str
    name: str = ""
    email: str = ""
    unix_name: str = ""
    uid: int | None = None
    is_disabled: bool = False


@dataclass(frozen=True)
class Listing:
    """One complete answer. `groups` has each group's ids, or None if it is not found."""

    accounts: list[Account]
    groups: dict[str, list[str] | None] = field(default_factory=dict)


def schema() -> Schema:
    return SCHEMAS[settings.LDAP["KIND"]]


def people_filter() -> str:
    return f"(&{schema().people}{settings.LDAP['FILTER']})"


def wanted_attributes() -> list[str]:
    names = [schema().id, schema().login, _unix_attribute(), "displayName", "cn", "mail"]
    return [*names, "uidNumber", "userAccountControl", "nsAccountLock", "pwdAccountLockedTime"]


def _unix_attribute() -> str:
    return str(settings.LDAP["UNIX_ATTRIBUTE"] or schema().login)


def read_account(dn: str, attributes: Attributes) -> Account:
    def first(name: str) -> str:
        return next(iter(texts(attributes, name)), "")

    def only(name: str) -> str:
        """A name among aliases is the one in the DN, as it is for the nodes."""
        values = texts(attributes, name)
        if len(values) > 1:
            values = [each for each in values if dn.lower().startswith(f"{name}={each},".lower())]
        return values[0] if values else ""

    unix_name = only(_unix_attribute())
    return Account(
        dn=one_line(dn),
        id=_read_id(attributes),
        username=only(schema().login),
        name=one_line(first("displayName") or first("cn")),
        email=first("mail"),
        # SSSD gives the nodes Active Directory's names in lower case.
        unix_name=unix_name.lower() if settings.LDAP["KIND"] == "ad" else unix_name,
        uid=_number(first("uidNumber")),
        is_disabled=bool((_number(first("userAccountControl")) or 0) & ACCOUNT_DISABLED)
        or first("nsAccountLock").lower() == "true"
        or first("pwdAccountLockedTime") == LOCKED_FOR_GOOD,
    )


def texts(attributes: Attributes, name: str) -> list[str]:
    """PostgreSQL cannot store a NUL, so it is replaced as a byte that is not UTF-8 is."""
    values = attributes.get(name.lower(), [])
    return [each.decode(errors="replace").replace("\0", "\ufffd").strip() for each in values]


def _read_id(attributes: Attributes) -> str:
    match schema().id, attributes.get(schema().id.lower()):
        case "objectGUID", [value]:
            return str(uuid.UUID(bytes_le=value)) if len(value) == 16 else ""
        case name, [value] if len(value) <= MAX_ID_LENGTH:
            return texts(attributes, name)[0].lower()
    return ""


def _number(text: str) -> int | None:
    return int(text) if re.fullmatch(r"-?[0-9]{1,20}", text) else None
