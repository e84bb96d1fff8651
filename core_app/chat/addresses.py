"""Recognizes a channel's address, as its service gives it or as an Apprise URL.

Only these forms are accepted. Apprise's other schemes and options can send mail, read files and
mention people, so none of them is passed on.
"""

import re
from urllib.parse import parse_qsl, quote, urlencode

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from core_app.models.chat import ChatService

MAX_LENGTH = 2000

_PORT = r"(?::(?:[1-9]\d{0,3}|[1-5]\d{4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5]))?"
_LABEL = r"[a-z\d](?:[a-z\d-]{0,61}[a-z\d])?"
_SERVER = rf"(?:(?:{_LABEL}\.)*{_LABEL}|\[[\da-f:]+\]){_PORT}"
_FOLDERS = r"(?:/[\w.~-]+)*"
_SLACK_TOKENS = r"([a-z\d]+/[a-z\d]+/[a-z\d]+)/?"
_DISCORD_WEBHOOK = r"https://(?:\w+\.)?discord(?:app)?\.com/api(?:/v\d+)?/webhooks/"
_TEAMS_SERVER = rf"(?:{_LABEL}\.)+(?:logic\.azure|api\.powerplatform)\.com{_PORT}"
_TEAMS_TRIGGER = (
    r"/workflows/(?P<id>[\w-]+)/triggers/manual/paths/invoke/?"
    r"\?(?=(?:.*&)?api-version=(?P<version>[\w-]+))(?:.*&)?sig=(?P<sig>[\w-]+)(?:&.*)?"
)
_TEAMS_URL = r"workflows://\1/\g<id>/\g<sig>?ver=\g<version>"

# Each form of an address, with the Apprise URL that it stands for.
FORMS = {
    ChatService.SLACK: {
        rf"(?:https://hooks\.slack\.com/services/|slack://(?!xo)){_SLACK_TOKENS}": r"slack://\1",
        r"slack://(xoxb-[a-z\d-]+)/#?([\w-]{1,32})/?": r"slack://\1/\2",
    },
    ChatService.TEAMS: {
        rf"https://({_TEAMS_SERVER}){_TEAMS_TRIGGER}": _TEAMS_URL,
        rf"https://({_TEAMS_SERVER})/powerautomate/automations/direct"
        rf"(?:/cu/(?P<route>\d+))?{_TEAMS_TRIGGER}": _TEAMS_URL + r"&pa=yes&route=\g<route>",
        rf"workflows?://({_SERVER}/[\w-]+/[\w-]+)/?(\?pa=yes)?": r"workflows://\1\2",
    },
    ChatService.MATTERMOST: {
        rf"http(s?)://({_SERVER}{_FOLDERS})/hooks/([a-z\d]{{26}})/?": r"mmost\1://\2/\3",
        rf"mmost(s?)://({_SERVER}{_FOLDERS}?)(?:/hooks)?/([a-z\d]{{26}})/?": r"mmost\1://\2/\3",
    },
    ChatService.DISCORD: {
        rf"(?:{_DISCORD_WEBHOOK}|discord://)(\d+/[\w-]+)/?"
        r"(?:(\?thread)(?:_id)?(=\d+))?": r"discord://\1\2\3",
    },
    ChatService.TELEGRAM: {
        # The chat is required. Without it, Apprise posts to whoever has written to the bot.
        r"(?:tgram|telegram)://(?:bot)?(\d+:[\w-]+)"
        r"/((?:-?\d{1,32}|@[a-z]\w+)(?::\d+)?)/?": r"tgram://\1/\2",
    },
    ChatService.JSON: {
        rf"json(s?)://((?:[^\s/?#@:]+(?::[^\s/?#@]*)?@)?{_SERVER}(?:/[^\s?#]*)?)"
        r"(?:\?(?P<query>[^\s#]*))?": r"json\1://\2",
    },
}


def parse_address(address: str) -> tuple[ChatService, str]:
    """Return the service and the Apprise URL. An error never quotes the address."""
    address = address.strip()
    if len(address) <= MAX_LENGTH and address.isascii() and address.isprintable():
        for service, forms in FORMS.items():
            for pattern, url in forms.items():
                if found := re.fullmatch(pattern, address, re.IGNORECASE):
                    return service, found.expand(url) + _json_query(found.groupdict().get("query"))
    raise ValidationError({"address": _why_not(address.lower())})


def _json_query(query: str | None) -> str:
    """Apprise sends `-name` as a parameter and `+name` as a header, and drops or obeys the rest."""
    pairs = parse_qsl((query or "").replace("+", "%2B"), keep_blank_values=True)
    marked = [(name if name.startswith(("+", "-")) else f"-{name}", value) for name, value in pairs]
    return f"?{urlencode(marked, quote_via=quote)}" if marked else ""


def _why_not(address: str) -> str:
    if "office.com" in address or address.startswith("msteams:"):
        return _("That is an Office 365 connector. In Teams, make a webhook with Workflows.")
    if "telegram" in address or address.startswith("tgram:"):
        return _("For Telegram, write tgram://TOKEN/CHAT, with the bot's token and the chat's id.")
    return _(
        "That is not a webhook of Slack, Teams, Mattermost or Discord. Paste it whole, with "
        "nothing added. For a JSON webhook, write jsons:// in place of https://."
    )
