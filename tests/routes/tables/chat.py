"""Chat channels. A coordinator reads them, and only a sysadmin changes or tests one."""

from tests.routes.roles import ADMIN
from tests.routes.route import form, post
from tests.routes.tables.admin import model


def channels(world, s):
    button = "admin:core_chatchannel_action"
    entered = {"address": "json://127.0.0.1/hook", "language": "es"}
    return [
        *model(s.channel, add=entered | {"readers": "sysadmins"}, delete=True),
        post(ADMIN, button, s.channel, "test"),
        *form(ADMIN, button, s.channel, "change", body=entered),
    ]


TABLES = [channels]
