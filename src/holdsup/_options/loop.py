"""The options of `loop`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from holdsup._errors import HoldsupError
from holdsup._options.declaring import REQUIRED, Options, option
from holdsup._options.script import ProgramOptions, ScriptOptions
from holdsup._options.shared import BudgetOption, SeedOption, StoreOption, WorkerOptions

FEWEST_RUNS = 20


@dataclass(frozen=True, kw_only=True)
class _Commands(Options):
    edit: str | Sequence[str] = option(
        REQUIRED,
        "A command, such as an agent, that makes one edit to the code in its folder.",
        metavar="CMD",
    )
    train: str | Sequence[str] = option(
        REQUIRED, "A command that trains with {seed}, and prints the score.", metavar="CMD"
    )


@dataclass(frozen=True, kw_only=True)
class LoopOptions(StoreOption, WorkerOptions, SeedOption, BudgetOption, ProgramOptions, _Commands):
    metric: str = option(REQUIRED, "The score to improve.", metavar="NAME")
    tune_on: str | None = option(
        None, "Keep edits by this score, and save --metric for the final test.", metavar="NAME"
    )
    budget: int | str | None = option(
        100,
        "How much to spend in all: training runs, as 100, or a time, as 8h.",
        metavar="RUNS|TIME",
        type=str,
    )
    morning: str = option("30%", "The share of the budget for the final test.", metavar="SHARE")
    margin: str | float | None = option(
        None, "The smallest gain that counts in the final test, as 2%."
    )
    edit_timeout: float = option(3600.0, "End an edit that takes longer.", metavar="SECONDS")

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self.morning_share
        if self.limit is None or (isinstance(self.limit, int) and self.limit < FEWEST_RUNS):
            raise HoldsupError(f"A night and its morning need --budget {FEWEST_RUNS} or more.")
        if not 0 < self.edit_timeout < 1e9:
            raise HoldsupError(
                f"--edit-timeout must be seconds above 0, not {self.edit_timeout:g}."
            )

    @property
    def morning_share(self) -> float:
        found = re.fullmatch(r"(\d\d?(?:\.\d+)?) *%", str(self.morning).strip())
        if not (found and float(found[1])):
            raise HoldsupError(
                f"--morning is a share of the budget, as 30%, and not {self.morning}."
            )
        return float(found[1]) / 100

    def as_script(self, **changed: Any) -> ScriptOptions:
        """The options of `holdsup script` that have the same values as these."""
        values = self.values_for(ScriptOptions) | changed
        return ScriptOptions(baseline=self.train, **values)
