"""The admin's home page, as `cluster_portal.checklist` gave it."""

from datetime import datetime
from typing import Any

from cluster_portal.status.attention import needs_attention
from cluster_portal.status.checklist import setup_steps
from core_app.models import Mail, Policy

SETUP = ("done", "steps_done", "test_mail", "without_unix_name", "observed_nodes")


def attention(policy: Policy, now: datetime) -> dict[str, Any]:
    return needs_attention(policy, now) | {"failing_mail": Mail.objects.failing().first()}


def first_page(policy: Policy, now: datetime) -> dict[str, Any]:
    return setup_steps() | attention(policy, now)
