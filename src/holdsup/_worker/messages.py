"""What the coordinator and its workers tell each other about a study, as plain values."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from holdsup._api.check import Check
from holdsup._data.encoding import EncodedTable, Note
from holdsup._options.ideas import Engine
from holdsup._protocol.trial import ArmSpec, Outcome, Trial
from holdsup._sources.corpus import Corpus
from holdsup._sources.references import Reference
from holdsup._sources.snapshot import Snapshot

TrackSource = Reference | EncodedTable | Corpus


@dataclass(frozen=True)
class IdeaPart:
    """The fields of a report's `Part` that are known before it is tested."""

    name: str
    kind: Literal["hook", "knob", "group", "idea"]
    members: tuple[str, ...]
    group: str | None = None


@dataclass(frozen=True)
class Setup:
    """All that a worker needs to rebuild the track and every arm."""

    idea: Reference
    baseline: Reference | None
    track: TrackSource | None
    """Where `baseline` or `track` is None, the idea's own choice holds."""
    model: str | None = None
    seed: int = 0
    steps: int | None = None
    size: int | None = None
    by_accuracy: bool = False
    device: str = "cpu"
    constant_rate: bool = False
    plain_recipe: bool = False
    without: IdeaPart | None = None
    """If given, the baseline is the idea itself without this part."""
    snapshot: Snapshot = field(default_factory=Snapshot)
    software: str | None = None
    """What the preflight ran on. A worker with anything else would compute something else."""


@dataclass(frozen=True)
class PreflightOptions:
    """What a preflight should do besides loading."""

    engine: Engine = "auto"
    full_rehearsal: bool = False
    carry_files: bool = False
    on_cpu: bool = True
    """Where the trials will run, which on a cluster need not be where the preflight does."""


@dataclass(frozen=True)
class Stacking:
    size: int
    """The most trials that fit in a stack."""
    shared_knobs: tuple[str, ...]
    """Knobs that must be equal throughout a stack."""


class Fingerprint(NamedTuple):
    text: str
    """Changes with any edit. It names a version of the code, in reports and in the ledger."""
    syntax: str
    """Ignores comments and layout. Trials are keyed by it."""


@dataclass(frozen=True)
class ArmFacts:
    spec: ArmSpec
    fingerprint: Fingerprint
    stacking: Stacking | None
    loop_reason: str | None
    seconds: float | None = None
    """About how long a run takes, if it is not stacked."""
    seal: str = ""
    """A digest of an agent's code, taken outside the process that gave the fingerprint."""

    @property
    def trial_key(self) -> str:
        return self.fingerprint.syntax + self.seal


@dataclass(frozen=True)
class TrackFacts:
    name: str
    version: int
    model: str
    rows: str | None
    """A digest of the data of a track in Python."""
    fingerprint: Fingerprint
    metric: str
    higher_is_better: bool
    margin: str | float
    classic_rates: tuple[float, ...]
    test_rows: int | None
    budget: int
    step_flops: float
    size_on_gpu: int
    data: str | None
    """Which data these are, where the name does not say."""


@dataclass(frozen=True)
class Preflight:
    """What loading and rehearsing a study showed, before any trial of it is trained."""

    setup: Setup
    track: TrackFacts
    arms: dict[str, ArmFacts]
    """By `ArmSpec.key`."""
    about: dict[str, Any]
    code: str | None
    checks: list[Check]
    rehearsal: Outcome
    notes: list[Note]
    versions: dict[str, str]
    parts: list[IdeaPart] = field(default_factory=list)


@dataclass(frozen=True)
class TrialGroup:
    """Trials of one arm, for one worker."""

    arm: str
    trials: list[Trial]
    stacked: bool
    step_multiplier: float
