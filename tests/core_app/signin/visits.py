"""What a person does at the login pages."""

import re

import requests
from django.contrib.auth import get_user
from django.test import Client

from core_app.engine import mail_delivery

NEW_PASSWORD = "tres tristes tigres"


def browser(person=None, address="192.0.2.1"):
    client = Client(headers={"Accept-Language": "en"}, REMOTE_ADDR=address)
    if person:
        client.force_login(person)
    return client


def who(client):
    return get_user(client).username or None


def log_in(client, username, password="password", at="/accounts/login/", **extra):
    return client.post(at, {"username": username, "password": password}, **extra)


def visit_provider(client, **typed):
    """The address that the provider sends the browser back to."""
    begun = client.post("/accounts/oidc/", typed)
    return requests.get(begun.url, allow_redirects=False, timeout=30).headers["Location"]


def through_provider(client, follow=False, **typed):
    return client.get(visit_provider(client, **typed), follow=follow)


def mailed_link(mailoutbox):
    mail_delivery.deliver_due()
    return link_in(mailoutbox[-1].body)


def link_in(text):
    return re.search(r"https?://[^\s<]+/accounts/reset/[^\s<]+", text)[0]


def choose_password(link, client=None, password=NEW_PASSWORD):
    """Whether the link let them."""
    client = client or browser()
    opened = client.get(link)
    typed = dict.fromkeys(["new_password1", "new_password2"], password)
    return opened.status_code == 302 and client.post(opened.url, typed).status_code == 302


def fail(times, username="student", address="192.0.2.1", **extra):
    client = browser(address=address)
    return [log_in(client, username, "wrong", **extra).status_code for _ in range(times)]


def use_up_the_account():
    for host in range(4):
        assert fail(5, address=f"198.51.100.{host}") == [200] * 5
    assert log_in(browser(address="203.0.113.9"), "student").status_code == 429
