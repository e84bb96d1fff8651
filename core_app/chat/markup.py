"""Writes a message in a service's markup, within its limit.

A message mixes the portal's text with users', so all of it is escaped. Only the bold subject and
the link, which are added here, are markup.
"""

import html
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass

from core_app.models.chat import ChatService

MAX_SUBJECT_LENGTH = 200
ZERO_WIDTH_SPACE = "\u200b"
# The places where a zero-width space keeps a service from acting on plain text.
BREAKS = re.compile(
    r"""(?<=@)                       # a mention
      | (?<=:)(?=//)                 # a URL
      | (?<=\w\.)(?=[^\W\d_]{2})     # a domain name, which also becomes a link
      | (?<=&)(?=\#|\w+;)            # a character reference, which could spell any of these
      | (?<=\{)(?=\{)                # a function of Teams' cards
    """,
    re.VERBOSE,
)
# Mattermost reads <!channel> and <url|text> before any escape, and Apprise reads <at> for Teams.
ANGLE_BRACKETS = str.maketrans("<>", "‹›")
LOOKALIKES = str.maketrans("*`~", "∗ˋ∼")


def _defuse(text: str) -> str:
    """What every service needs: no mention, no link, and no control character or indentation."""
    lines = (" ".join(line.split()) for line in text.splitlines())
    shown = (
        "".join(each for each in line if unicodedata.category(each) not in ("Cc", "Cf", "Cs"))
        for line in lines
    )
    return BREAKS.sub(ZERO_WIDTH_SPACE, "\n".join(line.strip() for line in shown))


def _html(text: str) -> str:
    return html.escape(text, quote=False)


def _plain(text: str) -> str:
    return text.translate(ANGLE_BRACKETS)


def _markdown(text: str) -> str:
    return re.sub(r"(?m)[\\`*_~\[\]|#$]|^[-=](?=[-= ]*$)", r"\\\g<0>", _plain(text))


def _lookalikes(text: str) -> str:
    """For a service with no reliable escape. An underscore inside a word is not markup."""
    return re.sub(r"(?<![^\W_])_|_(?![^\W_])", "＿", text.translate(LOOKALIKES))


def _slack(text: str) -> str:
    return _html(_lookalikes(text))


def _teams(text: str) -> str:
    text = _lookalikes(_plain(text)).translate(str.maketrans("[]\\", "［］＼"))
    text = re.sub(r"(?m)^(?=#|[-= ]+$)", ZERO_WIDTH_SPACE, text)  # a heading or a rule
    return re.sub(r"\n+", "\n\n", text)  # a card ignores a single line break


@dataclass(frozen=True)
class Dialect:
    limit: int  # `body_maxlen` of Apprise's plugin
    escape: Callable[[str], str]
    layout: str
    has_title: bool = False  # the subject goes in a field of its own, which has no markup


DIALECTS = {
    ChatService.SLACK: Dialect(35_000, _slack, "{body}\n<{link}>", has_title=True),
    ChatService.TEAMS: Dialect(1000, _teams, "**{subject}**\n\n{body}\n\n[{link}]({link})"),
    ChatService.MATTERMOST: Dialect(4000, _markdown, "**{subject}**\n{body}\n\n{link}"),
    ChatService.DISCORD: Dialect(2000, _markdown, "**{subject}**\n{body}\n<{link}>"),
    ChatService.TELEGRAM: Dialect(4096, _html, "<b>{subject}</b>\n{body}\n{link}"),
    ChatService.JSON: Dialect(32_768, _plain, "{body}\n\n{link}", has_title=True),
}


def format_message(service: str, subject: str, body: str, link: str) -> tuple[str, str]:
    """Return the title, which is empty for most services, and the text."""
    dialect = DIALECTS[ChatService(service)]
    escape = _plain if dialect.has_title else dialect.escape
    subject = _fit(_defuse(subject), escape, MAX_SUBJECT_LENGTH)
    room = dialect.limit - _length(dialect.layout.format(subject=subject, body="", link=link))
    body = _fit(_defuse(body), dialect.escape, room)
    text = dialect.layout.format(subject=subject, body=body, link=link)
    return subject if dialect.has_title else "", text


def _fit(text: str, escape: Callable[[str], str], room: int) -> str:
    """Cut the text before escaping it, so that no escape is cut in half."""
    if _length(whole := escape(text)) <= room:
        return whole

    def cut(end: int) -> str:
        return escape(f"{text[:end]}…")

    fitting = bisect_right(range(1, len(text)), room, key=lambda end: _length(cut(end)))
    return cut(fitting)


def _length(text: str) -> int:
    """In UTF-16 units, where an emoji counts twice: the strictest way that a service may count."""
    return len(text.encode("utf-16-le")) // 2
