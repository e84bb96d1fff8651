import pytest
from playwright.sync_api import sync_playwright

from tests.support.needs import need_program


@pytest.fixture
def log_in(live_server, world, monkeypatch):
    """Opens Chromium as a person. A script error or a missing file on any page fails the test."""
    # Playwright's event loop would make Django take this thread for an asynchronous one.
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
    troubles = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=need_program("chromium", "chrome"))

        def open_as(person):
            page = browser.new_context(base_url=live_server.url, locale="en").new_page()
            page.on("pageerror", troubles.append)
            page.on("response", lambda answer: answer.status >= 400 and troubles.append(answer.url))
            page.goto("/")
            page.get_by_label("Username").fill(person.username)
            page.get_by_label("Password").fill("password")
            page.get_by_role("button", name="Log in").click()
            return page

        yield open_as
        browser.close()
    assert troubles == []
