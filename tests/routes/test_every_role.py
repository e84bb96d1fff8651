"""Every route against every role. A new route needs a line in one of the tables in `tables/`."""

import re
from dataclasses import replace
from io import BytesIO
from urllib.parse import urlsplit
from zipfile import ZipFile, is_zipfile

import pytest
from django.contrib import messages
from django.db import connection

from core_app.models import ApiToken
from tests.pages.scene import ESCAPED, SECRET
from tests.routes import schema, urlconf
from tests.routes.roles import ANYONE, CALENDAR_KEY, OUTSIDERS, READERS, STAFF, VISITOR, Caller
from tests.routes.route import LOGIN
from tests.routes.scene import PUBLIC, undone

WRITE = re.compile(r'\s*(?:INSERT.*? INTO|UPDATE|DELETE FROM) "?(\w+)')
NAMES = ["student", "teammate", "sysadmin", "root", "GPU-", "fan"]  # people, accounts and faults


class Visit:
    """A call, with all that it did undone."""

    def __init__(self, client, route, role, caller):
        self.route, self.role, self.written = route, role, set()
        with undone(), connection.execute_wrapper(self._note):
            self.response = response = route.call(client, caller)
            self.text = text_of(response)
        self.written -= {"django_session"}
        sent_to = urlsplit(response.get("Location", "")).path
        self.answer = LOGIN if sent_to.endswith("/login/") else response.status_code

    def _note(self, execute, sql, *rest):
        if write := WRITE.match(sql):
            self.written.add(write[1])
        return execute(sql, *rest)


def text_of(response):
    content = response.getvalue()
    if is_zipfile(BytesIO(content)):
        with ZipFile(BytesIO(content)) as workbook:
            content = b"".join(map(workbook.read, workbook.namelist()))
    return content.decode(errors="replace")


def the_answer_is_the_stated_one(visit):
    if visit.answer not in (expected := visit.route.expected(visit.role)):
        yield f"answered {visit.answer}, not {' or '.join(map(str, expected))}"
    elif visit.role in visit.route.allowed:
        told = messages.get_messages(visit.response.wsgi_request)
        yield from (f"was told: {each}" for each in told if each.level == messages.ERROR)


def only_an_allowed_act_writes(visit):
    acts = visit.role in visit.route.allowed and visit.route.method != "GET"
    if visit.written and not acts:
        yield f"wrote to {sorted(visit.written)}"
    if acts and visit.route.writes and not visit.written:
        yield "wrote nothing"


def only_its_readers_read_the_project(visit):
    route, role = visit.route, visit.role
    if role in READERS | (CALENDAR_KEY & route.allowed):
        return
    private = ["1+1 secret", "a.html"]
    # These say who holds what, and the board also whose processes run there.
    if not (route.name in ("timeline", "v1:timeline", "board", "v1:board") and role in OUTSIDERS):
        private += ["Clinical"]
        private += NAMES if route.is_api and role in OUTSIDERS | VISITOR else []
    yield from (f"read {words!r}" for words in private if words in visit.text)


def peoples_text_stays_text(visit):
    if visit.response.get("Content-Type", "").startswith("text/html"):
        yield from (
            f"got {markup} as markup" for markup in (SECRET, PUBLIC) if markup in visit.text
        )


def the_api_keeps_to_its_schema(visit):
    if visit.route.name.startswith("v1:"):
        yield from schema.departures(visit.route, visit.response)


RULES = [
    the_answer_is_the_stated_one,
    only_an_allowed_act_writes,
    only_its_readers_read_the_project,
    peoples_text_stays_text,
    the_api_keeps_to_its_schema,
]


@pytest.mark.usefixtures("provider")
def test_every_route_answers_every_role_as_stated(client, callers, page_routes, api_routes):
    routes = page_routes + api_routes
    unstated = urlconf.served() - urlconf.reached(routes)
    assert not unstated, f"No table says who may call {sorted(unstated)}"
    assert callers.keys() == ANYONE

    faults, shown = [], set()
    for route in routes:
        for role in sorted(ANYONE):
            visit = Visit(client, route, role, callers[role])
            faults += [f"{route}: {role} {fault}" for rule in RULES for fault in rule(visit)]
            shown |= {route.name} if ESCAPED in visit.text else set()
    for route in unstated_methods(page_routes):
        visit = Visit(client, route, route.role, callers[route.role])
        faults += [f"{route}: {route.role} wrote to {table}" for table in visit.written]
    assert not faults, "\n".join(faults)
    assert len(shown) > 20  # so the text that is looked for is there to be found


def unstated_methods(routes):
    """A page's view takes any method: a GET where only a POST is stated, and the reverse."""
    stated = {(route.method, route.address()) for route in routes}
    others = [replace(each, method="POST" if each.method == "GET" else "GET") for each in routes]
    return [each for each in others if (each.method, each.address()) not in stated]


# All that a token from `gpu login` may change, and the routes that need no token.
LIMITED_WRITES = {
    *["POST v1:loans", "POST v1:allocation-release", "POST v1:extension-list"],
    *["POST v1:allocation-runs", "POST v1:run-heartbeat", "POST v1:run-finish"],
    *["POST v1:run-release", "POST v1:request-list", "PATCH v1:request-detail"],
    *["POST v1:request-submit", "POST v1:request-attachments", "POST v1:logout"],
    *["POST v1:login", "POST v1:login-token", "POST v1:allocation-shorten"],
}
LIMITED_CANNOT_READ = {
    *["v1:decision-list", "v1:decision-detail", "v1:report-usage", "v1:request-attachment"],
    *["v1:request-node-options", "v1:warning-countdown", "v1:gateway-quota"],
    *["v1:report-unbooked", "v1:person-list", "v1:person-detail"],
    *["v1:inbox-list", "v1:inbox-detail", "v1:timeline"],
}


@pytest.mark.usefixtures("provider")
def test_a_token_from_gpu_login_does_only_what_the_command_needs(
    world, client, callers, page_routes, api_routes
):
    world.stranger = world.person("stranger")  # a researcher with no project
    limited = {
        role: Caller(ApiToken.issue(getattr(world, role), is_limited=True))
        for role in ["student", "pi", "stranger", *STAFF]
    }
    faults = []
    for route in page_routes:
        visit = Visit(client, route, "sysadmin", limited["sysadmin"])
        if visit.answer not in route.expected("anonymous"):
            faults.append(f"{route}: answered {visit.answer}")
    for route in (each for each in api_routes if each.is_api):
        visits = {role: Visit(client, route, role, caller) for role, caller in limited.items()}
        answers = {role: visit.answer for role, visit in visits.items()}
        reads = route.method == "GET" and route.name not in LIMITED_CANNOT_READ
        if not (reads or f"{route.method} {route.name}" in LIMITED_WRITES):
            is_right = set(answers.values()) <= {401, 403}
            is_right &= not any(visit.written for visit in visits.values())
        else:
            is_right = answers["student"] in route.expected("student")
            is_right &= all(answers[role] == answers["stranger"] for role in STAFF)
            is_right &= not any("1+1 secret" in visits[role].text for role in STAFF)
        own_only = "v1:allocation-release", "v1:allocation-shorten", "v1:extension-list"
        if route.name in own_only and not reads:
            is_right &= answers["pi"] == 403  # the allocation is the student's
        if not is_right:
            faults.append(f"{route}: answered {answers}")
    assert not faults, "\n".join(faults)
