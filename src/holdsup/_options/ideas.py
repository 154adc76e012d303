"""The options of `run` and `check`."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from holdsup._errors import HoldsupError, unknown
from holdsup._options.declaring import Options, each, option
from holdsup._options.shared import StudyOptions, WorkerOptions
from holdsup._protocol.rules import FAIR, FOR_IDEAS, RECIPES, Rules, protocol_named
from holdsup._text import command_line

if TYPE_CHECKING:
    from collections.abc import Sequence

    from holdsup._api.idea import Idea
    from holdsup._api.track import Track
    from holdsup._report import ProtocolName, RecipeName

    IdeaLike = str | Path | type[Idea] | Idea
    TrackLike = str | Path | type[Track] | Track

Engine = Literal["auto", "loop", "stacked"]
_ENGINES = get_args(Engine)
_METRICS = ("accuracy",)
_TRACK = (
    "The task to train on: a name from `holdsup list`, a table, a .txt or a .py file.  "
    "[default: the idea's, or tabular]"
)


@dataclass(frozen=True, kw_only=True)
class TrackOptions(Options):
    """Where an idea is raced, and against whom."""

    track: TrackLike | Sequence[TrackLike] | None = option(None, _TRACK)
    target: str | None = option(None, "The column of the table to predict.", metavar="COLUMN")
    task: str | None = option(
        None,
        "Whether the target holds numbers or classes, if that is ambiguous.",
        choices=("regression", "classification"),
    )
    baseline: IdeaLike | None = option(
        None, "The idea to beat.  [default: the idea's own, or `baseline`: AdamW]", metavar="IDEA"
    )
    device: str = option("cpu", "Where to train: cpu, cuda, cuda:N or mps.")

    def as_run(self, idea: IdeaLike, **changed: Any) -> RunOptions:
        """The options of `holdsup run` that have the same values as these."""
        values = self.values_for(RunOptions) | changed
        values["idea"] = idea
        if isinstance(self.track, list):
            values["track"] = tuple(self.track)  # Options are used as keys, and a list cannot be.
        return RunOptions(**values)


@dataclass(frozen=True, kw_only=True)
class ModelOption(Options):
    model: str | None = option(None, "Which of the track's models to train.")


@dataclass(frozen=True, kw_only=True)
class StepsOption(Options):
    steps: int | None = option(
        None, "The optimizer steps in a run.  [default: the track's]", type=int
    )


@dataclass(frozen=True, kw_only=True)
class CheckOptions(WorkerOptions, StepsOption, ModelOption, TrackOptions):
    idea: IdeaLike = field(kw_only=False)
    workers: int | None = option(1, "0 trains in this process, so that a debugger works.")


@dataclass(frozen=True, kw_only=True)
class _SizeOptions(StepsOption):
    scale: bool = option(False, "Repeat at three model sizes, to see whether the gain lasts.")


@dataclass(frozen=True, kw_only=True)
class RunOptions(StudyOptions, _SizeOptions, ModelOption, TrackOptions):
    idea: IdeaLike | Sequence[IdeaLike] = field(kw_only=False)
    track: TrackLike | Sequence[TrackLike] | None = option(
        None, f"May be given several times. {_TRACK}", multiple=True
    )
    metric: str | None = option(
        None, "Tune and judge by this, in place of the track's own score.", choices=_METRICS
    )
    recipe: RecipeName = option(
        RECIPES[0],
        "plain tunes only the learning rate and weight decay, so the baseline is weaker.",
        choices=RECIPES,
    )
    protocol: ProtocolName = option(
        FAIR.name,
        "classic is the common practice: three learning rates and 8 seeds. Its wins do not count.",
        choices=FOR_IDEAS,
    )
    confirm: bool = option(
        False, "Check a result on seeds that no stored study has used.", affects_result=False
    )
    force: bool = option(False, "Go on even if one of the idea's toy checks fails.")
    engine: Engine = option(
        "auto", "loop trains one run at a time, and stacked many at once.", choices=_ENGINES
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.engine not in _ENGINES:
            raise unknown("engine", self.engine, _ENGINES)
        if self.metric not in (None, *_METRICS):
            raise unknown("metric", self.metric, _METRICS)
        if self.recipe not in RECIPES:
            raise unknown("recipe", self.recipe, RECIPES)
        if not re.fullmatch(r"cpu|mps|cuda(:\d+)?", self.device):
            raise unknown("device", self.device, ("cpu", "cuda", "mps"))
        if not (each(self.idea) and each(self.track)):
            raise HoldsupError("A list of ideas or of tracks cannot be empty.")
        if self.steps is not None and self.steps < 1:
            raise HoldsupError(f"--steps must be 1 or more, not {self.steps}.")
        if self.confirm and self.seed:
            raise HoldsupError("--confirm picks an unused seed itself; drop --seed.")
        if self.rules().protocol.caveat and self.ablate:
            raise HoldsupError(f"--ablate needs a fair study; drop --protocol {self.protocol}.")

    def rules(self, track_margin: str | float = 0) -> Rules:
        protocol = protocol_named(self.protocol)
        default = track_margin if protocol.margin is None else protocol.margin
        return self.rules_under(protocol, default)

    @property
    def recipe_name(self) -> RecipeName:
        """A protocol with a constant rate has no warm-up either, so its recipe is the plain one."""
        return "plain" if protocol_named(self.protocol).constant_rate else self.recipe

    def changed(self, **values: Any) -> RunOptions:
        return replace(self, **values)

    def command(self, verb: str = "run") -> str:
        """What repeats this study: a shell command, or Python if an object was passed."""
        ideas, flags = each(self.idea), self.non_default()
        given = [*ideas, *(x for value in flags.values() for x in each(value))]
        if all(isinstance(x, str | Path | int | float) for x in given):
            return command_line(verb, *ideas, **flags)
        arguments = "".join(f", {name}={_in_python(x)}" for name, x in flags.items())
        return f"holdsup.{verb}({_in_python(self.idea)}{arguments})"


def _in_python(value: object) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_in_python, value))}]"
    if isinstance(value, type):
        return value.__name__
    if isinstance(value, str | Path | int | float):
        return repr(str(value) if isinstance(value, Path) else value)
    return f"{type(value).__name__}(...)"
