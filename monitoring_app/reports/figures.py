"""The figures of a report row, defined in docs/researchers/reports.md. None means unknown."""

from dataclasses import dataclass, field, fields
from math import ceil
from statistics import fmean, median

FROM_READINGS = ("used", "unused", "idle")


def share(part: float, whole: float | None) -> float | None:
    return 100 * part / whole if whole else None


@dataclass(slots=True)
class Figures:
    # In GPU-hours
    capacity: float | None = None
    held: float = 0
    off_hours: float = 0
    measured: float = 0
    used: float = 0
    idle: float = 0
    released: float = 0
    terminated: float = 0

    energy_kwh: float | None = None
    warnings: int = 0
    waits: dict[int, float] = field(default_factory=dict)  # in hours, by allocation

    # The GPU-hours of `held`, `measured` and `used` that were on loan
    loan_held: float = 0
    loan_measured: float = 0
    loan_used: float = 0

    def round_sums(self) -> None:
        """Drop the last digits, which depend on the order in which the database gave the rows.

        Otherwise 27.25 could show as 27.2 or 27.3, and rows with equal hours could change places.
        """
        for each in fields(self):
            if isinstance(value := getattr(self, each.name), float):
                setattr(self, each.name, round(value, 9))

    def stated(self, name: str) -> float | None:
        """The figure to show. A sum of readings is unknown if GPUs were held but never measured."""
        if name == "loan_used" and self.loan_held and not self.loan_measured:
            return None
        unmeasured = self.held and not self.measured
        return None if unmeasured and name in FROM_READINGS else getattr(self, name)

    @property
    def unused(self) -> float:
        return max(self.measured - self.used, 0)

    @property
    def unknown(self) -> float:
        return max(self.held - self.measured, 0)

    @property
    def utilization(self) -> float | None:
        return share(self.used, self.measured)

    @property
    def loan_utilization(self) -> float | None:
        return share(self.loan_used, self.loan_measured)

    @property
    def idle_share(self) -> float | None:
        return share(self.idle, self.measured)

    @property
    def measured_share(self) -> float | None:
        return share(self.measured, self.held)

    @property
    def occupancy(self) -> float | None:
        return share(self.held, self.capacity)

    @property
    def not_held(self) -> float | None:
        return None if self.capacity is None else max(self.capacity - self.held, 0)

    @property
    def working_hours(self) -> float:
        return self.held - self.off_hours

    @property
    def off_hours_share(self) -> float | None:
        return share(self.off_hours, self.held)

    @property
    def returned(self) -> float:
        return self.released + self.terminated

    @property
    def started(self) -> int:
        return len(self.waits)

    @property
    def wait_median(self) -> float | None:
        return median(self.waits.values()) if self.waits else None

    @property
    def wait_p90(self) -> float | None:
        """By the nearest-rank method, so the result is one of the real waits."""
        return sorted(self.waits.values())[ceil(self.started * 9 / 10) - 1] if self.waits else None

    @property
    def wait_mean(self) -> float | None:
        return fmean(self.waits.values()) if self.waits else None
