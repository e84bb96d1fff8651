"""The cost of one minute's whole traffic on a large cluster, through the real endpoint.

    DATABASE_URL=postgres://…/an_empty_database python benchmarks/monitoring.py

In a minute, each node sends one report with readings and vitals and three without, and every rule
is applied to them. The database is filled with nodes of 8 GPUs, all held, and with their last hour
of readings.

To measure version 0.2.0, run this same file from that version's folder, with `PYTHONPATH=.`. That
version gets no vitals, and has only the idle rule.
"""

# ruff: noqa: E402, T201
import argparse
import json
import os
import random
import resource
import runpy
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime, timedelta
from importlib import import_module
from itertools import cycle
from pathlib import Path
from statistics import median

import django
import psutil
import time_machine

os.environ |= {"PORTAL_DATA_DIR": tempfile.mkdtemp(), "SECRET_KEY": "for this benchmark only"}
os.environ["DJANGO_SETTINGS_MODULE"] = "cluster_portal.settings"
django.setup()

from django.conf import settings
from django.core.management import call_command
from django.db import connection, transaction
from django.utils import timezone


def alias_modules_of_release(*paths: str) -> None:
    """Make these modules of 0.2.0 importable under the paths and names that they have now."""
    table = runpy.run_path(str(Path(__file__).parents[1] / "portal_compat" / "names.py"))
    for old, new in table["MOVED_MODULES"].items():
        if new in paths:
            module = sys.modules[new] = import_module(old)
            for name, path in table["MOVED_NAMES"].get(old, {}).items():
                setattr(module, path.rpartition(".")[2], getattr(module, name))


IS_0_2_0 = not Path("portal_compat").is_dir() and Path("cluster_portal").is_dir()
if IS_0_2_0:
    alias_modules_of_release(
        "core_app.models",
        "core_app.models.tokens",
        "monitoring_app.engine.idle_enforcement",
        "monitoring_app.engine.rollup",
        "scheduler_app.engine.sweep",
    )

from core_app.models import Person, Policy, Project
from core_app.models.tokens import digest
from monitoring_app.engine.idle_enforcement import sweep as idle_sweep
from monitoring_app.engine.rollup import sweep as rollup_sweep
from monitoring_app.models import Reading, Usage, Watch
from monitoring_app.node.protocol import REPORT_PATH
from scheduler_app.engine.sweep import sweep as scheduler_sweep
from scheduler_app.models import Allocation, Gpu, Holding, Node, Placement

if not IS_0_2_0:
    from core_app.queries.departures import whose_requester_left
    from monitoring_app.engine import health, unbooked, waste
    from monitoring_app.models import HealthWatch, Peak
    from monitoring_app.rules.health.ports import ERROR_COUNTERS

MINUTE, HOUR = timedelta(minutes=1), timedelta(hours=1)
LAYOUTS = {"mixed": [[8], [4, 4], [4, 2, 1, 1], [2, 2, 1, 1, 1, 1]], "single": [[1] * 8]}
IDLE_EVERY = 10  # one node in so many is idle
QUEUED = 200
REPORTS = 4  # of each node, in a minute
SWEEPS = 12  # in a minute
BOOTED = time.time() - 86_400


def utilization(node: int) -> float:
    return round(random.uniform(0, 5) if node % IDLE_EVERY == 0 else random.uniform(40, 100), 2)


def process_of(node: Node, index: int) -> dict[str, object]:
    """Its memory changes in every report, so no listing is an exact copy of the last."""
    process = {"pid": 900 + index, "user": node.name.replace("n", "u"), "protected": False}
    if not IS_0_2_0:
        process |= {"name": "python", "started": 1000.0}
    return process | {"stopped": False, "memory_mib": random.randrange(30_000)}


@transaction.atomic
def fill(count: int, layout: str) -> list[Node]:
    now = timezone.now()
    people = Person.objects.bulk_create(
        Person(username=f"u{n}", unix_name=f"u{n}") for n in range(count)
    )
    projects = Project.objects.bulk_create(Project(name=each.username, pi=each) for each in people)
    hardware = {"gpu_model": "A100", "vram_gb": 40, "cpus": 64, "ram_gb": 512}
    hardware |= {"enforced_since": now - HOUR, "signals_everyone": True}
    nodes = Node.objects.bulk_create(
        Node(name=f"n{n}", token_hash=digest(f"n{n}"), **hardware) for n in range(count)
    )
    for node, project, sizes in zip(nodes, projects, cycle(LAYOUTS[layout])):
        gpus = Gpu.objects.bulk_create(
            Gpu(
                node=node,
                uuid=f"GPU-{node}-{index}",
                index=index,
                status="confirmed",
                processes=[process_of(node, index)],
                busy_since=now - HOUR,
            )
            for index in range(8)
        )
        length = random.randint(30, 200) * HOUR
        start = now - 2 * HOUR
        slot = {"starts_at": start, "ends_at": start + length, "duration": length}
        slot |= {"queued_at": start, "judged_from": now - HOUR, "ran_a_process": True}
        allocations = Allocation.objects.bulk_create(
            Allocation(project=project, requester=project.pi, gpus=size, state="active", **slot)
            for size in sizes
        )
        Placement.objects.bulk_create(
            Placement(allocation=a, node=node, gpus=a.gpus, cpus=1, ram_gb=1, storage_gb=0)
            for a in allocations
        )
        Holding.objects.bulk_create(
            Holding(allocation=a, gpu=gpus.pop()) for a in allocations for _ in range(a.gpus)
        )
    Allocation.objects.bulk_create(
        Allocation(
            project=project,
            requester=project.pi,
            gpus=random.choice([1, 2, 4, 8]),
            duration=random.randint(4, 72) * HOUR,
        )
        for project in random.choices(projects, k=QUEUED)
    )
    return nodes


def fill_last_hour(until: datetime) -> None:
    insert = f"""
        INSERT INTO {Reading._meta.db_table}
            (gpu_id, minute, utilization, samples, memory_mib, power_w)
        SELECT id, %s, CASE WHEN node_id %% {IDLE_EVERY} = 0 THEN %s ELSE %s END, 12, 30000, 250
        FROM {Gpu._meta.db_table}
    """
    with connection.cursor() as cursor:
        for back in range(65, 0, -1):
            minute = connection.ops.adapt_datetimefield_value(until - back * MINUTE)
            cursor.execute(insert, [minute, utilization(IDLE_EVERY), utilization(1)])
        cursor.execute("VACUUM ANALYZE" if connection.vendor == "postgresql" else "ANALYZE")


def vitals_of(node: Node, uuids: list[str], at: datetime) -> dict[str, object]:
    """A healthy node with 8 ports and 3 disks, and a job on each GPU."""
    gpu = {"temperature_c": random.randint(50, 70), "power_limit_w": 400.0, "recovery_action": 0}
    gpu |= dict.fromkeys(["rows_pending", "rows_failed"], False) | {"ecc_errors": 0}
    gpu |= dict.fromkeys(["thermal_slowdown", "power_slowdown"], False)
    counters = dict.fromkeys(["link_downed", *ERROR_COUNTERS], 1)
    port = {"up": True, "rate_gbps": 400.0, "counters": counters}
    load = {"user": process_of(node, 0)["user"], "cores": 0.9, "ram_mib": 900}
    return {
        "boot": "first",
        "uptime": at.timestamp() - BOOTED,
        **{"cpu_percent": random.uniform(5, 15), "ram_used_mib": 9000, "ram_total_mib": 524_288},
        "gpus": [{"uuid": uuid, **gpu} for uuid in uuids],
        "ports": [{"name": f"mlx5_{number}/1", **port} for number in range(8)],
        "disks": [{"mount": f"/{n}", "used_mib": at.minute, "free_mib": 9000} for n in range(3)],
        "loads": [{"gpus": [uuid], **load} for uuid in uuids],
    }


def report_of(node: Node, minutes: list[datetime], at: datetime) -> str:
    uuids = [f"GPU-{node}-{index}" for index in range(8)]
    host = {"hostname": node.name, "cpus": 64, "ram_gb": 512, "driver": "580", "user": "root"}
    gpus = [
        {"uuid": uuid, "index": index, "name": "NVIDIA A100", "memory_mib": 40960, "fault": ""}
        | {"used_mib": 30_000, "processes": [process_of(node, index)]}
        for index, uuid in enumerate(uuids)
    ]
    readings = [
        {"uuid": uuid, "minute": minute.isoformat(), "utilization": utilization(node.pk)}
        | {"samples": 12, "memory_mib": 30_000, "power_w": 250.0}
        for minute in minutes
        for uuid in uuids
    ]
    return json.dumps(
        {"host": host | {"signals_everyone": True}, "fault": "", "gpus": gpus}
        | {"observed_at": at.isoformat(), "readings": readings}
        | ({"vitals": vitals_of(node, uuids, at)} if minutes and not IS_0_2_0 else {})
    )


@contextmanager
def web_server() -> Iterator[tuple[int, psutil.Process]]:
    """As `serve` starts it."""
    listener = socket.create_server(("127.0.0.1", 0))
    command = [sys.executable, "-m", "gunicorn", "cluster_portal.wsgi", "--log-level=warning"]
    command += [f"--bind=fd://{listener.fileno()}", f"--workers={settings.WEB_WORKERS}"]
    command += ["--threads=4", "--preload", "--no-control-socket"]
    with subprocess.Popen(command, pass_fds=[listener.fileno()]) as server:
        try:
            yield listener.getsockname()[1], psutil.Process(server.pid)
        finally:
            server.terminate()


def post_all(port: int, nodes: list[Node], minutes: list[datetime], at: datetime) -> float:
    """Send one report from each node. Returns the seconds that the portal took to answer all."""

    # A plain socket, because an HTTP library would take much of the CPU that is being measured.
    def post(request: bytes) -> None:
        with socket.create_connection(("127.0.0.1", port)) as link, link.makefile("rb") as reply:
            link.sendall(request)
            answer = reply.read()
        assert answer.startswith(b"HTTP/1.1 200"), answer

    def request_of(node: Node) -> bytes:
        body = report_of(node, minutes, at)
        return (
            f"POST {REPORT_PATH} HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n"
            f"Authorization: Bearer {node}\r\nContent-Type: application/json\r\n"
            f"Content-Length: {len(body)}\r\n\r\n{body}"
        ).encode()

    requests = [request_of(node) for node in nodes]
    with ThreadPoolExecutor(8) as pool:
        return timed(lambda: list(pool.map(post, requests)))


def measure_minute(port: int, nodes: list[Node], minute: datetime) -> float:
    """The listings are dated 15 s apart, so holders are rechecked as often as in a real minute."""
    first, *later = (minute + n * MINUTE / REPORTS for n in range(1, REPORTS + 1))
    stored = post_all(port, nodes, [minute], first)
    with time_machine.travel(first + MINUTE):  # as soon as the readings are in
        judged = timed(idle_sweep)
        watched = 0.0 if IS_0_2_0 else timed(apply_other_rules)
    assert IS_0_2_0 or (HealthWatch.objects.count() == len(nodes) and Peak.objects.exists())
    assert Reading.objects.filter(minute=minute).count() == 8 * len(nodes)
    assert Watch.objects.filter(cursor=minute + MINUTE).count() == Watch.objects.count() > 0
    others = [post_all(port, nodes, [], at) for at in later]
    total = stored + judged + watched + sum(others)
    print(
        f"With readings {stored:.1f} s, without {' + '.join(f'{each:.1f}' for each in others)} s,"
        f" idle rule {judged:.1f} s, other rules {watched:.1f} s: {total:.1f} s",
        flush=True,
    )
    return total


def apply_other_rules() -> None:
    for _turn in range(SWEEPS):
        health.sweep()
        unbooked.sweep()
        waste.sweep()


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def roll_up_all() -> None:
    Node.objects.update(unsummed_from=timezone.now() - 5 * MINUTE)
    while Node.objects.exclude(unsummed_from=None).exists():
        rollup_sweep()


def bytes_a_row(model: type[Reading | Usage]) -> float:
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_total_relation_size(%s)", [model._meta.db_table])
        return float(cursor.fetchone()[0]) / model.objects.count()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1250)
    parser.add_argument("--layout", choices=LAYOUTS, default="mixed")
    parser.add_argument("--minutes", type=int, default=3)
    options = parser.parse_args()
    random.seed(1)
    call_command("migrate", verbosity=0)
    if Person.objects.exists():
        sys.exit("This needs an empty database.")
    nodes, policy = fill(options.nodes, options.layout), Policy.current()
    # The minutes to measure are already over, so there is no need to wait for the clock.
    until = policy.floor_minute(timezone.now()) - options.minutes * MINUTE
    fill_last_hour(until)
    Node.objects.update(reported_until=until)
    Gpu.objects.update(observed_at=until)
    running = Allocation.objects.running().count()
    print(f"{8 * len(nodes)} GPUs on {len(nodes)} nodes, {running} allocations, {QUEUED} queued")
    with web_server() as (port, server):
        post_all(port, nodes, [], until)  # to warm up
        scheduler_sweep()
        with time_machine.travel(until + MINUTE / REPORTS):
            idle_sweep()  # the hour before
        assert Watch.objects.filter(cursor=until).count() == running
        with connection.cursor() as cursor:
            cursor.execute("ANALYZE")
        totals = [measure_minute(port, nodes, until + n * MINUTE) for n in range(options.minutes)]
        print(f"A minute's whole traffic: {median(totals):.1f} s (median of {len(totals)})")
        print(f"The scheduler's sweep: {timed(scheduler_sweep):.2f} s")
        if not IS_0_2_0:
            search = timed(lambda: list(whose_requester_left(Allocation.objects.live())))
            print(f"The search for requesters who have left: {search:.3f} s")
        print(f"Rolling up every node: {timed(roll_up_all):.1f} s")
        web = max(worker.memory_info().rss for worker in server.children()) / 2**20
    own = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    print(f"Memory: {web:.0f} MB a web worker, {own:.0f} MB at most in the process that judged")
    if connection.vendor == "postgresql":
        print(
            f"A minute's row: {bytes_a_row(Reading):.0f} B; an hour's: {bytes_a_row(Usage):.0f} B"
        )


if __name__ == "__main__":
    main()
