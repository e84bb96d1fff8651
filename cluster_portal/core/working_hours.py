"""When an allocation may be planned to start, given the flexibility boxes that it ticked."""

from collections.abc import Container
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo


class Flexibility(NamedTuple):
    nights: bool = False
    weekends: bool = False
    holidays: bool = False


ANY_TIME = Flexibility(nights=True, weekends=True, holidays=True)


@dataclass(frozen=True)
class WorkingHours:
    zone: ZoneInfo
    opens: time
    closes: time
    holidays: Container[date]

    def next_start(self, moment: datetime, flexibility: Flexibility) -> datetime:
        """The first instant, from `moment` on, for which every box that applies is ticked."""
        local = moment.astimezone(self.zone)
        day = local.date()
        if self._allows(day, flexibility) and (flexibility.nights or local.time() < self.closes):
            return max(moment, self._first_start(day, flexibility))
        day += timedelta(days=1)
        while not self._allows(day, flexibility):
            day += timedelta(days=1)
        return self._first_start(day, flexibility)

    def _allows(self, day: date, flexibility: Flexibility) -> bool:
        return (flexibility.weekends or day.weekday() < 5) and (
            flexibility.holidays or day not in self.holidays
        )

    def _first_start(self, day: date, flexibility: Flexibility) -> datetime:
        return self._at(day, time.min if flexibility.nights else self.opens)

    def _at(self, day: date, clock: time) -> datetime:
        return datetime.combine(day, clock, self.zone).astimezone(UTC)
