"""Every form and API call of the tables that changes something: twice, and from a stale page."""

from dataclasses import replace
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib import messages
from django.core import signing
from django.db import connection
from django.utils.html import escape

from core_app.forms.facts import SALT, unsign_facts
from core_app.forms.stale import STALE_MESSAGE
from tests.routes.route import get
from tests.routes.scene import undone
from tests.support.html_forms import Forms

# No page of the portal sends these, or they change no row that a second copy could harm.
WITHOUT_KEYS = {
    *["login", "admin:login", "password_reset", "password_change", "admin:password_change"],
    *["admin:auth_user_password_change", "shell_release"],
    "admin:import",  # which only previews; tests/cluster_portal/imports covers its confirmation
    *["api-node-report", "v1:gateway-use"],  # whose readings and events have keys of their own
    *["terminal_login", "v1:login"],  # a code works once: see tests/core_app/signin/test_codes.py
    *["v1:logout", "v1:run-heartbeat", "v1:run-finish"],  # which are safe to repeat
}
# Each of these makes something new, or means the same whatever has changed. So do the `_add` pages.
ABOUT_NO_ROW = {
    *["request_new", "comment", "account name", "revoke_token", "mark_read", "admin:test_mail"],
    *["attachment_remove", "admin:core_person_changelist", "borrow"],
    "admin:directory_action",  # its values name what was shown: see tests/cluster_portal/directory
}
TYPED = ["reason", "justification", "review_note", "notes", "objective"]


def names_of(route):
    slugs = [each for each in route.args if isinstance(each, str)]
    return {route.name, *slugs, *(f"{route.name} {field}" for field in route.body)}


def acts_in(routes):
    acts = [route for route in routes if route.method != "GET" and route.writes and route.allowed]
    return [route for route in acts if route.name not in WITHOUT_KEYS]


def stored():
    with connection.cursor() as cursor:
        tables = set(connection.introspection.table_names(cursor))
        found = {}
        for table in tables - {"django_session", "core_receipt"}:
            cursor.execute(f"SELECT * FROM {connection.ops.quote_name(table)}")
            found[table] = sorted(map(repr, cursor.fetchall()))
    return found


def changed_since(before):
    return sorted(table for table, rows in stored().items() if rows != before[table])


def said(response):
    return " ".join([response.text, *map(str, messages.get_messages(response.wsgi_request))])


class Sender:
    """A caller who is allowed, with the hidden keys from the page of the form or button."""

    def __init__(self, client, route, callers, routes):
        self.client, self.route, self.page = client, route, None
        for role in [route.role, *sorted(route.allowed)]:
            self.caller = callers[role]
            if page := next(filter(self._forms_in, self._likely_pages(routes)), None):
                self.page = page
                break

    def _likely_pages(self, routes):
        yield self.route.address()
        with undone():
            response = self.send(self.route)
        yield response.get("Location") or response.wsgi_request.went_to
        row = self.route.args[:1]
        yield from (each.address() for each in routes if row and each.args == row)
        yield from (each.address() for each in routes if "part" in each.query)

    def _forms_in(self, address):
        self.client.cookies.load({settings.SESSION_COOKIE_NAME: self.caller.session})
        page = self.client.get(address)
        path = urlsplit(self.route.address()).path
        return Forms(page).by_path.get(path, []) if page.status_code == 200 else []

    def open_tab(self):
        forms = self._forms_in(self.page)
        form = max(forms, key=lambda values: len(values.keys() & self.route.body.keys()))
        keys = {name: form[name][0] for name in ("form_key", "seen") if name in form}
        return self.route.having(**keys)

    def send(self, tab):
        return tab.call(self.client, self.caller)


def a_second_copy_does_nothing(sender):
    tab, before = sender.open_tab(), stored()
    first = sender.send(tab)
    if str(STALE_MESSAGE) in said(first):
        yield "was refused from a fresh page"
    if not changed_since(before):
        yield "did nothing the first time"
    before, second = stored(), sender.send(tab)
    if changed := changed_since(before):
        yield f"was done twice, to {changed}"
    if second.status_code != 302 or "done only once" not in said(second):
        yield "did not say that it was done already"


def an_older_tab_does_not_repeat_it(sender):
    older = sender.open_tab()
    if "seen" in older.body:
        sender.send(sender.open_tab())
        before = stored()
        sender.send(older)
        if changed := changed_since(before):
            yield f"was done again from an older tab, to {changed}"


def a_page_that_showed_something_else_is_refused(sender):
    tab, before = sender.open_tab(), stored()
    if "seen" not in tab.body:
        if not (names_of(tab) & ABOUT_NO_ROW or tab.name.endswith("_add")):
            yield "does not say what its page showed"
        return
    marks = unsign_facts(tab.body["seen"])
    name = next((name for name, mark in marks.items() if mark != ""), None)
    other = marks | {name: ""} if name else dict.fromkeys(marks, "other")
    response = sender.send(tab.having(seen=signing.Signer(salt=SALT).sign_object(other)))
    if changed := changed_since(before):
        yield f"was done from a stale page, to {changed}"
    if str(STALE_MESSAGE) not in said(response):
        yield "did not say that its page was stale"
    typed = [tab.body[name] for name in TYPED if name in tab.body]
    yield from (f"lost {text!r}" for text in typed if escape(text) not in response.text)


RULES = [
    a_second_copy_does_nothing,
    an_older_tab_does_not_repeat_it,
    a_page_that_showed_something_else_is_refused,
]


def test_every_form_is_done_once_and_only_to_what_its_page_showed(
    client, callers, page_routes, settings
):
    faults, routes = [], acts_in(page_routes)
    for route in routes:
        # That page has its buttons only if there is a directory. They call no server.
        settings.LDAP = {"KIND": "openldap"} if route.name == "admin:directory_action" else {}
        sender = Sender(client, route, callers, page_routes)
        if not sender.page or "form_key" not in sender.open_tab().body:
            faults.append(f"{route}: has no form with `form_keys`")
            continue
        for rule in RULES:
            with undone():
                faults += [f"{route}: {fault}" for fault in rule(sender)]
    assert not faults, "\n".join(faults)
    assert "admin:restored" in {route.name for route in routes}


def test_every_api_call_obeys_idempotency_key_and_if_match(client, callers, api_routes):
    faults = []
    for route in acts_in(api_routes):
        caller = callers[route.role]
        retried = replace(route, headers={"Idempotency-Key": "first"})
        with undone():
            first = retried.call(client, caller)
            before, second = stored(), retried.call(client, caller)
            if first.status_code >= 300 or second.status_code != 409 or changed_since(before):
                faults.append(f"{route}: answered {first.status_code}, then {second.status_code}")
            elif second.json()["code"] != "repeated":
                faults.append(f"{route}: called its retry {second.json()['code']}")
        if route.args:
            row = get(None, f"{route.name.split('-')[0]}-detail", route.args[0])
            etag = row.send(client, caller).get("ETag", '"none"')
            for sent, right in [('"older"', {412}), (etag, {200, 201, 204})]:
                with undone():
                    answer = replace(route, headers={"If-Match": sent}).call(client, caller)
                if answer.status_code not in right:
                    faults.append(f"{route}: answered {answer.status_code} to If-Match: {sent}")
    assert not faults, "\n".join(faults)
