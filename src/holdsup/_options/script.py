"""The options of `script`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from holdsup._errors import HoldsupError
from holdsup._options.declaring import REQUIRED, Options, option
from holdsup._options.shared import StudyOptions
from holdsup._protocol.rules import FAIR, FOR_PROGRAMS, WALL_TIME, Rules, protocol_named

Paths = str | Path | Sequence[str | Path]
Given = str | Sequence[str] | Callable[..., object]
"""An arm: a command, as text or as words, or a Python function."""

_TIME_MARGIN = "5%"  # Smaller gaps in time come and go with the machine.


@dataclass(frozen=True, kw_only=True)
class _Programs(Options):
    baseline: Given = option(
        REQUIRED,
        "The baseline's command. holdsup fills in {seed}, each knob's {NAME}, and a folder {out}.",
        metavar="CMD",
    )
    idea: Given | None = option(None, "The idea's command.  [default: --baseline]", metavar="CMD")
    baseline_rev: str | None = option(None, "Run the baseline at this git revision.", metavar="REV")
    idea_rev: str | None = option(None, "Run the idea at this git revision.", metavar="REV")
    knobs: Sequence[str] | Mapping[str, object] = option(
        (),
        "A hyperparameter to tune, as NAME=DEFAULT:LOW:HIGH or NAME=A,B,C.",
        spelling="--knob",
        multiple=True,
        metavar="NAME=SPEC",
    )
    guards: str | Sequence[str] | Mapping[str, str | float] = option(
        (),
        "Another score that may worsen by at most its margin, as val_loss:1% or max:acc:0.005.",
        spelling="--guard",
        multiple=True,
        metavar="NAME:MARGIN",
    )


@dataclass(frozen=True, kw_only=True)
class ProgramOptions(Options):
    """How a program is run and scored, for `script` and for `loop`."""

    metric: str = option(
        REQUIRED, "The score to compare. wall_time is always available.", metavar="NAME"
    )
    tune_on: str | None = option(
        None, "The score to tune by, as val_loss, or max:NAME.", metavar="NAME"
    )
    scores: str | Path | None = option(
        None, "Read scores from {out}, or a file in it, and not from the output.", metavar="PATH"
    )
    name: str | None = option(None, "A name for the task, in the report.  [default: the program]")
    higher_is_better: bool | None = option(
        None, "Which way the metric improves.", spelling="--higher-is-better/--lower-is-better"
    )
    share: Paths = option(
        (),
        "Let both programs use this file or folder itself, and not a copy of it.",
        multiple=True,
        metavar="PATH",
    )
    exclude: Paths = option(
        (),
        "Do not copy this git-ignored path into a revision's checkout.",
        multiple=True,
        metavar="PATH",
    )
    protect: Paths = option(
        (), "Discard an edit that changes this file or folder.", multiple=True, metavar="PATH"
    )
    gpus: str | Sequence[int | str] | None = option(
        None, "Give each worker one of these GPUs.", metavar="0,1", affects_result=False
    )

    @property
    def gpu_ids(self) -> list[str]:
        if isinstance(self.gpus, str):
            return self.gpus.replace(",", " ").split()
        return [str(gpu) for gpu in self.gpus or ()]


@dataclass(frozen=True, kw_only=True)
class ScriptOptions(StudyOptions, ProgramOptions, _Programs):
    protocol: str = option(
        FAIR.name,
        "climb and screen take a few runs to keep or discard an edit: too few for a claim.",
        choices=FOR_PROGRAMS,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.gpus and (self.cluster or self.workers == 0):
            raise HoldsupError("--gpus is for local workers; drop --cluster or --workers 0.")
        if self.exclude and not self.has_revision:
            raise HoldsupError("--exclude is for checkouts. Add --baseline-rev or --idea-rev.")
        if callable(self.baseline) or callable(self.idea):
            self._check_functions()
        if self.idea is None and not self.has_revision:
            raise HoldsupError(
                "Give --idea, or a revision for an arm: --baseline-rev or --idea-rev."
            )
        asks_more = self.guards or self.no_worse or self.is_timed or self.ablate
        if self.rules.protocol.screens and asks_more:
            raise HoldsupError(
                "An edit is kept or discarded by one score of its own. For guards, wall_time, "
                f"no_worse or --ablate, drop --protocol {self.protocol}."
            )
        if self.protect and not (self.rules.protocol.screens and self.baseline_rev):
            raise HoldsupError("--protect needs --baseline-rev, and --protocol climb or screen.")
        if self.ablate and not (self.baseline_rev and self.idea_rev):
            raise HoldsupError(
                "--ablate takes away each commit between two revisions. Give --baseline-rev and "
                "--idea-rev."
            )
        if self.no_worse and self.margin is None and self.metric != WALL_TIME:
            raise HoldsupError(
                "Give --margin, the largest loss that does not matter, such as 1%. No number of "
                "runs can rule out every loss."
            )

    def _check_functions(self) -> None:
        if not (callable(self.baseline) and callable(self.idea)):
            raise HoldsupError("Give a function for both baseline and idea, or a command for both.")
        if self.has_revision or self.scores:
            raise HoldsupError(
                "A function has no revision, and returns its scores. Drop baseline_rev, idea_rev "
                "and scores, or give commands."
            )

    @property
    def is_timed(self) -> bool:
        guarded = (
            str(guard).split(":")
            for guard in ([self.guards] if isinstance(self.guards, str) else self.guards)
        )
        return self.metric == WALL_TIME or any(WALL_TIME in parts for parts in guarded)

    @property
    def has_revision(self) -> bool:
        return self.baseline_rev is not None or self.idea_rev is not None

    @property
    def rules(self) -> Rules:
        margin = _TIME_MARGIN if self.metric == WALL_TIME else 0
        return self.rules_under(protocol_named(self.protocol, FOR_PROGRAMS), margin)

    @property
    def parallel_runs(self) -> int | None:
        """How many runs go side by side, or None for one on each core.

        Timed runs take turns, as runs that share the machine slow each other down. So do a
        screening's, which often train for a fixed time.
        """
        if self.workers is not None:
            return self.workers
        return 1 if self.rules.protocol.screens or self.is_timed else len(self.gpu_ids) or None
