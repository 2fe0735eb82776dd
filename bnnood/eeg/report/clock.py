"""Times as a clinician reads them. A report shows no date, since a date can identify a patient."""

from datetime import datetime, timedelta
from typing import NamedTuple

_STEPS = (1, 5, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 21600, 43200, 86400)
_MOST_TICKS = 8


class Clock(NamedTuple):
    start: datetime | None
    """Without it, times count from the start of the recording."""

    def time(self, seconds: float) -> str:
        if self.start is None:
            return elapsed(seconds)
        return f"{self.start + timedelta(seconds=seconds):%H:%M:%S}"

    def day_and_time(self, seconds: float) -> str:
        """The day is named from the second one on."""
        if self.start is None:
            return elapsed(seconds)
        days = ((self.start + timedelta(seconds=seconds)).date() - self.start.date()).days
        return f"day {days + 1}, {self.time(seconds)}" if days else self.time(seconds)

    def round_times(self, seconds: int) -> list[int]:
        """A few of the recording's seconds at which the clock shows a round time."""
        whole_days = 86400 * -(-seconds // (86400 * _MOST_TICKS))
        step = next((step for step in _STEPS if seconds <= step * _MOST_TICKS), whole_days)
        start = self.start or datetime.min
        since_midnight = 3600 * start.hour + 60 * start.minute + start.second
        return list(range(-since_midnight % min(step, 86400), seconds + 1, step))


def elapsed(seconds: float) -> str:
    whole = int(seconds)
    return f"{whole // 3600}:{whole // 60 % 60:02}:{whole % 60:02}"
