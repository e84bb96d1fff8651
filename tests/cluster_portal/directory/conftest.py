import socket
from importlib.util import find_spec

import environ
import pytest

from cluster_portal.config import signin
from tests.support.needs import need

need(find_spec("django_auth_ldap"), "the LDAP extra, from `make install-ldap`")

from tests.support.servers.slapd import BASE, READER, READER_PASSWORD, Slapd  # noqa: E402


@pytest.fixture(scope="session")
def slapd():
    with Slapd() as server:
        yield server


@pytest.fixture
def configure(slapd, settings, monkeypatch):
    """Sets `LDAP_…` variables, and reads them as the portal does when it starts."""

    def set_variables(**values):
        for name, value in values.items():
            monkeypatch.setenv(f"LDAP_{name}", str(value))
        settings.LDAP = signin.directory(environ.Env())

    set_variables(URL=slapd.url, BASE=BASE, BIND_DN=READER, BIND_PASSWORD=READER_PASSWORD)
    settings.AUTH_PASSWORD_VALIDATORS = [{"NAME": "core_app.signin.passwords.NotLinkedValidator"}]
    return set_variables


@pytest.fixture
def directory(world, slapd, configure):
    """An empty directory that the portal uses."""
    slapd.reset()
    return slapd


@pytest.fixture
def silent():
    """A server that takes connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        yield listener
