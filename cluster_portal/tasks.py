"""What beat calls. `celery.py` says how often."""

from celery.signals import task_prerun
from django.conf import settings
from django.db import close_old_connections

from cluster_portal import broker
from cluster_portal import sweep as deadlines
from cluster_portal.celery import app
from cluster_portal.core import outbox


@task_prerun.connect
def drop_broken_connection(**_: object) -> None:
    """Connections are reused, and one must not stay dead after the database restarts."""
    close_old_connections()


@app.task
def sweep() -> None:
    deadlines.sweep()


@app.task
def deliver_mail() -> None:
    outbox.deliver_due()


@app.task
def tidy_broker() -> None:
    broker.delete_delivered()


@app.task
def simulate_nodes() -> None:
    if settings.DEMO:
        from cluster_portal.demo.nodes import report_all

        report_all()
