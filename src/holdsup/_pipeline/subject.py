"""What is studied: an idea on a track, two programs, or an agent's idea."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field

from holdsup._protocol.study import StudyResult
from holdsup._protocol.trial import StudySpec
from holdsup._report import Ablation, Design, JudgedIdea, Part, Report
from holdsup._runtime.bench import Bench
from holdsup._runtime.caching import CachingRunner
from holdsup._runtime.deadline import Deadline


@dataclass(frozen=True)
class Plan:
    """What a study may spend. None stands for the subject's default."""

    runs: int | None = None
    pairs: int | None = None
    deadline: Deadline = field(default_factory=Deadline)
    """Only `research` sets one. The other commands turn a time into `runs`."""
    origin: str | None = None
    """If the budget was a time, the sentence that says how it became `runs`."""


class Subject(ABC):
    """A subject supplies its arms and its runner. `_pipeline/conducting.py` does the rest."""

    bench: Bench

    @property
    @abstractmethod
    def idea(self) -> JudgedIdea: ...

    @property
    @abstractmethod
    def baseline(self) -> str:
        """Its name, or its command."""

    @property
    @abstractmethod
    def runner(self) -> CachingRunner: ...

    @abstractmethod
    def spec(self, plan: Plan) -> StudySpec:
        """The arms and the rules. Raises `HoldsupError` if the plan has too few runs for them."""

    @abstractmethod
    def seconds_a_run(self) -> float:
        """How long the slower arm takes, for a budget that is a time."""

    @abstractmethod
    def parallel_runs(self) -> int: ...

    def should_race(self, spec: StudySpec) -> bool:
        return True

    @abstractmethod
    def design(self, spec: StudySpec, result: StudyResult) -> Design: ...

    @abstractmethod
    def report(self, plan: Plan, spec: StudySpec, result: StudyResult) -> Report: ...

    @abstractmethod
    def command(self, plan: Plan) -> str:
        """The command that makes this study under `plan`."""

    def parts(self) -> list[Part]:
        """What `--ablate` takes away in turn."""
        return []

    def without(self, part: Part, whole: Report, bench: Bench) -> Iterator["Subject"]:
        """Ways to race the idea against itself without `part`, the best first."""
        yield from ()

    def lean_branch(self, whole: Report, ablation: Ablation, runs: int) -> None:  # noqa: B027
        """Add to `ablation` a version without the parts that add nothing, within `runs`."""
