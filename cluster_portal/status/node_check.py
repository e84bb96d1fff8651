"""Checks that each node reports, can read its GPUs, and has the memory that the portal expects."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from django.db.models import Count, Max, Q, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from core_app.findings import Finding, Level, ago, ok, warning
from core_app.models import Policy
from scheduler_app.models import Gpu, HealthFinding, Node
from scheduler_app.models.inventory import Fault
from scheduler_app.queries.occupancy import gpus_with_leftover_memory

MAX_NODES_LISTED = 30  # with more nodes than this, the healthy ones share one line


def check_nodes() -> Iterator[Finding]:
    policy, now = Policy.objects.first() or Policy(), timezone.now()
    confirmed = Q(gpus__status=Gpu.Status.CONFIRMED)
    rows = Node.objects.order_by("name").annotate(
        confirmed_gpus=Count("gpus", filter=confirmed),
        measured_mib=Max("gpus__memory_mib", filter=confirmed),
    )
    by_node = defaultdict(list)
    for gpu in _problem_gpus(policy, now).select_related("node"):
        by_node[gpu.node_id].append(gpu)

    findings = [_report_finding(node, by_node[node.pk], now - policy.fresh_for) for node in rows]
    if not findings:
        yield warning(_("Nodes"), _("There are none."), _("Add a node in the admin."))
    if len(findings) > MAX_NODES_LISTED:
        count = sum(finding.level == Level.OK for finding in findings)
        yield ok(_("Nodes"), _("%(count)s report, and can read all their GPUs.") % {"count": count})
        findings = [finding for finding in findings if finding.level != Level.OK]
    yield from findings

    memory = [finding for node in rows for finding in _memory_findings(node, by_node[node.pk])]
    yield from memory[:MAX_NODES_LISTED]
    yield from _health_findings()


def _health_findings() -> Iterator[Finding]:
    in_their_nodes_line = [HealthFinding.Code.SILENT, HealthFinding.Code.GPU_LOST]
    found = HealthFinding.objects.open().exclude(code__in=in_their_nodes_line)
    fix = _("Repair it, or overrule the finding on the node's page.")
    for each in found.for_lists()[:MAX_NODES_LISTED]:
        yield Finding(Level.WARNING, each.place, f"{each.text}.", fix, each.get_absolute_url())


def _problem_gpus(policy: Policy, now: datetime) -> QuerySet[Gpu]:
    """GPUs that have a fault, or that have memory in use with no process (`leaks`)."""
    leaks = Q(pk__in=gpus_with_leftover_memory(policy, now).values("pk"))
    faulty = ~Q(fault="") & ~Q(status=Gpu.Status.RETIRED)
    return Gpu.objects.filter(faulty | leaks).annotate(leaks=leaks)


def _report_finding(node: Any, problem_gpus: list[Gpu], fresh_since: datetime) -> Finding:
    seen, fix = _state_and_fix(node, problem_gpus, fresh_since)
    if not fix:
        level = Level.OK
    elif node.confirmed_gpus and not node.out_of_service_since:
        level = Level.FAULT
    else:  # not urgent: the node is under repair, or it is the portal's host and has no GPUs
        level = Level.WARNING
    return Finding(level, _subject(node), seen, fix, node.get_absolute_url())


def _state_and_fix(node: Node, problem_gpus: list[Gpu], fresh_since: datetime) -> tuple[str, str]:
    """The fix is empty if the node is healthy."""
    if node.seen_at is None:
        return _("It has never reported."), _("Start its worker with the line on the node's page.")
    seen = _("It last reported %(ago)s.") % {"ago": ago(node.seen_at)}
    if node.seen_at < fresh_since:
        return seen, _(
            "On the node, read `journalctl -u cluster-portal-node`. Its worker must be running, "
            "reach the portal and hold a token that is not revoked."
        )
    if node.fault:
        return f"{seen} {node.get_fault_display()}.", _driver_fix(node.fault)
    if gpus := [gpu for gpu in problem_gpus if gpu.fault]:
        faults = " ".join(f"GPU {gpu.index}: {gpu.get_fault_display()}." for gpu in gpus)
        return f"{seen} {faults}", _driver_fix(gpus[0].fault)
    return seen, ""


def _driver_fix(kind: str) -> str:
    if kind in (Fault.NO_LIBRARY, Fault.NO_DRIVER, Fault.NO_GPUS):
        return _("If it has GPUs, install or load NVIDIA's driver until `nvidia-smi` lists them.")
    if kind == Fault.NOT_SUPPORTED:
        return _("Switch MIG off on that GPU, or retire it on the node's page.")
    return _("Look at `nvidia-smi` and `dmesg` on the node, and reboot it when its jobs allow.")


def _memory_findings(node: Any, problem_gpus: list[Any]) -> Iterator[Finding]:
    for gpu in problem_gpus:
        if gpu.leaks:
            seen = _("%(size)s MiB in use with no process") % {"size": gpu.leftover_mib}
            fix = _("On the node, `fuser -v /dev/nvidia*` shows what holds it.")
            yield Finding(Level.WARNING, str(gpu), f"{seen}.", fix, node.get_absolute_url())
    # Version 0.2.0 read a GH200's memory size from its name, and stored 0 for an unknown size.
    too_large = node.measured_mib and node.vram_gb > node.measured_mib / 1024 * 1.25
    if node.confirmed_gpus and (too_large or not node.vram_gb):
        seen = _("Its VRAM per GPU is entered as %(size)s GB, which its GPUs do not have.")
        seen %= {"size": node.vram_gb}
        fix = _("Correct it on the node's page.")
        yield Finding(Level.WARNING, _subject(node), seen, fix, node.get_absolute_url())


def _subject(node: Node) -> str:
    return _("Node %(name)s") % {"name": node.name}
