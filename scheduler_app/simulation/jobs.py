"""Reads a trace of jobs: `id,submitted,gpus,hours`, and some optional columns."""

from collections import Counter
from collections.abc import Collection
from math import ceil
from pathlib import Path
from typing import NamedTuple

from core_app.rules.working_hours import ANY_TIME
from core_app.spreadsheets.sheets import TableError
from core_app.spreadsheets.tables import Row, Table, aliases
from core_app.utils.folding import folded
from core_app.utils.formats import one_line
from core_app.utils.numbers import HOURS
from scheduler_app.planner import Claim, Demand, Machine
from scheduler_app.spreadsheets.demand_columns import (
    DEMAND_ALIASES,
    read_flexibility,
    read_model,
    read_priority,
)

REQUIRED = ("id", "submitted", "gpus", "hours")
OPTIONAL = ("actual_hours", "priority", "gpu_model", "flexibility", "project")
ALIASES = DEMAND_ALIASES | aliases(
    id="trabajo",
    submitted="enviado, fecha de envío",
    actual_hours="horas reales",
    project="proyecto",
)
MAX_JOB_HOURS = 8760  # the most that the policy's longest continuous time can be set to


class Job(NamedTuple):
    name: str
    submitted: int
    runs_for: int  # at most the claim's length, since the time limit stops it
    claim: Claim
    project: str = ""


def read_jobs(file: Path, machines: Collection[Machine]) -> list[Job]:
    """Read the jobs in the file's order. Refuse a job that can never fit those machines."""
    jobs: list[Job] = []
    lines: dict[str, int] = {}
    projects: dict[str, str] = {}  # each one's first spelling
    largest = _largest_by_model(machines)
    for row in Table(file, REQUIRED, OPTIONAL, aliases=ALIASES):
        name = row.text("id")
        if lines.setdefault(name, row.line) != row.line:
            raise row.error("id", f"is also on row {lines[name]}")
        submitted = _submitted(row)
        length = _seconds(row, "hours")
        if not length:
            raise row.error("hours", "must be more than 0")
        runs_for = min(_seconds(row, "actual_hours"), length) if row.get("actual_hours") else length
        claim = Claim(
            id=row.line,
            demand=_demand(row, largest),
            length=length,
            priority=read_priority(row),
            submitted=submitted,
            flexibility=read_flexibility(row) or ANY_TIME,
        )
        project = one_line(row.text("project")) if row.get("project") else ""
        project = projects.setdefault(folded(project), project)
        jobs.append(Job(name, submitted, runs_for, claim, project))
    if not jobs:
        raise TableError("the file has a header, but no jobs")
    return jobs


def _submitted(row: Row) -> int:
    if not row.text("submitted")[:4].isdigit():
        raise row.error("submitted", "is not a date and time such as 2027-03-01T14:30:00-03:00")
    time = row.time("submitted")
    if time.tzinfo is None:
        raise row.error("submitted", "has no offset: end it with Z for UTC, or as in -03:00")
    return ceil(time.timestamp())


def _seconds(row: Row, column: str) -> int:
    hours = row.number(column, HOURS)
    if hours < 0:
        raise row.error(column, "is negative")
    if hours > MAX_JOB_HOURS:
        raise row.error(column, f"is more than a year ({MAX_JOB_HOURS} h)")
    return max(round(hours * 3600), 1) if hours else 0


def _largest_by_model(machines: Collection[Machine]) -> dict[str, int]:
    """The most GPUs that one job can have. Its nodes must be of one model and VRAM."""
    together: Counter[tuple[str, int]] = Counter()
    for machine in machines:
        together[machine.gpu_model.casefold(), machine.vram_gb] += machine.gpus
    largest = {"": max(together.values())}
    for (model, _vram), gpus in together.items():
        largest[model] = max(gpus, largest.get(model, 0))
    return largest


def _demand(row: Row, largest: dict[str, int]) -> Demand:
    gpus, model = row.count("gpus"), read_model(row).casefold()
    if model not in largest:
        models = ", ".join(sorted(filter(None, largest))).upper()
        raise row.error("gpu_model", f"can never fit: the nodes have {models}")
    if gpus > largest[model]:
        kind = f"{row.get('gpu_model')} GPUs" if model else "GPUs of one model"
        raise row.error("gpus", f"can never fit: at most {largest[model]} {kind} work together")
    return Demand(gpus, model)
