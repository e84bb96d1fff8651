"""`EMAIL_URL` with TLS and a login, against a real server."""

import pytest
from aiosmtpd.smtp import AuthResult

from cluster_portal.config import service_urls
from core_app.engine import mail_delivery, outbox
from tests.support.servers.smtp import MailServer
from tests.support.servers.tls import self_signed
from tests.support.world import HOUR, fresh


@pytest.fixture(params=["smtp+tls", "smtp+ssl"])
def server(request, settings, tmp_path):
    tls, certificate = self_signed(tmp_path)
    logins = []

    def log_in(smtp, _session, _envelope, _mechanism, sent):
        encrypted = smtp.transport.get_extra_info("ssl_object") is not None
        logins.append((sent.login, sent.password, encrypted))
        return AuthResult(success=True)

    starttls = {"tls_context": tls, "require_starttls": True}
    # aiosmtpd counts only STARTTLS as TLS.
    from_the_start = {"ssl_context": tls, "auth_require_tls": False}
    options = starttls if request.param == "smtp+tls" else from_the_start
    server = MailServer(authenticator=log_in, **options)
    server.logins, server.certificate = logins, certificate
    url = f"{request.param}://portal%40example.org:p%2Fss@127.0.0.1:{server.port}"
    for name, value in service_urls.email(url).items():
        setattr(settings, name, value)
    yield server
    server.close()


def test_nothing_goes_to_an_untrusted_server_and_all_does_once_it_is_trusted(
    world, server, monkeypatch, caplog
):
    caplog.set_level("CRITICAL", "mail.log")  # the server's own complaint about the handshake
    (mail,) = outbox.send("test", [world.sysadmin], "/")
    mail_delivery.deliver_due()
    assert (fresh(mail).state, fresh(mail).failure) == ("queued", "tls")
    assert server.logins == server.messages == []

    monkeypatch.setenv("SSL_CERT_FILE", str(server.certificate))
    world.skip_unmeasured(HOUR)
    assert fresh(mail).state == "accepted"
    assert server.logins == [(b"portal@example.org", b"p/ss", True)]
    assert [message["To"] for message in server.messages] == [world.sysadmin.email]
