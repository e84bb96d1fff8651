"""Settings of docs/sysadmins/sign-in.md and ldap.md. A wrong one ends the program."""

import os
import re
import ssl
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

import environ

from .address import is_loopback

REQUIRED = ["ISSUER", "CLIENT_ID", "CLIENT_SECRET"]
LDAP_SETTINGS = ["URL", "BASE", "BIND_DN", "KIND", "FILTER", "UNIX_ATTRIBUTE", "CA_FILE"]
LDAP_KINDS = ["openldap", "freeipa", "ad"]


def provider(env: environ.Env) -> dict[str, str]:
    """The settings of the OpenID Connect provider. Empty if none is configured."""
    values = {name: env.str(f"OIDC_{name}", "") for name in REQUIRED}
    if not any(values.values()):
        return {}
    if missing := [f"OIDC_{name}" for name in REQUIRED if not values[name]]:
        raise SystemExit(f"OpenID Connect also needs {' and '.join(missing)}.")
    issuer = urlsplit(values["ISSUER"])
    schemes = ["https", "http"] if is_loopback(issuer.hostname or "") else ["https"]
    if not issuer.hostname or issuer.scheme not in schemes:
        raise SystemExit(f"OIDC_ISSUER must be an https:// address: {values['ISSUER']}")
    return values | {"NAME": env.str("OIDC_NAME", "") or issuer.hostname}


def directory(env: environ.Env) -> dict[str, str]:
    """The settings of the LDAP directory. Empty if none is configured."""
    values = {name: env.str(f"LDAP_{name}", "").strip() for name in LDAP_SETTINGS}
    if not values["URL"]:
        return {}
    if not find_spec("django_auth_ldap"):
        raise SystemExit(
            "LDAP_URL needs the ldap extra, which is not installed: see docs/sysadmins/ldap.md."
        )
    # `env` would read a password that starts with $ as the name of another variable.
    values["BIND_PASSWORD"] = os.environ.get("LDAP_BIND_PASSWORD", "")
    values["KIND"] = values["KIND"].lower() or LDAP_KINDS[0]
    if values["FILTER"] and not values["FILTER"].startswith("("):
        values["FILTER"] = f"({values['FILTER']})"
    if not values["BASE"]:
        raise SystemExit("LDAP_URL also needs LDAP_BASE, such as dc=example,dc=org.")
    if bool(values["BIND_DN"]) != bool(values["BIND_PASSWORD"]):
        raise SystemExit("Set both LDAP_BIND_DN and LDAP_BIND_PASSWORD, or neither.")
    if values["KIND"] not in LDAP_KINDS:
        raise SystemExit(f"LDAP_KIND must be one of {', '.join(LDAP_KINDS)}: {values['KIND']}")
    return values | _directory_tls(values["URL"], values["CA_FILE"])


def _directory_tls(url: str, ca_file: str) -> dict[str, str]:
    """Only a server on loopback can go without TLS."""
    address = re.fullmatch(r"(ldaps?)://(?:([\w.-]+)|\[([0-9a-fA-F:]+)\])(:\d{1,5})?/?", url)
    if not address:  # it is not quoted, since it may have a password
        raise SystemExit("LDAP_URL must be ldaps://HOST or ldap://HOST, with an optional :PORT.")
    if address[1] == "ldap" and is_loopback(address[2] or address[3]) and not ca_file:
        return {"TLS": ""}
    ca_file = ca_file or ssl.get_default_verify_paths().cafile or ""
    if not (Path(ca_file).is_file() and os.access(ca_file, os.R_OK)):
        raise SystemExit(f"LDAP_CA_FILE must be a readable file of CA certificates: {ca_file}")
    return {"TLS": "ldaps" if address[1] == "ldaps" else "starttls", "CA_FILE": ca_file}


def proxies(env: environ.Env, portal_url: str) -> int:
    """The number of proxies. The portal serves only HTTP, so an HTTPS URL implies one."""
    count = env.str("PORTAL_PROXIES", "") or ("1" if portal_url.startswith("https://") else "0")
    if not count.isdecimal():
        raise SystemExit(f"PORTAL_PROXIES must be a number of proxies: {count}")
    return int(count)
