"""The checks of `doctor` and the status page. To add one, write a function and list it in CHECKS.

A check changes nothing, and every call that it makes has a timeout. The longer checks have their
own modules.
"""

import logging
import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing
from pathlib import Path

import redis
from django.conf import settings
from django.db import Error, connection
from django.db.migrations.executor import MigrationExecutor
from django.urls import reverse
from django.utils.translation import gettext as _

from cluster_portal.config import disk
from core_app.findings import Finding, Level, ago, fault, ok, warning
from core_app.models import Policy, Pulse
from core_app.utils.formats import one_line
from scheduler_app.backends import BACKENDS
from scheduler_app.checks import check_queue

from .chat_check import check_chat
from .directory_check import check_directory
from .health import is_sweep_recent
from .mail_check import check_mail
from .node_check import check_nodes

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 5  # for the broker


def check_database() -> Iterator[Finding]:
    subject = _("Database")
    try:
        pending = pending_migrations()
    except Error as error:
        fix = _("Start the database, and check DATABASE_URL and the free space on its disk.")
        yield fault(subject, one_line(str(error)), fix)
        return
    if pending:
        seen = _("Migrations not applied: %(names)s.") % {"names": ", ".join(pending[:3])}
        yield fault(subject, seen, _("Run `cluster-portal prepare`, or restart the portal."))
    else:
        yield ok(subject, _("%(server)s answers.") % {"server": connection.display_name})


def pending_migrations() -> list[str]:
    executor = MigrationExecutor(connection)
    plan = executor.migration_plan(executor.loader.graph.leaf_nodes())
    return [str(migration) for migration, _backwards in plan]


def sqlite_folder() -> Path | None:
    return Path(connection.settings_dict["NAME"]).parent if connection.vendor == "sqlite" else None


def check_storage() -> Iterator[Finding]:
    subject, database = _("Storage"), sqlite_folder()
    found = []
    for folder in dict.fromkeys([settings.DATA_DIR, database or settings.DATA_DIR]):
        if disk.is_full(folder):
            seen = _("There is no room left in %(folder)s.") % {"folder": folder}
            fix = _("Free some space on its disk, or raise the quota. The portal then carries on.")
            found.append(fault(subject, seen, fix))
    if database and (kind := disk.network_file_system(database)):
        seen = _(
            "The database is in %(folder)s, on a network file system (%(kind)s). "
            "SQLite's WAL is unsafe there, and the database can be corrupted."
        ) % {"folder": database, "kind": kind}
        fix = _("Stop the portal and move that folder to a local disk, or use PostgreSQL.")
        found.append(warning(subject, seen, fix))
    yield from found or [ok(subject, _("The data folder has room."))]


def check_broker() -> Iterator[Finding]:
    subject = _("Broker")
    try:
        if settings.REDIS_URL:
            with redis.Redis.from_url(settings.REDIS_URL, socket_timeout=TIMEOUT_SECONDS) as server:
                server.ping()
        else:
            uri = f"{settings.BROKER_FILE.as_uri()}?mode=rw"  # or a missing file would be created
            with closing(sqlite3.connect(uri, timeout=TIMEOUT_SECONDS, uri=True)) as file:
                file.execute("SELECT 1 FROM kombu_queue")
    except redis.RedisError as error:
        fix = _("Start Redis, and check REDIS_URL. The workers reconnect by themselves.")
        yield fault(subject, str(error), fix)
    except sqlite3.Error as error:
        fix = _("Restart `cluster-portal serve`, which makes this file anew.")
        yield fault(subject, f"{settings.BROKER_FILE}: {error}", fix)
    else:
        name = "Redis" if settings.REDIS_URL else "SQLite"
        yield ok(subject, _("%(server)s answers.") % {"server": name})


def check_sweep() -> Iterator[Finding]:
    pulses = Pulse.last_by_job()
    subject, last = _("Sweep"), pulses.get(Pulse.SWEEP)
    seen = _("It last ran %(ago)s.") % {"ago": ago(last)} if last else _("It has never run.")
    if is_sweep_recent(pulses.get(Pulse.FAILURE)):
        seen += " " + _("A part of it has just failed, so some deadlines may have been missed.")
        yield fault(subject, seen, _("The worker's log has the error. Each sweep tries again."))
    elif is_sweep_recent(last):
        yield ok(subject, seen)
    else:
        fix = _(
            "Until it runs, nothing starts or stops. It needs the broker, the worker and beat: "
            "read their logs, and restart them."
        )
        yield fault(subject, seen, fix)


def check_restore() -> Iterator[Finding]:
    if Policy.objects.exclude(restored_from=None).exists():
        seen = _(
            "The portal was restored from a backup. Until a sysadmin confirms it, no time limit, "
            "maintenance or idle rule stops anything."
        )
        link = reverse("admin:restored")
        fix = _("Check the running allocations at %(link)s, and confirm.") % {"link": link}
        yield Finding(Level.WARNING, _("Restore"), seen, fix, link)


CHECKS: dict[str, Callable[[], Iterable[Finding]]] = {
    "database": check_database,
    "storage": check_storage,
    "broker": check_broker,
    "sweep": check_sweep,
    "restore": check_restore,
    "mail": check_mail,
    "chat": check_chat,
    "ldap": check_directory,
    "nodes": check_nodes,
    "queue": check_queue,
    **{name: check for backend in BACKENDS.values() for name, check in backend.CHECKS.items()},
}


def run_checks(names: Collection[str] = ()) -> list[Finding]:
    """Run the named checks, or all. A check that raises is a fault, and the others still run."""
    findings: list[Finding] = []
    for name in names or CHECKS:
        try:
            findings.extend(CHECKS[name]())
        except Error:
            seen = _("It could not be checked without the database.")
            findings.append(fault(name, seen, _("Repair the database first.")))
        except Exception as error:
            logger.exception("The check %s failed", name)
            seen = f"{type(error).__name__}: {error}"
            findings.append(fault(name, seen, _("The check itself failed: read the portal's log.")))
    return findings
