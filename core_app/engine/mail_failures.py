"""Classifies the errors that smtplib raises when a mail is not accepted.

A 5xx reply does not say what is wrong: a misconfigured relay and a missing mailbox both give one at
RCPT. So the portal gives up on a mail only when the reply is clear, and otherwise retries it.
"""

import re
import smtplib
import ssl

from core_app.models.mail import Failure
from core_app.utils.formats import one_line, printable

from . import password_links

MAX_REPLY_LENGTH = 500  # characters
CLOSING, BAD_SYNTAX, LOGIN_REQUIRED, STORAGE_EXCEEDED = 421, 501, 530, 552

# Enhanced status codes, of RFC 3463. qmail writes them last, as "(#5.1.1)".
STATUS = re.compile(r"(?:^|\(#)(5\.\d{1,3}\.\d{1,3})\b")
BAD_ADDRESS = {"5.1.1", "5.1.2", "5.1.3", "5.1.4", "5.1.6", "5.1.10", "5.2.1"}
BAD_SENDER = {"5.1.7", "5.1.8"}
FULL_MAILBOX = "5.2.2"
POLICY_CLASS = "5.7."

# Patterns for a reply that has no enhanced code, or a vague one.
ADDRESS_OR_HOST = re.compile(r"\S*[@/]\S*|[\w-]+(\.[\w-]+)+")  # so relay@example.org is not "relay"
ABOUT_THE_PORTAL = re.compile(
    r"relay|sender|\bfrom\b|auth|client|helo|ehlo|\bip\b|host ?name|polic|spam|block|list|\btls"
)
ABOUT_THE_ADDRESS = re.compile(
    r"unknown|no such|not found|(not|n't) exist|invalid|unroute?able|disabled|no mailbox"
    r"|mailbox (is )?(unavailable|name)|not local"
)
# Microsoft 365 says this of a mailbox that is not in its directory.
NOT_IN_DIRECTORY = "5.4.1 recipient address rejected"
# Some servers check the sender only at DATA. Microsoft 365 does, with 5.7.60 or SendAsDenied.
MAY_NOT_SEND = re.compile(
    r"relay\w* (access )?(denied|not )|unable to relay|^5\.7\.60\b|sendasdenied", re.IGNORECASE
)


def classify_failure(error: Exception) -> tuple[Failure, str]:
    """The kind of failure, and the text of the server's reply or of the system's error."""
    if isinstance(error, smtplib.SMTPRecipientsRefused):
        ((code, reply),) = error.recipients.values()  # a mail has one recipient
    elif isinstance(error, smtplib.SMTPResponseException):
        code, reply = error.smtp_code, error.smtp_error  # type: ignore[assignment]
    elif isinstance(error, OSError):
        return _classify_os_error(error), _clean_text(error.strerror or str(error))
    else:
        return Failure.PORTAL, _clean_text(f"{type(error).__name__}: {error}")
    text = _clean_text(reply)
    return _classify_reply(error, code, text), f"{code} {text}".strip()


def _clean_text(words: str | bytes) -> str:
    text = words.decode(errors="replace") if isinstance(words, bytes) else words
    return password_links.redact_links(one_line(printable(text, " ")))[:MAX_REPLY_LENGTH]


def _classify_os_error(error: OSError) -> Failure:
    if isinstance(error, ssl.SSLError):
        return Failure.TLS
    if isinstance(error, smtplib.SMTPServerDisconnected):
        return Failure.UNREACHABLE
    # smtplib's other errors mean that the server offers no STARTTLS, or no way to log in.
    return Failure.SESSION if isinstance(error, smtplib.SMTPException) else Failure.UNREACHABLE


def _classify_reply(error: Exception, code: int, text: str) -> Failure:
    about_a_mail = smtplib.SMTPSenderRefused | smtplib.SMTPRecipientsRefused | smtplib.SMTPDataError
    if isinstance(error, smtplib.SMTPAuthenticationError) or code == LOGIN_REQUIRED:
        return Failure.LOGIN
    if code == CLOSING or not isinstance(error, about_a_mail):  # the greeting, EHLO or STARTTLS
        return Failure.SESSION
    if code < 500:
        return Failure.DEFERRED
    status = found[1] if (found := STATUS.search(text)) else ""
    if isinstance(error, smtplib.SMTPSenderRefused):
        return (
            Failure.MESSAGE if code == STORAGE_EXCEEDED else Failure.SENDER
        )  # MAIL FROM gives its size
    if isinstance(error, smtplib.SMTPRecipientsRefused):
        return _classify_rcpt_reply(code, status, text)
    if status in BAD_ADDRESS:
        return Failure.ADDRESS
    return Failure.POLICY if MAY_NOT_SEND.search(text) else Failure.MESSAGE


def _classify_rcpt_reply(code: int, status: str, text: str) -> Failure:
    """Classify a reply to RCPT. Postfix also waits until then to reject a client or sender."""
    words = ADDRESS_OR_HOST.sub("", text.lower())
    if code == STORAGE_EXCEEDED or status == FULL_MAILBOX:
        return Failure.DEFERRED
    if status.startswith(POLICY_CLASS) or status in BAD_SENDER or "sender" in words:
        return Failure.POLICY
    if status in BAD_ADDRESS or text.lower().startswith(NOT_IN_DIRECTORY):
        return Failure.ADDRESS
    if ABOUT_THE_PORTAL.search(words):
        return Failure.POLICY
    bad_address = code == BAD_SYNTAX or ABOUT_THE_ADDRESS.search(words)
    return Failure.ADDRESS if bad_address else Failure.POLICY
