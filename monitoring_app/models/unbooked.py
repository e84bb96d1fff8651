"""Use of GPUs without a booking, its hours, and the stops that sysadmins order."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any, Self
from urllib.parse import urlencode

from django.db import models
from django.urls import reverse

from core_app.models import Mail, Policy
from monitoring_app.rules import unbooked
from scheduler_app.models import Allocation, Gpu, Node


def longest_gap(policy: Policy) -> timedelta:
    """If two checks of a use are further apart, the time between them was not observed."""
    return max(policy.fresh_for, 2 * policy.minute)


def name_of(process: Mapping[str, Any]) -> str:
    if container := process.get("container"):
        return f"Docker {container[:12]}"
    return " ".join([f"PID {process['pid']}", *process.get("name", "").split()])


def stop_target(process: Mapping[str, Any]) -> dict[str, Any]:
    """The fields that name a process in a stop. Unlike a pid alone, they are never reused."""
    names = ["container"] if process.get("container") else ["pid", "started"]
    return {name: process.get(name) for name in names}


def stop_query(process: Mapping[str, Any]) -> str:
    """`stop_target` as a query string. Empty for a 0.2.0 worker, which obeys no such stop."""
    return "" if process.get("started") is None else urlencode(stop_target(process))


class UnbookedUseQuerySet(models.QuerySet["UnbookedUse"]):
    def going_on(self, policy: Policy, now: datetime) -> Self:
        """Those that have lasted long enough to be told, and were there at a recent check."""
        return (
            self.filter(seen_at__gt=now - longest_gap(policy))
            .exclude(told="")
            .exclude(processes=[])
        )


class UnbookedUse(models.Model):
    """One account on one GPU that it has not booked. The row is deleted when that is over."""

    gpu = models.ForeignKey(Gpu, models.CASCADE, related_name="+", db_index=False)
    account = models.CharField(max_length=255, blank=True)  # empty if the node could not tell
    since = models.DateTimeField()
    # Times of listings: the last that was checked, and the last that showed it.
    checked_at = models.DateTimeField()
    seen_at = models.DateTimeField()
    seen_for = models.DurationField(default=timedelta)
    # Their pid, start, name and container, and as `since` a timestamp of when each was first seen.
    processes = models.JSONField(default=list)
    kind = models.CharField(max_length=10, default=unbooked.Kind.FREE.value)
    holds_up = models.ForeignKey(Allocation, models.SET_NULL, null=True, related_name="+")

    told = models.CharField(max_length=10, blank=True)  # its `kind` in the last notice
    told_at = models.DateTimeField(null=True)
    # The mail that announced the stop. It is cleared if the stop is called off.
    announcement = models.ForeignKey(Mail, models.SET_NULL, null=True, related_name="+")
    unobserved = models.DurationField(default=timedelta)  # since that mail
    stopping = models.BooleanField(default=False)

    objects = UnbookedUseQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["gpu", "account"], name="one_use_per_gpu_and_account")
        ]

    def __str__(self) -> str:
        return f"{self.account or '?'} · {self.gpu}"

    def get_absolute_url(self) -> str:
        return reverse("unbooked-use", args=[self.gpu.node_id])

    @property
    def process_names(self) -> str:
        names = list(dict.fromkeys(map(name_of, self.processes)))
        return ", ".join(names[:3]) + ("…" if names[3:] else "")

    def stop_time(self, policy: Policy, now: datetime) -> datetime | None:
        """The earliest time of its stop, if one was announced."""
        if self.announcement is None:
            return None
        accepted_at = self.announcement.accepted_at or now
        return unbooked.stop_time(accepted_at, self.unobserved, policy.minute)


class UnbookedTime(models.Model):
    """The GPU time that one account was seen to use without a booking, on one node and day."""

    day = models.DateField()  # in local time
    node = models.ForeignKey(Node, models.CASCADE, related_name="+")
    account = models.CharField(max_length=255, blank=True)
    seconds = models.FloatField(default=0)
    holding_up_seconds = models.FloatField(default=0)  # on a GPU that was held or needed

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["day", "node", "account"], name="one_time_per_day")
        ]

    def __str__(self) -> str:
        return f"{self.day} · {self.node} · {self.account}"


class StopOrder(models.Model):
    """A sysadmin's order to stop a process or a container. It is deleted once that is seen gone."""

    gpu = models.ForeignKey(Gpu, models.CASCADE, related_name="+")  # one that it was on
    process = models.JSONField()  # as the node listed it
    ordered_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"{self.process['user'] or '?'} · {name_of(self.process)}"

    def stands_on(self, node: Node, policy: Policy) -> bool:
        """Switching enforcement off withdraws it for good, and so does a restore."""
        if policy.restored_from and self.ordered_at <= policy.restored_from:
            return False  # its container may have been started again since
        return node.enforced_since is not None and node.enforced_since <= self.ordered_at
