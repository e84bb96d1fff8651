"""Everyone who might call, in the groups that the tables name, and how each one calls."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

from django.conf import settings
from django.test import Client
from django.urls import resolve

from core_app.engine import password_links
from core_app.models import ApiToken, FeedKey, Person
from requests_app.views import shell
from scheduler_app.budgets import gateways
from scheduler_app.services.inventory import issue_token

NOBODY = set()
AUTHOR = {"student"}  # of the project's requests, and the holder of its allocations
LEADERS = {"pi", "deputy"}
TEAM = AUTHOR | LEADERS | {"teammate"}
ADMIN = {"sysadmin"}
STAFF = ADMIN | {"coordinator"}
OWNERS = AUTHOR | LEADERS
MANAGERS = OWNERS | ADMIN
READERS = TEAM | STAFF
OUTSIDERS = {"outsider", "former"}  # one leads another project; the other was a deputy of this one
VISITOR = {"visitor"}
INSIDERS = READERS | OUTSIDERS
PEOPLE = INSIDERS | VISITOR

# Each of these holds one secret, and has no session.
NODES = {"node", "other node"}
GATEWAY = {"gateway"}
PROMETHEUS = {"metrics token"}
WAIT_KEY, RELEASE_KEY, CALENDAR_KEY = {"wait key"}, {"release key"}, {"calendar key"}
INVITED = {"invitation"}
KEYS = NODES | GATEWAY | PROMETHEUS | WAIT_KEY | RELEASE_KEY | CALENDAR_KEY | INVITED

ANYONE = PEOPLE | KEYS | {"anonymous", "deactivated"}  # who was a sysadmin, and is still logged in


@dataclass
class Caller:
    secret: str = ""  # offered as a bearer token, and wherever an address takes a key
    session: str = ""


def callers(world, scene):
    def logged_in(person):
        client = Client()
        client.force_login(person)
        return Caller(ApiToken.issue(person), client.cookies[settings.SESSION_COOKIE_NAME].value)

    def key_in(path, name):
        return resolve(unquote(path).removeprefix(settings.PORTAL_URL)).kwargs[name]

    def key_in_line(line):
        return key_in(re.search(r"https?://[^?'\s]+", line)[0], "key")

    gone = world.person("gone", role="sysadmin")
    everyone = {role: logged_in(getattr(world, role)) for role in PEOPLE}
    everyone |= {"anonymous": Caller(), "deactivated": logged_in(gone)}
    Person.objects.filter(pk=gone.pk).update(is_active=False)
    secrets = {
        "node": issue_token(world.sysadmin, scene.node),
        "other node": issue_token(world.sysadmin, scene.new_node),
        "gateway": gateways.issue_token(world.sysadmin, scene.gateway),
        "metrics token": settings.METRICS_TOKEN,
        "wait key": key_in_line(shell.wait_line(scene.running, world.student)),
        "release key": key_in_line(shell.release_line(scene.running, world.student)),
        "calendar key": FeedKey.issue(world.student),
        "invitation": key_in(
            password_links.path_for(scene.invited, password_links.INVITATION), "token"
        ),
    }
    return everyone | {role: Caller(secret) for role, secret in secrets.items()}
