import base64

import pytest
from django.core.exceptions import ValidationError

from core_app.chat import poster
from core_app.chat.addresses import parse_address

from .samples import ADDRESSES, KEY, QUERY, TRIGGER

AUTOMATE = "https://default1a.2b.environment.api.powerplatform.com:443/powerautomate/automations"


def post(address):
    name, url = parse_address(address)
    assert poster.post(name.value, url, "", "Hello", 20) == {}
    return name


@pytest.mark.parametrize(
    ("name", "address"),
    [
        *((name, ADDRESSES[name]) for name in ("slack", "teams", "mattermost", "discord")),
        ("teams", f"{AUTOMATE}/direct/{TRIGGER}?api-version=1&{QUERY}"),
        ("teams", f"{AUTOMATE}/direct/cu/20/{TRIGGER}?api-version=1&{QUERY}"),
        ("mattermost", f"http://intranet:8065/team/chat/hooks/{KEY}"),
        ("discord", f"{ADDRESSES['discord']}?thread_id=99"),
    ],
)
def test_a_pasted_webhook_is_posted_to_exactly_as_it_was_copied(service, name, address):
    assert post(f" {address}\n") == name
    assert service.urls == [address]


@pytest.mark.parametrize(
    ("address", "url"),
    [
        (f"slack://T0123/B0456/{KEY}", ADDRESSES["slack"]),
        (f"mmosts://chat.example.org/{KEY}", ADDRESSES["mattermost"]),
        (f"mmosts://chat.example.org/hooks/{KEY}", ADDRESSES["mattermost"]),
        (f"HTTPS://chat.example.org/hooks/{KEY}/", ADDRESSES["mattermost"]),
        (f"discord://1234/{KEY}_-A", ADDRESSES["discord"]),
        (f"https://ptb.discordapp.com/api/v10/webhooks/1234/{KEY}_-A", ADDRESSES["discord"]),
        (f"workflows://prod-7.westus.logic.azure.com:443/0a1b2c/{KEY}-_A", ADDRESSES["teams"]),
        (ADDRESSES["telegram"], f"https://api.telegram.org/bot1234:{KEY}/sendMessage"),
        (ADDRESSES["json"], f"https://example.org/{KEY}"),
        ("json://[::1]:81/a%2Fb/", "http://[::1]:81/a%2Fb/"),
    ],
)
def test_other_forms_reach_their_webhook(service, address, url):
    post(address)
    assert service.urls == [url]


@pytest.mark.parametrize(
    ("chat", "sent"),
    [("-100567:8", {"chat_id": -100567, "message_thread_id": 8}), ("@gpus", {"chat_id": "@gpus"})],
)
def test_telegram_gets_the_chat_and_the_topic(service, chat, sent):
    post(f"tgram://1234:{KEY}/{chat}")
    assert sent.items() <= service.requests[0].json.items()


def test_a_json_webhook_gets_its_login_query_and_headers_and_apprise_gets_no_option(service):
    post("jsons://me:p%40ss@example.org/in?Key=a%26b%2Bc&method=GET&+X-Token=two%20words")
    (request,) = service.requests
    assert request.path == "/in?Key=a%26b%2Bc&method=GET"
    assert request.headers["X-Token"] == "two words"
    assert request.headers["Authorization"] == f"Basic {base64.b64encode(b'me:p@ss').decode()}"


@pytest.mark.parametrize(
    ("address", "advice"),
    [
        *(
            (f"{scheme}://example.org/{KEY}", "not a webhook")
            for scheme in ("mailto", "syslog", "file", "form", "xml", "dbus", "apprise", "https")
        ),
        (f"{ADDRESSES['slack']}?template={KEY}.json", "nothing added"),
        (f"{ADDRESSES['discord']}?ping=@everyone", "nothing added"),
        (f"{ADDRESSES['json']} mailto://example.org", "nothing added"),
        (f"{ADDRESSES['json']}\nmailto://example.org", "nothing added"),
        (f"https://hooks.slack.com.example.org/services/T0/B0/{KEY}", "not a webhook"),
        (ADDRESSES["teams"].partition("&sig")[0], "Paste it whole"),
        (f"json://example.org:99999/{KEY}", "not a webhook"),
        (ADDRESSES["json"] + "a" * 2000, "not a webhook"),
        (f"tgram://1234:{KEY}", "the chat's id"),
        (f"https://api.telegram.org/bot1234:{KEY}/sendMessage", "tgram://"),
        (f"https://cenia.webhook.office.com/webhookb2/{KEY}", "Workflows"),
    ],
)
def test_any_other_address_is_refused_without_being_quoted(settings, address, advice):
    settings.LANGUAGE_CODE = "en"
    with pytest.raises(ValidationError) as refusal:
        parse_address(address)
    assert advice in str(refusal.value) and KEY not in str(refusal.value)
