"""What each service really receives, after Apprise."""

import html
import random
import re

import pytest

from core_app.chat import poster
from core_app.chat.addresses import parse_address
from core_app.chat.markup import DIALECTS, format_message

from .samples import ADDRESSES

LINK = "https://gpu.example.org/allocations/1/"
MENTIONS = [
    *["@channel", "@here", "@all", "@everyone", "@ana", "@\u202eeveryone", "&#64;all"],
    *["<!channel>", "<!subteam^S1>", "<@U123>", "<@&456>", "<#C1>", "<at>Ana</at>", "&commat;all"],
    '<a href="tg://user?id=1">Ana</a>',
]
LINKS = ["[log in](https://bad.example)", "<https://bad.example|log in>", "www.bad.example"]
MARKUP = ["*a*", "_a_", "~~a~~", "`a`", "```", "\\*a\\*", "<b>a</b>", "\n# a", "{{DATE(a)}}", "\\"]
every_service = pytest.mark.parametrize("name", ADDRESSES)


def received(service, name, subject, body):
    """The title and the text."""
    message = format_message(name, subject, body, LINK)
    assert poster.post(name, parse_address(ADDRESSES[name])[1], *message, 20) == {}
    sent = service.requests.pop().json
    assert not service.requests, "it was split"
    assert not re.search("mention|entities|github", str(sent))
    if name == "slack":
        return sent["attachments"][0]["title"], sent["attachments"][0]["text"]
    if name == "teams":
        (block,) = sent["attachments"][0]["content"]["body"]
        return "", block["text"]
    return sent.get("title", ""), sent.get("text") or sent.get("content") or sent["message"]


def users_part(name, text):
    """The text without the markup that the portal adds."""
    layout = re.escape(DIALECTS[name].layout.format(subject="SUBJECT", body="BODY", link=LINK))
    pattern = re.sub("SUBJECT|BODY", "(.*)", layout).replace("\\\n", r"\r?\n")
    return "\n".join(re.fullmatch(pattern, text, re.DOTALL).groups())


def assert_inert(name, text):
    assert not re.search(r"@[^\u200b…]|[<>]|://|bad\.example|&#|&commat;|\{\{", text), text
    if name in ("mattermost", "discord"):
        assert not re.search(r"[\\*_~`\[\]|#]", re.sub(r"\\.", "", text)), text
    if name in ("slack", "teams"):
        assert not re.search(r"[*~`]|\b_|_\b", text), text
    if name == "teams":
        assert not re.search(r"(?m)[\[\]\\]|^#", text), text


@every_service
def test_users_text_mentions_nobody_and_makes_no_link_or_markup(service, name):
    typed = " ".join([*MENTIONS, *LINKS, *MARKUP])
    title, text = received(service, name, " ".join([*MENTIONS[:11], *LINKS]), typed)
    assert_inert(name, users_part(name, text))
    assert_inert("json", title)
    assert "log in" in text and "everyone" in text


@every_service
def test_no_mix_of_those_pieces_escapes_wherever_it_is_cut(name):
    chance = random.Random(4)
    pieces = [*MENTIONS, *LINKS, *MARKUP, *"@<>:/.&#;\n \u200b\0😀a"]
    for _ in range(40):
        subject, body = ("".join(chance.choices(pieces, k=count)) for count in (60, 300))
        _title, text = format_message(name, subject.replace("\n", ""), body, LINK)
        assert_inert(name, users_part(name, text))
        assert len(text.encode("utf-16-le")) <= 2 * DIALECTS[name].limit


@every_service
def test_ordinary_text_arrives_as_it_was_written(service, name):
    subject, body = "Aprobada: R-12 · Año 2", "R&D: 9,5 % en gpu-1 (A100), por 1.5 h."
    title, text = received(service, name, subject, body)
    assert subject in title + text and body in html.unescape(text) and LINK in text


@every_service
@pytest.mark.parametrize("filler", ["word ", "😀<*\n"])
def test_a_long_message_fits_apprises_limit_and_keeps_its_link(service, name, filler):
    plugin = poster.load_plugin(name, parse_address(ADDRESSES[name])[1], 20)
    assert DIALECTS[name].limit == plugin.body_maxlen
    title, text = received(service, name, "Long " * 100, filler * 8000)
    assert plugin.body_maxlen - 10 < len(text.encode("utf-16-le")) / 2 <= plugin.body_maxlen
    assert len(title) <= plugin.title_maxlen
    assert users_part(name, text).rstrip().endswith("…")
