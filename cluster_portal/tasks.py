"""The Celery tasks. Their schedule is in `celery.py`."""

from celery.signals import task_prerun
from django.conf import settings
from django.db import close_old_connections

from cluster_portal import clock
from cluster_portal import sweep as deadlines
from cluster_portal.celery import SLURM_QUEUE, app, call_options
from cluster_portal.config import broker
from cluster_portal.directory.sync import start_if_due
from core_app.chat import delivery as chat
from core_app.engine import mail_delivery
from scheduler_app.backends.slurm.sync.reconcile import has_nodes_to_reconcile, reconcile


@task_prerun.connect
def drop_broken_connection(**_: object) -> None:
    """Connections are reused, so drop one that broke when the database restarted."""
    close_old_connections()


@app.task
def sweep() -> None:
    deadlines.sweep()
    # Queued here and not by beat: with no Slurm node, that queue has no worker.
    if has_nodes_to_reconcile():
        reconcile_slurm.apply_async(**call_options(settings.SWEEP_SECONDS, SLURM_QUEUE))
    deliver_chat()


@app.task
def reconcile_slurm() -> None:
    if clock.is_trusted():
        reconcile()


@app.task
def deliver_mail() -> None:
    mail_delivery.deliver_due()


def deliver_chat() -> None:
    """It waits for no service, so it needs no task of its own."""
    if chat.has_work() and clock.is_trusted():  # a jump would expire every queued message
        chat.start_due()


@app.task
def sync_directory() -> None:
    if settings.LDAP:
        start_if_due()


@app.task
def tidy_broker() -> None:
    broker.delete_delivered()


@app.task
def simulate_nodes() -> None:
    if settings.DEMO:
        from cluster_portal.demo.nodes import report_all

        report_all()
