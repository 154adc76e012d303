"""What the coordinator and its workers tell each other about a study, as plain values."""

from dataclasses import dataclass, field
from typing import Any, Literal

from holdsup._bench.dataset import Dataset, Note
from holdsup._bench.project import Project
from holdsup._bench.references import Reference
from holdsup._check import Check
from holdsup._knob import Knob
from holdsup._protocol.trial import Contender, Trial

Engine = Literal["auto", "loop", "stacked"]


@dataclass(frozen=True)
class Setup:
    """All that a worker needs to rebuild the track and every arm."""

    idea: Reference
    baseline: Reference | None
    track: Reference | Dataset | None
    """Where `baseline` or `track` is None, the idea's own choice holds."""
    model: str | None = None
    seed: int = 0
    device: str = "cpu"
    classic: bool = False
    project: Project = field(default_factory=Project)
    software: str | None = None
    """What the survey ran on. A worker with anything else would compute something else."""


@dataclass(frozen=True)
class Errand:
    """What a survey should do besides loading."""

    engine: Engine = "auto"
    full_rehearsal: bool = False
    carry_files: bool = False


@dataclass(frozen=True)
class Stacking:
    size: int
    """The most trials that fit in a stack."""
    shared_knobs: tuple[str, ...]
    """Knobs that must be equal throughout a stack."""


@dataclass(frozen=True)
class ArmFacts:
    name: str
    fingerprint: str
    knobs: dict[str, Knob]
    stacking: Stacking | None
    loop_reason: str | None
    parameters: int
    has_signature: bool


@dataclass(frozen=True)
class TrackFacts:
    name: str
    model: str
    fingerprint: str
    metric: str
    higher_is_better: bool
    margin: str | float
    classic_rates: tuple[float, ...]
    test_rows: int | None


@dataclass(frozen=True)
class Survey:
    setup: Setup
    track: TrackFacts
    arms: list[ArmFacts]
    """The baseline, the idea, then its controls."""
    about: dict[str, Any]
    code: str | None
    checks: list[Check]
    rehearsed_score: float
    rehearsed_checks: list[Check]
    notes: list[Note]
    versions: dict[str, str]

    def contenders(self) -> list[Contender]:
        baseline, idea, *controls = self.arms
        return [
            Contender(baseline.name, "baseline", baseline.knobs),
            Contender(idea.name, "idea", idea.knobs, has_signature=idea.has_signature),
            *(Contender(control.name, "control", control.knobs) for control in controls),
        ]


@dataclass(frozen=True)
class Order:
    """Trials of one arm, for one worker."""

    arm: int
    trials: list[Trial]
    stacked: bool
    stretch: float
    keep_weights: bool
