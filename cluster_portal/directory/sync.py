"""Runs a sync: reads the directory with no lock, imports its answer, and tells the sysadmins."""

import logging
import threading
from collections.abc import Collection
from dataclasses import asdict
from datetime import timedelta

from django.db import connection
from django.urls import reverse
from django.utils import timezone

from core_app.directory.listing import Account, DirectoryError, Listing
from core_app.engine import outbox
from core_app.engine.lock import plan_lock
from core_app.errors import Refused
from core_app.models import DirectorySync, Person, Project
from core_app.models.people import DIRECTORY
from core_app.preconditions import require

from .importer import DirectoryImport
from .notes import fingerprint, stored_notes
from .plan import Plan

logger = logging.getLogger(__name__)

TELL_OUTAGE_AFTER = timedelta(hours=1)
OUTAGE = "outage"  # in `DirectorySync.told`
MAX_NOTES_MAILED = 20

_running = threading.Lock()


def start_if_due() -> threading.Thread | None:
    """Sync in a thread of the sweep's worker, which every installation has.

    The worker goes on sweeping while the thread waits for the directory.
    """
    if not DirectorySync.is_due(timezone.now()) or not _running.acquire(blocking=False):
        return None
    thread = threading.Thread(target=_sync_in_thread, name="directory", daemon=True)
    thread.start()
    return thread


def _sync_in_thread() -> None:
    try:
        sync_directory(None)
    except Refused as error:
        logger.warning("Nothing was synced. %s", error)
    except Exception:
        logger.exception("The directory sync failed")
    finally:
        _running.release()
        connection.close()


def preview_sync() -> DirectoryImport:
    job = DirectoryImport(_read())
    job.run(None, save=False)
    return job


def sync_directory(actor: Person | None) -> DirectoryImport:
    """Raises `DirectoryError`, and changes nobody, unless the directory answers in full."""
    started = timezone.now()
    DirectorySync.objects.update_or_create(pk=1, defaults={"tried_at": started})
    try:
        listing = _read()
    except DirectoryError as error:
        _record_failure(error)
        raise
    with plan_lock() as (_policy, now):
        state = DirectorySync.current()
        if state.synced_at and started < state.synced_at <= now:
            raise Refused("A later sync has already finished.")
        state.synced_at, state.listing = started, asdict(listing)
        state.failure, state.cause, state.failing_since = "", "", None
        state.told = [each for each in state.told if each != OUTAGE]
        return _import(actor, state, DirectoryImport(listing))


def confirm_sync(actor: Person, _shown: DirectorySync, confirmed: str = "") -> None:
    """Make the changes that wait. They come from the stored answer, so they are those shown."""
    require(actor.is_sysadmin)
    with plan_lock():
        state = DirectorySync.current()
        _import(actor, state, DirectoryImport(_stored_listing(state), confirmed))


def refresh_held() -> None:
    """Store what waits now. It can change between syncs, as when GPUs are given back."""
    with plan_lock() as (_policy, now):
        state = DirectorySync.current()
        if state.held and (held := Plan(_stored_listing(state), now).held) != stored_notes(
            state.held
        ):
            state.held = held
            state.save(update_fields=["held"])
            DirectorySync.ask_for_run()  # to make the changes that no longer wait


def _stored_listing(state: DirectorySync) -> Listing:
    accounts = [Account(**each) for each in state.listing.get("accounts", [])]
    return Listing(accounts, state.listing.get("groups", {}))


def ask_for_sync(actor: Person, _shown: DirectorySync) -> None:
    """The worker does it, because a button's view holds the plan's lock."""
    require(actor.is_sysadmin)
    DirectorySync.ask_for_run()


def _read() -> Listing:
    from core_app.directory.server import read_listing

    groups = Project.objects.exclude(directory_group="").values_list("directory_group", flat=True)
    return read_listing(sorted(set(groups)))


def _import(actor: Person | None, state: DirectorySync, job: DirectoryImport) -> DirectoryImport:
    job.run(actor, save=True, reason=DIRECTORY)
    state.held, state.problems = job.held, job.plan.problems
    waiting = [account.id for account in job.plan.waiting]
    topics = {*waiting, *(fingerprint([note]) for note in job.held)}
    if topics - set(state.told):
        _tell_sysadmins(held=job.held, waiting=len(waiting))
    state.told = sorted(topics | ({OUTAGE} & set(state.told)))
    state.save()
    return job


def _record_failure(error: DirectoryError) -> None:
    with plan_lock() as (_policy, now):
        state = DirectorySync.current()
        state.failure, state.cause = error.what, error.cause
        state.failing_since = since = state.failing_since or now
        if now - since >= TELL_OUTAGE_AFTER and OUTAGE not in state.told:
            state.told.append(OUTAGE)
            outbox.notify_sysadmins("directory_down", reverse("admin:directory"), sync=state)
        state.save()


def _tell_sysadmins(held: Collection[object], waiting: int) -> None:
    shown = list(held)[:MAX_NOTES_MAILED]
    page = reverse("admin:directory")
    outbox.notify_sysadmins("directory_waits", page, held=len(held), shown=shown, waiting=waiting)
