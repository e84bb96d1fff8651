from datetime import timedelta
from urllib.parse import urlsplit

import pytest
from requests.adapters import HTTPAdapter

from core_app.chat import delivery, poster
from tests.support.servers.chat import ChatServer


@pytest.fixture
def service(monkeypatch):
    """The only server that a post can reach. Posting happens in this process, to redirect it."""
    with ChatServer() as server:
        send = HTTPAdapter.send

        def redirected(adapter, request, **options):
            server.urls.append(request.url)
            request.url = urlsplit(request.url)._replace(scheme="http", netloc=server.host).geturl()
            return send(adapter, request, **options | {"proxies": {}})

        server.urls = []
        monkeypatch.setattr(HTTPAdapter, "send", redirected)
        monkeypatch.setattr(delivery, "run_poster", lambda **job: poster.post(**job, seconds=20))
        yield server


@pytest.fixture
def bare_service(monkeypatch):
    """The same server, for the real posting process. That is given no other address."""
    with ChatServer() as server:
        run = delivery.run_poster

        def guarded(**job):
            assert urlsplit(job["url"]).netloc == server.host
            return run(**job)

        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setattr(delivery, "DEADLINE", timedelta(minutes=10))  # for a busy machine
        monkeypatch.setattr(delivery, "run_poster", guarded)
        yield server
