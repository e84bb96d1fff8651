import csv
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError
from django.utils import translation
from tqdm import tqdm

from core_app.models import Policy
from core_app.spreadsheets.command import TableCommand
from core_app.spreadsheets.sheets import TableError, escape_formula
from scheduler_app.planner import Cluster, Machine
from scheduler_app.queries.snapshot import from_timestamp
from scheduler_app.simulation.jobs import OPTIONAL, REQUIRED, Job, read_jobs
from scheduler_app.simulation.strategies import (
    Firmness,
    Run,
    first_come_first_served,
    portal_backfill,
)
from scheduler_app.simulation.summary import summary
from scheduler_app.spreadsheets.node_file import COLUMNS, read_nodes


class Command(TableCommand):
    help = (
        "Replays a trace of jobs through the planner. Prints CSV "
        "(id,nodes,gpus,submitted,start,end) and a summary, needs no set-up and stores nothing."
    )
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        for option, columns in [
            ("--nodes", ",".join(COLUMNS)),
            ("--jobs", f"{','.join(REQUIRED)}, and optionally {','.join(OPTIONAL)}"),
        ]:
            parser.add_argument(
                option, type=Path, required=True, metavar="FILE", help=f"CSV or xlsx: {columns}"
            )
        parser.add_argument(
            "--strategy",
            choices=["backfill", "fcfs"],
            default="backfill",
            help="the portal's own queue (default), or strict order of arrival as a baseline",
        )
        parser.add_argument(
            "--no-turns",
            action="store_true",
            help="rank equals in order of submission, even if the jobs have a project",
        )

    @translation.override("en")
    def handle(self, *args: Any, **options: Any) -> None:
        with _reading(options["nodes"]):
            nodes = read_nodes(options["nodes"])
        machines = [node.machine for node in nodes]
        with _reading(options["jobs"]):
            jobs = read_jobs(options["jobs"], machines)

        replay = _replay(options["strategy"], machines, jobs, options["no_turns"])
        progress = tqdm(replay, total=len(jobs), unit="job", leave=False, disable=None)
        runs = sorted(progress, key=lambda run: run.job.claim.id)

        writer = csv.writer(self.stdout, lineterminator="\n")
        writer.writerow(["id", "nodes", "gpus", "submitted", "start", "end"])
        for run in runs:
            names = "+".join(nodes[node].name for node in sorted(run.slot.shares))
            times = map(_utc, (run.job.submitted, run.slot.start, run.end))
            gpus = run.job.claim.demand.gpus
            writer.writerow([escape_formula(run.job.name), escape_formula(names), gpus, *times])
        for line in summary(runs, sum(machine.gpus for machine in machines)):
            self.stderr.write(line, style_func=str)  # not in the red of errors


@contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        yield
    except TableError as error:
        raise CommandError(f"{file}: {error}") from None


def _replay(
    strategy: str, machines: list[Machine], jobs: list[Job], no_turns: bool
) -> Iterator[Run]:
    policy = Policy()  # the defaults: there may be no database
    cluster = Cluster(
        now=min(job.submitted for job in jobs),
        nodes=dict(enumerate(machines)),
        working_hours=policy.working_hours,
        gap=int(policy.holder_gap.total_seconds()),
    )
    if strategy == "fcfs":
        return first_come_first_served(cluster, jobs)
    firmness = Firmness(policy.firm_within.total_seconds(), policy.firm_after.total_seconds())
    fair_turns = not no_turns and any(job.project for job in jobs)
    return portal_backfill(cluster, jobs, firmness, fair_turns)


def _utc(timestamp: int) -> str:
    return f"{from_timestamp(timestamp):%Y-%m-%dT%H:%M:%SZ}"
