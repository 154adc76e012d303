"""A budget as it is typed: a number of runs, as 40, or a time, as 2h."""

import re
from dataclasses import dataclass

from holdsup._errors import HoldsupError

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_PART = re.compile(r"(\d*\.?\d+) *((?:sec|second|min|minute|hr|hour|day)s?|[smhd])(?![a-z]) *")
_BUSY = 0.75  # the share of the workers' time that goes into training
# A study's first rounds have a run or two, and grow with it. Further workers would idle.
_FEWEST_AT_ONCE, _MOST_AT_ONCE, _ROUNDS_A_WORKER = 1.5, 8, 50


@dataclass(frozen=True)
class Time:
    seconds: float
    text: str

    def runs(self, seconds_a_run: float, workers: int) -> int:
        """How many runs fit after the one that was timed, rounded down to two leading digits."""
        rounds = _BUSY * max(self.seconds / max(seconds_a_run, 1e-6) - 1, 0)
        at_once = min(max(workers, 1), _FEWEST_AT_ONCE + rounds / _ROUNDS_A_WORKER, _MOST_AT_ONCE)
        runs = int(rounds * at_once)
        return int(str(runs)[:2].ljust(len(str(runs)), "0"))

    def share(self, share: float) -> str:
        """A part of this time, in the unit that the user gave last, such as "2.4h"."""
        unit: str = _PART.findall(self.text)[-1][1][0]
        return f"{self.seconds * share / _UNITS[unit]:.4f}".rstrip("0").rstrip(".") + unit

    def __str__(self) -> str:
        return self.text


def parse_budget(given: object) -> int | Time | None:
    text = str(given).strip().lower()
    if given is None or re.fullmatch(r"-?\d+", text):
        return None if given is None else int(text)
    if not text or _PART.sub("", text):
        raise HoldsupError(
            f"{str(given)!r} is not a budget. Give a number of runs, as 40, or a time, as 90s, "
            "30m or 2h."
        )
    return Time(sum(float(x) * _UNITS[unit[0]] for x, unit in _PART.findall(text)), text)
