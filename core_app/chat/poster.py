"""Posts one message through Apprise. `delivery.py` runs this file as a process of its own.

A process can be killed at a deadline, whatever it waits for. It also keeps Apprise out of the
portal's memory, and what Apprise and urllib3 log, which can hold the address, out of its log.

It reads the arguments of `post` as JSON, and prints the result as JSON. It does not use Django.
"""

import json
import logging
import math
import re
import signal
import sys
from importlib import import_module
from typing import Any

import apprise

# Imported one by one, since Apprise's own search would load its plugins for every service.
PLUGINS = {
    "slack": ("slack", "NotifySlack"),
    "teams": ("workflows", "NotifyWorkflows"),
    "mattermost": ("mattermost", "NotifyMattermost"),
    "discord": ("discord", "NotifyDiscord"),
    "telegram": ("telegram", "NotifyTelegram"),
    "json": ("custom_json", "NotifyJSON"),
}


class RateLimited(Exception):
    """Its argument is the seconds to wait."""


class FailureReader(logging.Handler):
    """Reads why a post failed from Apprise's log, which is the only place where it says so."""

    def __init__(self) -> None:
        super().__init__()
        self.result: dict[str, Any] = {"failure": "portal"}

    def emit(self, record: logging.LogRecord) -> None:
        line = record.getMessage()
        if found := re.match(r"Discord rate limiting.* ([\d.]+) second", line):
            raise RateLimited(float(found[1]))  # or Apprise would sleep that long
        if found := re.match(r"(?s)Failed to send.*error=(\d{3})\.$", line):
            self.result = {"failure": _failure_of(int(found[1])), "error": f"HTTP {found[1]}"}
        elif line.startswith("Socket Exception"):
            causes = {"SSLError": "tls", "timed out": "timeout"}
            failure = next((causes[words] for words in causes if words in line), "unreachable")
            self.result = {"failure": failure}


def _failure_of(status: int) -> str:
    if status == 429:
        return "rate_limit"
    if status >= 500 or status == 408:
        return "server"
    return "message" if status in (400, 413, 422) else "address"


def load_plugin(service: str, url: str, seconds: float) -> Any:
    module, name = PLUGINS[service]
    plugin = getattr(import_module(f"apprise.plugins.{module}"), name)
    options = {
        "asset": apprise.AppriseAsset(app_id="cluster-portal"),
        # A POST that follows a redirect to a login page would look like a success.
        "redirect": False,
        "cto": seconds / 2,
        "rto": seconds / 2,
        # Apprise's own logo and name.
        "avatar": False,
        "include_image": False,
        "include_footer": False,
    }
    if service in ("slack", "discord"):
        options["format"] = "text"  # or Apprise would look for mentions in the text
    return plugin(**plugin.parse_url(url) | options)


def post(service: str, url: str, title: str, text: str, seconds: float) -> dict[str, Any]:
    """The result is empty, or has a `ChatFailure`. It quotes neither the service nor Apprise."""
    reader, logger = FailureReader(), logging.getLogger(apprise.LOGGER_NAME)
    logger.setLevel(logging.DEBUG)
    logger.addHandler(reader)
    try:
        # With no `body_format`, Apprise sends the text as it is.
        posted = load_plugin(service, url, seconds).notify(body=text, title=title)
    except RateLimited as limit:
        return {"failure": "rate_limit", "error": "HTTP 429", "wait_seconds": limit.args[0]}
    except Exception as error:
        return {"failure": "portal", "error": type(error).__name__}
    finally:
        logger.removeHandler(reader)
    return {} if posted else reader.result


if __name__ == "__main__":
    arguments = json.load(sys.stdin)
    signal.alarm(math.ceil(arguments["seconds"]) + 1)  # ends it even if the worker was killed
    json.dump(post(**arguments), sys.stdout)
