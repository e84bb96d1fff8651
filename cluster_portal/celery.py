"""The Celery app and its beat schedule. Every task is periodic, and safe to lose or repeat."""

import os
import warnings
from typing import Any

from celery import Celery
from celery.exceptions import SecurityWarning
from celery.signals import setup_logging
from django.conf import settings

from cluster_portal.config import broker

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "cluster_portal.settings")
os.environ.setdefault("CELERY_SKIP_CHECKS", "1")  # `migrate` runs them, and they import every view

MAIN_QUEUE = "portal"
MAIL_QUEUE = "mail"  # it has its own worker, so a slow mail server cannot delay the sweep
SLURM_QUEUE = "slurm"  # its worker runs on a machine that has Slurm's client


def call_options(seconds: float, queue: str) -> dict[str, Any]:
    # Tasks expire, so that they do not pile up while a worker is busy.
    return {"queue": queue, "expires": max(2 * seconds, 5)}


def every(seconds: float, task: str, queue: str = MAIN_QUEUE) -> dict[str, Any]:
    options = call_options(seconds, queue)
    return {task: {"task": f"cluster_portal.tasks.{task}", "schedule": seconds, "options": options}}


def timetable() -> dict[str, Any]:
    entries = every(settings.SWEEP_SECONDS, "sweep")
    if settings.MAIL_SERVER:
        entries |= every(settings.SWEEP_SECONDS, "deliver_mail", MAIL_QUEUE)
    if settings.LDAP:
        entries |= every(2 * settings.SWEEP_SECONDS, "sync_directory")
    if settings.DEMO:
        entries |= every(10, "simulate_nodes")
    if not settings.REDIS_URL:
        entries |= every(12 * settings.SWEEP_SECONDS, "tidy_broker")
    return entries


app = Celery("cluster_portal", include=["cluster_portal.tasks"])
app.conf.update(
    **broker.options(),
    accept_content=["json"],
    beat_schedule=timetable(),
    beat_scheduler="celery.beat:Scheduler",  # no state file: the deadlines are in the database
    broker_connection_max_retries=None,
    broker_connection_retry_on_startup=True,
    task_default_queue=MAIN_QUEUE,
    task_ignore_result=True,
    worker_enable_remote_control=False,
    CELERY_DB_REUSE_MAX=1000,  # or every task opens a new connection
)
# Celery tells a root user to pass --uid, but `serve` has no such option.
warnings.filterwarnings("ignore", category=SecurityWarning)


@setup_logging.connect
def keep_djangos_logging(**_: object) -> None:
    """Celery replaces Django's logging configuration unless this signal has a receiver."""
