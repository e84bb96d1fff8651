"""How long the jobs of a replay waited, and how much of the cluster they used."""

from collections.abc import Iterator, Sequence
from math import ceil
from statistics import fmean

from .strategies import Run


def summary(runs: Sequence[Run], gpus: int) -> Iterator[str]:
    yield f"{'Priority':<8}{'Jobs':>8}{'Mean wait':>13}{'95th percentile':>18}"
    for priority in sorted({run.job.claim.priority for run in runs}):
        yield _waits(f"P{priority}", [run for run in runs if run.job.claim.priority == priority])
    yield _waits("All", runs)
    used = sum(run.job.claim.demand.gpus * run.job.runs_for for run in runs)
    span = max(run.end for run in runs) - min(run.job.submitted for run in runs)
    share = used / (gpus * span) if span else 0
    yield f"GPU time used: {share:.1%} of {gpus:,} GPUs over {span / 3600:,.1f} h"


def _waits(label: str, runs: Sequence[Run]) -> str:
    hours = sorted((run.slot.start - run.job.submitted) / 3600 for run in runs)
    nearest_rank = ceil(len(hours) * 95 / 100)
    return f"{label:<8}{len(hours):>8,}{fmean(hours):>11,.1f} h{hours[nearest_rank - 1]:>16,.1f} h"
