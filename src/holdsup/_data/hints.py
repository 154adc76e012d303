"""What the user said about their results."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from holdsup._data import names
from holdsup._errors import HoldsupError, unknown

ROWS = ("runs", "steps", "tasks")

At = Literal["last", "best"] | float | None
"""None is the last step that all runs reached."""


@dataclass(frozen=True)
class Hints:
    """The options of `compare` that describe the table. None means that holdsup infers it."""

    metric: str | None = None
    arm: str | None = None
    seed: str | None = None
    task: str | None = None
    baseline: str | None = None
    rows: str | None = None
    at: At = None
    pool: Sequence[str] = ()
    search: str | None = None
    tune_on: str | None = None
    ignore_lost: bool = False

    def __post_init__(self) -> None:
        if self.rows not in (None, *ROWS):
            raise unknown("kind of rows", str(self.rows), ROWS)
        if self.tune_on and not self.search:
            raise HoldsupError("--tune-on chooses among a search's trials, so it needs --search.")

    def has_baseline(self, labels: Sequence[str]) -> bool:
        if self.baseline is None:
            return len(labels) < 1_000 and bool(names.likely_baselines(labels))
        return names.key(self.baseline) in map(names.key, labels)

    @property
    def expect_steps(self) -> bool:
        return self.rows == "steps" or self.at not in (None, "last")


def parse_at(given: str | float | None) -> At:
    if given is None:
        return None
    if (word := str(given).strip().lower()) in ("last", "best"):
        return "best" if word == "best" else "last"
    with suppress(ValueError):
        if math.isfinite(step := float(word)):
            return step
    raise HoldsupError(f"--at takes last, best or a step such as 400, and not {given!r}.")
