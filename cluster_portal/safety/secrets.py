"""Redacts secrets in the log and in error pages."""

import logging
from urllib.parse import unquote, urlsplit

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from core_app.utils.redaction import REDACTED, redact_keys

MIN_SECRET_LENGTH = 12  # redacting a short password such as "portal" everywhere would reveal it


def redact_secrets(text: str) -> str:
    for secret in _configured_secrets():
        text = text.replace(secret, REDACTED)
    return redact_keys(text)


def _configured_secrets() -> list[str]:
    secrets = [
        _secret_key(),
        settings.METRICS_TOKEN,
        settings.OIDC.get("CLIENT_SECRET"),
        settings.LDAP.get("BIND_PASSWORD"),
        settings.DATABASES["default"].get("PASSWORD"),
        settings.EMAIL_HOST_PASSWORD,
        unquote(urlsplit(settings.REDIS_URL).password or ""),
    ]
    return [secret for secret in secrets if secret and len(secret) >= MIN_SECRET_LENGTH]


def _secret_key() -> str:
    try:
        return settings.SECRET_KEY
    except ImproperlyConfigured:  # it is empty until `serve` creates the data folder
        return ""


class RedactingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redact_secrets(super().format(record))
