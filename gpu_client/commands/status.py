"""`gpu status`."""

from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from gpu_client import credentials, output
from gpu_client.errors import Failure
from gpu_client.language import gettext as _
from gpu_client.language import gettext_noop, ngettext
from gpu_client.lookups import LIVE_STATES

from . import board

Row = dict[str, Any]

KINDS = {
    "loan": gettext_noop("loan"),
    "approved": gettext_noop("approved"),
    "trial": gettext_noop("trial"),
}
ALLOCATION_STATES = {
    "queued": gettext_noop("queued"),
    "starting": gettext_noop("starting"),
    "active": gettext_noop("active"),
    "paused": gettext_noop("paused"),
    "stopping": gettext_noop("stopping"),
}
OPEN_REQUESTS = {
    "draft": gettext_noop("draft"),
    "awaiting_pi": gettext_noop("awaiting the PI"),
    "submitted": gettext_noop("submitted"),
    "in_review": gettext_noop("in review"),
    "changes_requested": gettext_noop("changes requested"),
    "trial": gettext_noop("on trial"),
}


def status(options: Namespace) -> None:
    portal = credentials.connect()
    wanted = {"search": " ".join(options.words), "state": options.state}
    query = {name: value for name, value in wanted.items() if value}
    with ThreadPoolExecutor() as pool:
        gpus = pool.submit(board.fetch, portal, query, options.all or options.json)
        availability = pool.submit(portal.get, "loans/availability/")
        me = portal.get("me/")
        if me["role"] == "visitor":  # who may read only the board's counts
            counts = {"url": portal.url, "username": me["username"], "board": gpus.result()}
            return output.show(counts, *_only_board(counts["board"], options.all))
        mine = {"requester": me["username"]}
        requests = pool.submit(portal.rows, "requests/", state=list(OPEN_REQUESTS), **mine)
        allocations = portal.rows("allocations/", state=LIVE_STATES, **mine)
    data = {"url": portal.url, "username": mine["requester"], "availability": availability.result()}
    data |= {"allocations": allocations, "requests": requests.result(), "board": gpus.result()}
    if query:
        lines = _only_board(data["board"], options.all)
    else:
        lines = board.lines(data["board"], options.all) if data["board"] else []
        lines += _free(data["availability"], options.all)
        lines += [*_allocations(allocations), *_requests(data["requests"])]
    output.show(data, *lines)


def _only_board(found: Row | None, everything: bool) -> list[str]:
    if found is None:
        raise Failure(_("This portal does not list its GPUs, so there is nothing to search."))
    return board.lines(found, everything)[:-1] or [_("No GPU matches.")]


def _section(title: str, headings: list[str], rows: list[list[Any]]) -> list[str]:
    return [output.styled(title, output.BOLD), *output.table(headings, rows)]


def _free(availability: Row, everything: bool) -> list[str]:
    nodes = availability["nodes"]
    if len(nodes) > board.NODES_SHOWN and not everything:
        best_first = sorted(nodes, key=lambda n: (not (n["lending"] and n["free"]), -n["free"]))
        nodes = best_first[: board.NODES_SHOWN]
    rows = [
        [
            node["name"],
            f"{node['gpu_model']} ({node['vram_gb']} GB)",
            f"{node['free']}/{node['gpus']}",
            _free_until(node),
            node["note"],
        ]
        for node in nodes
    ]
    headings = [_("NODE"), "GPU", _("FREE"), _("UNTIL"), _("NOTE")]
    lines = _section(_("Free GPUs"), headings, rows) if rows else [_("There are no nodes yet.")]
    if more := len(availability["nodes"]) - len(nodes):
        lines.append(_("and %s more") % more)
    if availability["can_borrow"]:
        count = availability["max_gpus"]
        advice = ngettext(
            "You can borrow %(count)s GPU for up to %(hours)s h: `gpu run -- COMMAND`.",
            "You can borrow up to %(count)s GPUs for up to %(hours)s h: `gpu run -- COMMAND`.",
            count,
        ) % {"count": count, "hours": f"{float(availability['max_hours']):g}"}
    else:
        advice = availability["why_not"]
    if count := availability["waiting"]:
        advice += " " + ngettext("%s loan is waiting.", "%s loans are waiting.", count) % count
    return [*lines, "", output.clean(advice)]


def _free_until(node: Row) -> str:
    if not node["lending"]:
        return _("by request only")
    if not node["free"]:
        return ""
    until = node["free_until"]
    return output.when_and_how_long(until) if until else _("nothing planned")


def _allocations(allocations: list[Row]) -> list[str]:
    if not allocations:
        return ["", _("You have no allocations.")]
    rows = [
        [
            row["code"],
            _(KINDS[row["kind"]]),
            _(ALLOCATION_STATES[row["state"]]),
            row["gpus"],
            ", ".join(row["nodes"]),
            _time(row),
            output.shortened(row["title"]),
        ]
        for row in allocations
    ]
    headings = [_("CODE"), _("KIND"), _("STATE"), "GPU", _("NODE"), _("TIME"), _("TITLE")]
    waiting = [row for row in allocations if row["state"] == "queued" and row["wait_reason_text"]]
    reasons = [output.clean(f"{row['code']}: {row['wait_reason_text']}") for row in waiting]
    return ["", *_section(_("Your allocations"), headings, rows), *reasons]


def _time(row: Row) -> str:
    if row["state"] in ("queued", "starting"):
        return _("from %s") % output.when_and_how_long(row["starts_at"]) if row["starts_at"] else ""
    if row["state"] == "stopping" or not row["ends_at"]:
        return ""
    return _("until %s") % output.when_and_how_long(row["ends_at"])


def _requests(requests: list[Row]) -> list[str]:
    rows = [
        [row["code"], _(OPEN_REQUESTS[row["state"]]), row["gpus"], output.shortened(row["title"])]
        for row in requests
    ]
    headings = [_("CODE"), _("STATE"), "GPU", _("TITLE")]
    return ["", *_section(_("Your open requests"), headings, rows)] if rows else []
