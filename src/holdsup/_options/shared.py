"""The options that several commands share. A field of `StudyOptions` reaches `run` and `script`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from holdsup._errors import HoldsupError, unknown
from holdsup._files import DEFAULT_STORE
from holdsup._options.budget import Time, parse_budget
from holdsup._options.declaring import Options, option
from holdsup._protocol.margin import Margin
from holdsup._protocol.rules import MOST_SEEDS, Protocol, Rules

_DISPLAYS = "text", "json", "none"


@dataclass(frozen=True, kw_only=True)
class StoreOption(Options):
    store: str | Path = option(
        DEFAULT_STORE,
        "The folder that keeps runs and reports.",
        metavar="DIR",
        affects_result=False,
    )


@dataclass(frozen=True, kw_only=True)
class WorkerOptions(Options):
    workers: int | None = option(
        None,
        "How many processes train at once. 0 trains in this one.  [default: one per core]",
        type=int,
        affects_result=False,
    )
    trial_timeout: float | None = option(
        None,
        "End a training run that takes longer.",
        type=float,
        metavar="SECONDS",
        affects_result=False,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if (seconds := self.trial_timeout) is None:
            return
        if not 0 < seconds < 1e9:
            raise HoldsupError(
                f"--trial-timeout must be a number of seconds above 0, not {seconds:g}."
            )
        if self.workers == 0:
            raise HoldsupError("--trial-timeout needs a worker process to end; drop --workers 0.")


@dataclass(frozen=True, kw_only=True)
class BudgetOption(Options):
    budget: int | str | None = option(
        None,
        "The most to spend: training runs, as 40, or roughly a time, as 2h. Raise it to continue.",
        metavar="RUNS|TIME",
    )
    progress: bool | str = option(
        "text",
        "How to show progress on stderr. json prints one object a line.",
        choices=_DISPLAYS,
        affects_result=False,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self.limit
        if isinstance(self.progress, str) and self.progress not in _DISPLAYS:
            raise unknown("progress display called", self.progress, _DISPLAYS)

    @cached_property
    def limit(self) -> int | Time | None:
        """`budget`, parsed. `_pipeline/planning.py` resolves it into a plan of runs."""
        return parse_budget(self.budget)


@dataclass(frozen=True, kw_only=True)
class RaceOptions(Options):
    margin: str | float | None = option(
        None,
        "The smallest gain that counts: a share of the baseline's score, as 2%, or "
        "0.02 in the metric's units.",
    )
    max_seeds: int | None = option(
        None,
        "The most seeds to compare the idea and the baseline on.  [default: 1024]",
        type=int,
    )


@dataclass(frozen=True, kw_only=True)
class SeedOption(Options):
    seed: int = option(0, "The study's seed, from which those of all its runs are derived.")


@dataclass(frozen=True, kw_only=True)
class StudyOptions(StoreOption, WorkerOptions, BudgetOption, SeedOption, RaceOptions):
    cluster: str | None = option(
        None,
        "Train on a cluster: tcp://HOST:PORT for Dask, or slurm[:KEY=VALUE,...].",
        affects_result=False,
    )
    no_worse: bool = option(
        False, "Test only that the idea is not worse. --require no_worse implies this."
    )
    ablate: bool = option(False, "Afterwards, remove each part of the idea to see what it adds.")
    fresh: bool = option(
        False, "Train every run again, even if it is stored.", affects_result=False
    )
    dry_run: bool = option(
        False, "Show how many runs the study would take, and stop.", affects_result=False
    )

    def rules_under(self, protocol: Protocol, default_margin: str | float) -> Rules:
        margin = default_margin if self.margin is None else self.margin
        pairs = MOST_SEEDS if self.max_seeds is None else self.max_seeds
        return Rules(Margin.parse(margin), protocol, self.seed, pairs)
