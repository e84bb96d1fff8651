"""How long the jobs of a replay waited, and how much of the cluster they used."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import ceil
from statistics import fmean
from unicodedata import normalize

from core_app.utils.formats import printable

from .strategies import Run

LABEL_WIDTH = 8


def summary(runs: Sequence[Run], gpus: int) -> Iterator[str]:
    yield _heading("Priority")
    for priority in sorted({run.job.claim.priority for run in runs}):
        yield _waits(f"P{priority}", [run for run in runs if run.job.claim.priority == priority])
    yield _waits("All", runs)
    used = sum(run.job.claim.demand.gpus * run.job.runs_for for run in runs)
    span = max(run.end for run in runs) - min(run.job.submitted for run in runs)
    share = used / (gpus * span) if span else 0
    yield f"GPU time used: {share:.1%} of {gpus:,} GPUs over {span / 3600:,.1f} h"
    if any(run.job.project for run in runs):
        yield ""
        yield from _by_project(runs)


def _by_project(runs: Sequence[Run]) -> Iterator[str]:
    projects = defaultdict(list)
    for run in runs:
        name = printable(normalize("NFC", run.job.project))
        projects[name or "(none)"].append(run)
    width = max(LABEL_WIDTH, *map(len, projects))
    yield _heading("Project", width)
    for name in sorted(projects, key=str.casefold):
        yield _waits(name, projects[name], width)


def _heading(label: str, width: int = LABEL_WIDTH) -> str:
    return f"{label:<{width}}{'Jobs':>8}{'Mean wait':>13}{'95th percentile':>18}"


def _waits(label: str, runs: Sequence[Run], width: int = LABEL_WIDTH) -> str:
    hours = sorted((run.slot.start - run.job.submitted) / 3600 for run in runs)
    percentile = hours[ceil(len(hours) * 95 / 100) - 1]  # by nearest rank
    return f"{label:<{width}}{len(hours):>8,}{fmean(hours):>11,.1f} h{percentile:>16,.1f} h"
