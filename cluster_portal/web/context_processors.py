"""Template context for the top bar and the footer of every page."""

from functools import cache
from typing import Any, NamedTuple

from django.conf import settings
from django.db import connection
from django.http import HttpRequest
from django.utils import timezone

from core_app.utils.raw_sql import sql_datetime
from core_app.web.pagination import CappedCount
from scheduler_app.models import MaintenanceWindow
from scheduler_app.models.maintenance import AHEAD_SQL

MAX_UNREAD = 99

# Plain SQL, because every page runs it and the ORM would take 2 ms more, in two queries.
# It returns the next three maintenance windows, or one row with a null id if there are none.
# It also says whether any node lends, so that offering Borrow now takes no query.
_TOP_BAR = f"""
    SELECT mail.unread, w.id, w.starts_at, w.ends_at, w.reason, (
        SELECT COALESCE({{concatenate}}(node.name, ','), '')
        FROM scheduler_app_maintenancewindow_nodes link
        JOIN scheduler_app_node node ON node.id = link.node_id
        WHERE link.maintenancewindow_id = w.id
    ) AS names, EXISTS (
        SELECT 1 FROM scheduler_app_node WHERE lending AND enforced_since IS NOT NULL
    ) AS any_node_lends
    FROM (
        SELECT COUNT(*) AS unread FROM (
            SELECT 1 FROM core_mail WHERE recipient_id = %s AND read_at IS NULL LIMIT %s
        ) counted
    ) mail
    LEFT JOIN scheduler_app_maintenancewindow w ON {AHEAD_SQL}
    ORDER BY w.starts_at, w.id LIMIT 3
"""


class TopBar(NamedTuple):
    unread: int
    banners: list[dict[str, Any]]


def top_bar(person_id: int | None) -> TopBar:
    return _top_bar_from(_top_bar_rows(person_id))


def _top_bar_rows(person_id: int | None) -> list[Any]:
    concatenate = "GROUP_CONCAT" if connection.vendor == "sqlite" else "STRING_AGG"
    sql = _TOP_BAR.format(concatenate=concatenate)
    parameters = [person_id, MAX_UNREAD + 1, sql_datetime(timezone.now())]
    return list(MaintenanceWindow.objects.raw(sql, parameters))


def _top_bar_from(rows: list[Any]) -> TopBar:
    now = timezone.now()
    banners = [
        {
            "pk": window.pk,
            "starts_at": window.starts_at,
            "ends_at": window.ends_at,
            "reason": window.reason,
            "names": window.names,
            "is_under_way": window.starts_at <= now,
            "node_names": ", ".join(sorted(window.names.split(","))),
        }
        for window in rows
        if window.pk
    ]
    unread = rows[0].unread
    return TopBar(CappedCount(MAX_UNREAD) if unread > MAX_UNREAD else unread, banners)


def every_page(request: HttpRequest) -> dict[str, Any]:
    context = {
        "demo": settings.DEMO,
        "mail_server": settings.MAIL_SERVER,
        "has_directory": bool(settings.LDAP),
        "time_zone": settings.TIME_ZONE,
    }
    person = getattr(request, "user", None)
    if person is None or not person.is_authenticated:
        return context
    # Lazy, so that a fragment with no top bar makes no query.
    rows = cache(lambda: _top_bar_rows(person.pk))
    bar = cache(lambda: _top_bar_from(rows()))
    return context | {
        "banners": lambda: bar().banners,
        "unread": lambda: bar().unread,
        "any_node_lends": lambda: rows()[0].any_node_lends,
    }
