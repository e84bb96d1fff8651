"""Folds samples into one reading per GPU and minute, and keeps those not yet delivered.

Times are seconds since the epoch, on the portal's clock.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime
from statistics import fmean

from monitoring_app.node.protocol import MAX_JOBS, MAX_READINGS, Reading
from monitoring_app.node.snapshot import SeenGpu

KEEP_SECONDS = 3600


def iso(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat()


@dataclass
class Tally:
    utilization: list[int] = field(default_factory=list)
    used_mib: list[int] = field(default_factory=list)
    power_w: list[float] = field(default_factory=list)
    slurm_jobs: set[tuple[str, str]] = field(default_factory=set)

    def add(self, gpu: SeenGpu) -> None:
        for process in gpu["processes"] or []:
            job = process["identity"] and process["identity"]["slurm_job"]
            if job and len(self.slurm_jobs) < MAX_JOBS:
                self.slurm_jobs.add((job, process["user"]))
        if gpu["utilization"] is not None and 0 <= gpu["utilization"] <= 100:
            self.utilization.append(gpu["utilization"])
        if gpu["used_mib"] is not None:
            self.used_mib.append(gpu["used_mib"])
        if gpu["power_w"] is not None:
            self.power_w.append(gpu["power_w"])

    def reading(self, uuid: str, minute: int) -> Reading:
        reading: Reading = {
            "uuid": uuid,
            "minute": iso(minute),
            "utilization": fmean(self.utilization) if self.utilization else None,
            "samples": len(self.utilization),
            "memory_mib": max(self.used_mib, default=None),
            "power_w": round(fmean(self.power_w), 1) if self.power_w else None,
        }
        if self.slurm_jobs:
            reading["slurm_jobs"] = [{"id": j, "user": user} for j, user in sorted(self.slurm_jobs)]
        return reading


class Minutes:
    def __init__(self, seconds: int) -> None:
        self.seconds = seconds
        self.tallies: dict[int, dict[str, Tally]] = {}
        self.last_forgotten: int | None = None

    def add(self, moment: float, gpus: list[SeenGpu]) -> None:
        minute = int(moment // self.seconds) * self.seconds
        # A slow reply sets our clock back a little, perhaps into a minute already delivered.
        if minute == self.last_forgotten:
            return
        for gpu in gpus:
            self.tallies.setdefault(minute, defaultdict(Tally))[gpu["uuid"]].add(gpu)
        for old in [each for each in self.tallies if each < minute - KEEP_SECONDS]:
            del self.tallies[old]

    def finished(self, now: float) -> list[int]:
        """The oldest whole minutes that are over, as many as fit in one report."""
        batch, readings = [], 0
        for minute in sorted(self.tallies):
            readings += len(self.tallies[minute])
            if minute + self.seconds > now or readings > MAX_READINGS:
                break
            batch.append(minute)
        return batch

    def readings(self, minutes: list[int]) -> list[Reading]:
        return [
            tally.reading(uuid, minute)
            for minute in minutes
            for uuid, tally in self.tallies[minute].items()
        ]

    def forget(self, minutes: list[int]) -> None:
        for minute in minutes:
            del self.tallies[minute]
            self.last_forgotten = minute
