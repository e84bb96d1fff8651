"""Stops a short error of the system clock from ending allocations.

A clock jump looks the same as an outage of the portal. After either, the sweep waits 30 seconds,
which is enough for a wrong clock to be corrected.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from core_app.engine import mail_delivery
from core_app.engine.lock import plan_lock
from core_app.models import Mail, Pulse
from scheduler_app.engine.node_lock import lock_nodes
from scheduler_app.models import Allocation, Gpu, Node

logger = logging.getLogger(__name__)

WAIT_AFTER_JUMP = timedelta(seconds=30)


def _longest_gap() -> timedelta:
    return max(WAIT_AFTER_JUMP, timedelta(seconds=3 * settings.SWEEP_SECONDS))


@contextmanager
def checked_clock() -> Iterator[bool]:
    """Wrap each sweep in this. It yields whether the clock can be trusted."""
    pulses = Pulse.last_by_job()
    now, began = timezone.now(), time.monotonic()
    last, jumped_at = pulses.get(Pulse.CLOCK, now), pulses.get(Pulse.JUMP)
    gap = now - last
    # A long gap means a jump only if the earlier sweeps were running on schedule.
    was_on_schedule = pulses.get(Pulse.PACE) == last
    if gap < -_longest_gap() or (was_on_schedule and gap > _longest_gap()):
        logger.warning("The clock jumped, or the portal was down, from %s to %s", last, now)
        Pulse.beat(Pulse.JUMP, jumped_at := now)
    waiting = jumped_at is not None and now - jumped_at < WAIT_AFTER_JUMP
    if jumped_at and not waiting:
        _correct_future_times()
    try:
        yield not waiting
    finally:
        # Limit it with the monotonic clock, or a jump during this sweep would go unnoticed.
        ended = min(timezone.now(), now + timedelta(seconds=time.monotonic() - began))
        Pulse.beat(Pulse.CLOCK, ended)
        if timedelta(0) < gap <= _longest_gap() or (was_on_schedule and not gap):
            Pulse.beat(Pulse.PACE, ended)


def is_trusted() -> bool:
    """Whether the clock can be trusted, for a task that a sweep has just queued."""
    pulses, now = Pulse.last_by_job(), timezone.now()
    return Pulse.JUMP not in pulses and abs(now - pulses.get(Pulse.CLOCK, now)) <= _longest_gap()


def _correct_future_times() -> None:
    """Reset the timestamps in the future that reports and services stored during the jump."""
    with plan_lock() as (policy, _now):
        lock_nodes(Node.objects.all())  # or a report stored after `now` would be corrected too
        now = timezone.now()
        Gpu.objects.filter(observed_at__gt=now).update(observed_at=now, processes=None)
        Node.objects.filter(seen_at__gt=now).update(seen_at=now - policy.fresh_for)
        Node.objects.filter(reported_until__gt=now).update(reported_until=policy.floor_minute(now))
        Allocation.objects.filter(ordered_at__gt=now).update(ordered_at=now)
        Allocation.objects.filter(stopped_at__gt=now).update(stopped_at=now)
        unsent = Mail.objects.filter(state=Mail.State.QUEUED)
        unsent.filter(next_attempt_at__gt=now + mail_delivery.MAX_RETRY_DELAY).update(
            next_attempt_at=now
        )
        Pulse.objects.filter(at__gt=now).update(at=now)
        Pulse.objects.filter(job=Pulse.JUMP).delete()
