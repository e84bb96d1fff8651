"""The idle rule (§7.2 of the policy), applied one minute at a time.

The policy: a job whose GPU utilization averages under 10% for more than 4 continuous hours gets a
warning. If that is not corrected within 2 more hours, the job is paused or terminated.

docs/policy.md gives the portal's exact reading of those words, and `step` follows it. The numbers
in the comments here are the defaults. The portal and `replay_utilization` both call `step`, which
reads no clock and no database.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from math import fsum


@dataclass(frozen=True, slots=True)
class Rule:
    """The policy's numbers. The threshold is a percentage, and the others are minutes."""

    threshold: float = 10  # utilization under this is idle
    warn_after: int = 240  # the policy's 4 hours
    remind_after: int = 60  # into the countdown
    act_after: int = 120  # the policy's 2 hours: the length of the countdown
    correction_window: int = 30  # averaged to see whether a warning is corrected
    idle_now_window: int = 5  # averaged to see whether the allocation is idle now
    lapse_after: int = 16  # unknown minutes in a row that end a stretch


@dataclass(frozen=True, slots=True)
class Minute:
    utilization: float | None  # None means unknown, which is never taken as zero
    fresh: bool = True  # it is the latest, and recent. Nothing is sent or stopped on an old one
    after_acceptance: bool = False  # it began after the mail server accepted the warning


@dataclass(frozen=True, slots=True)
class Stretch:
    """A period of idleness. An allocation that is not in one has None instead."""

    known: int = 0  # how many of its minutes have a valid reading
    recent: tuple[float, ...] = ()  # the utilization of its latest known minutes, oldest first
    known_in_a_row: int = 0
    unknown_in_a_row: int = 0
    warned: bool = False
    known_since_acceptance: int = 0  # the countdown
    reminded: bool = False
    unknown: int = 0  # how many of its minutes have no valid reading


class Event(StrEnum):
    WARN = "warn"
    REMIND = "remind"
    ACT = "act"  # pause or terminate. It repeats each minute, as the action may have to wait
    CORRECTED = "corrected"
    LAPSED = "lapsed"


def is_valid(reading: float | None) -> bool:
    return reading is not None and 0 <= reading <= 100


def minute_value(readings: Sequence[float | None]) -> float | None:
    """The mean over an allocation's own GPUs. It is unknown if any has no valid reading."""
    valid = [reading for reading in readings if reading is not None and is_valid(reading)]
    return average(valid) if valid and len(valid) == len(readings) else None


def average(values: Sequence[float]) -> float:
    # Rounded, so that a floating-point error never puts a steady 10.0 under 10.
    return round(fsum(values) / len(values), 6)


def step(
    stretch: Stretch | None, minute: Minute, rule: Rule
) -> tuple[Stretch | None, Event | None]:
    """Apply the rule to the next minute. Returns the new stretch, and what the portal must do."""
    # A stretch begins with a minute under 10%.
    if stretch is None:
        if minute.utilization is None or minute.utilization >= rule.threshold:
            return None, None
        stretch = Stretch()

    if minute.utilization is None:
        return _unknown_minute(stretch, rule)
    stretch = _add_known_minute(stretch, minute.utilization, rule)
    if stretch.warned:
        return _after_warning(stretch, minute, rule)
    return _before_warning(stretch, minute, rule)


def _before_warning(
    stretch: Stretch, minute: Minute, rule: Rule
) -> tuple[Stretch | None, Event | None]:
    # The stretch ends when its latest 240 known minutes average 10% or more. A short burst of work
    # is not enough.
    if not _averages_under_threshold(stretch, rule.warn_after, rule):
        return None, None

    # Warn when it has more than 240 known minutes, and the allocation is idle now.
    if stretch.known > rule.warn_after and minute.fresh and idle_now(stretch, rule):
        return replace(stretch, warned=True), Event.WARN
    return stretch, None


def _after_warning(
    stretch: Stretch, minute: Minute, rule: Rule
) -> tuple[Stretch | None, Event | None]:
    # The warning is corrected when the latest 30 known minutes average 10% or more.
    if not _averages_under_threshold(stretch, rule.correction_window, rule):
        return None, Event.CORRECTED

    # The countdown starts when the mail server accepts the warning.
    if not minute.after_acceptance:
        return stretch, None
    stretch = replace(stretch, known_since_acceptance=stretch.known_since_acceptance + 1)

    # A minute that arrives late is counted, but it never causes a reminder or an action.
    if not minute.fresh:
        return stretch, None

    # Act after 120 known minutes of the countdown, if the allocation is idle now.
    if stretch.known_since_acceptance >= rule.act_after and idle_now(stretch, rule):
        return replace(stretch, reminded=True), Event.ACT

    # Remind once, after 60 known minutes of the countdown.
    if stretch.known_since_acceptance >= rule.remind_after and not stretch.reminded:
        return replace(stretch, reminded=True), Event.REMIND
    return stretch, None


def _unknown_minute(stretch: Stretch, rule: Rule) -> tuple[Stretch | None, Event | None]:
    # An unknown minute counts towards neither the 4 hours nor the 2 hours.
    stretch = replace(
        stretch,
        known_in_a_row=0,
        unknown_in_a_row=stretch.unknown_in_a_row + 1,
        unknown=stretch.unknown + 1,
    )

    # After 16 unknown minutes in a row the stretch ends, and so does its warning.
    if stretch.unknown_in_a_row >= rule.lapse_after:
        return None, Event.LAPSED if stretch.warned else None
    return stretch, None


def _add_known_minute(stretch: Stretch, utilization: float, rule: Rule) -> Stretch:
    longest_window = max(rule.warn_after, rule.correction_window, rule.idle_now_window)
    return replace(
        stretch,
        known=stretch.known + 1,
        recent=(*stretch.recent, utilization)[-longest_window:],
        known_in_a_row=stretch.known_in_a_row + 1,
        unknown_in_a_row=0,
    )


def idle_now(stretch: Stretch, rule: Rule) -> bool:
    """The latest 5 minutes are all known and average under 10%, as do the latest 30 known ones."""
    return (
        stretch.known_in_a_row >= rule.idle_now_window
        and _averages_under_threshold(stretch, rule.idle_now_window, rule)
        and _averages_under_threshold(stretch, rule.correction_window, rule)
    )


def _averages_under_threshold(stretch: Stretch, minutes: int, rule: Rule) -> bool:
    """Over that many of the stretch's latest known minutes, or over all if it has fewer."""
    return average(stretch.recent[-minutes:]) < rule.threshold
