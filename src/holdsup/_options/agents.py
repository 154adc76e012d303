"""The options of `propose`, `implement` and `research`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from holdsup._errors import HoldsupError
from holdsup._options.declaring import REQUIRED, Options, option
from holdsup._options.ideas import ModelOption, StepsOption, TrackOptions
from holdsup._options.shared import BudgetOption, RaceOptions, StoreOption

SCALE_TRACK = "text"


@dataclass(frozen=True, kw_only=True)
class AgentOptions(Options):
    agent: str | Sequence[str] = option(
        REQUIRED,
        "A command that reads a prompt from stdin. It runs without a shell.",
        metavar="CMD",
    )
    agent_timeout: float = option(
        1800.0, "End a call of the agent that takes longer.", metavar="SECONDS"
    )
    repairs: int = option(2, "How often the agent may try again after an error.")


@dataclass(frozen=True, kw_only=True)
class _CountOption(Options):
    count: int = option(3, "The most hypotheses to ask for, from a paper.")


@dataclass(frozen=True, kw_only=True)
class JudgingOptions(StoreOption, BudgetOption, TrackOptions, AgentOptions):
    sandbox: bool = option(
        True,
        "Run the agent's code without the network or your files.",
        spelling="--sandbox/--no-sandbox",
    )
    workers: int | None = option(None, "Worker processes.  [default: one per core]", type=int)
    # There is always a limit, because an agent's code may never end, and nobody is watching.
    trial_timeout: float = option(300.0, "End a training run that takes longer.", metavar="SECONDS")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.workers == 0:
            raise HoldsupError(
                "An agent's code is judged in a process of its own; drop --workers 0."
            )


@dataclass(frozen=True, kw_only=True)
class ProposeOptions(StoreOption, _CountOption, AgentOptions):
    paper: str | Path = field(kw_only=False)
    out: str | Path = option("hypotheses", "Where to write the hypotheses.", metavar="DIR")


@dataclass(frozen=True, kw_only=True)
class ImplementOptions(RaceOptions, ModelOption, JudgingOptions):
    hypothesis: str | Path = field(kw_only=False)
    track: str | Path | None = option(
        None, "A built-in track, a table or a .py file.  [default: the hypothesis's]"
    )
    again: bool = option(False, "Have the agent try again, even if there is a verdict.")


@dataclass(frozen=True, kw_only=True)
class ResearchOptions(StepsOption, _CountOption, JudgingOptions):
    papers: str | Path | Sequence[str | Path] = field(kw_only=False)
    site: str | Path = option(REQUIRED, "Where to publish the catalogue.", metavar="DIR")
    track: str | Path | Sequence[str | Path] | None = option(
        None,
        "A task to train on. May be given several times.  [default: each built-in one but text]",
        multiple=True,
    )
    scale: bool = option(
        True, "Repeat each win at three model sizes.", spelling="--scale/--no-scale"
    )
    scale_track: str | Path = option(
        SCALE_TRACK, "The track for those three sizes.", metavar="TRACK"
    )
    budget: int | str | None = option(
        None,
        "The most runs for a study, or the time for all, as 8h. Inconclusive studies get more "
        "seeds while it lasts.",
        metavar="RUNS|TIME",
    )
    seed: int | None = option(
        None, "Use this seed, and not a secret one. The reports then warn of it.", type=int
    )
