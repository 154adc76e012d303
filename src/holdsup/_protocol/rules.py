"""The rules of a study, which the study follows and the audit and the pages read."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from holdsup._errors import HoldsupError, unknown
from holdsup._protocol.margin import Margin

if TYPE_CHECKING:  # `--help` reads this module, and need not wait for pydantic
    from holdsup._report import ProtocolName, Report, Verdict


LEVEL = 0.05
"""A study's error rate, which all its looks and races share."""
FEWEST_SEEDS, MOST_SEEDS = 3, 1024
REVISION = 3
NORMAL_BELOW = 8
"""With fewer pairs than this, a look must assume that the noise is about normal."""
# A study may look at its scores after any number of pairs. A look has this level up to 16 pairs,
# and less after that. `benchmarks/calibration.py` shows that together they keep to `LEVEL`.
_EARLY_LEVEL, _EARLY_PAIRS, _DECAY = 0.009, 16, 0.6
# A signature is measured on up to 16 seeds. It needs at least 8, and each of its checks must pass
# on three quarters of the seeds measured.
SIGNATURE_RUNS, SIGNATURE_SEEDS, SIGNATURE_SHARE = 16, 8, 0.75

MOST_STEP_MULTIPLIER = 32
"""At equal cost the baseline gets at most this many times its steps. A dearer idea is not tested.
"""

VERDICTS: "dict[Verdict, str]" = {
    "holds_up": "The idea helps, and for the reason that its author gives: the trained models pass "
    "its checks, and it beats every control (a variant without its mechanism).",
    "helps": "The idea beats the baseline by more than the margin, and extra compute does not "
    "explain that. Why it helps has not been shown.",
    "helps_at_a_cost": "The idea wins at equal steps, but takes more compute or time. A baseline "
    "that was given as much might do as well.",
    "no_worse": "If the idea loses anything, it is less than the margin. Given only on request.",
    "no_gain": "If the idea gains anything, it is less than the margin. It may still do harm.",
    "hurts": "The idea is worse than the baseline by more than the margin, or on a guarded score.",
    "inconclusive": "The runs so far do not decide. The report says what is needed.",
    "gate_failed": "The idea failed one of its own toy checks, which run before the study.",
}
RECIPES = ("standard", "plain")
WEAKER_BASELINE = "the weaker baseline, whose warm-up, betas and clipping were not all tuned"
SECOND_REVISION = "revision 2 of the protocol, whose intervals do not allow for imperfect tuning"
WINS = ("holds_up", "helps")
NO_WORSE = (*WINS, "helps_at_a_cost", "no_worse")
"""The verdicts that rule out a loss above the margin."""
WALL_TIME = "wall_time"
"""The score that every run of a program has: its seconds."""

# Each study seed owns a block of trial seeds. The number of blocks is the largest prime that keeps
# every seed below 2**31.
_BLOCK, _BLOCKS = 10_000, 214_741


@dataclass(frozen=True)
class Protocol:
    """How arms are tuned and raced. The defaults are the fair protocol.

    A difference between protocols is a field here, and never a test of the name.
    """

    name: "ProtocolName" = "fair"
    revision: int = REVISION
    tuner: Literal["bayesian", "grid"] = "bayesian"
    tunes_on: Literal["validation", "test"] = "validation"
    tuning_offset: int = _BLOCK // 2
    """Where tuning seeds start in a study's block. Evaluation seeds start at 0."""
    ranking_seeds: int = 0
    """For a tuner that takes the best setting tried, the number of seeds that it ranks them on."""
    looks_once: bool = False
    """Whether the scores are judged only after the last pair, at the whole error rate."""
    allows_for_skew: bool = True
    doubts_divergence: bool = True
    most_pairs: int = MOST_SEEDS
    margin: str | None = None
    """The default margin; None is the track's."""
    constant_rate: bool = False
    free_cost: float = 1.1
    """An idea within this multiple of the baseline's FLOPs need not also win at equal cost."""
    runs_controls: bool = True
    tests_rows: bool = True
    screens: bool = False
    """Whether the protocol only keeps or discards an edit, by a rule in `screening`."""
    climbs: bool = False
    """Whether it keeps an edit that may well be a gain, and so claims nothing by keeping it."""
    caveat: str | None = None
    """Why the protocol's verdicts are unreliable. If it has a caveat, they never count as wins."""


FAIR = Protocol()
CLASSIC = Protocol(
    name="classic",
    tuner="grid",
    tunes_on="test",
    tuning_offset=0,
    ranking_seeds=4,
    looks_once=True,
    allows_for_skew=False,
    doubts_divergence=False,
    most_pairs=8,
    margin="0",
    constant_rate=True,
    free_cost=math.inf,
    runs_controls=False,
    tests_rows=False,
    caveat="picks the best of three learning rates on the test data and seeds that it reports. "
    "An idea that only changes the learning rate can win, so do not rely on this verdict.",
)
SCREEN = Protocol(
    name="screen",
    screens=True,
    most_pairs=4,
    caveat="tunes nothing, and uses at most four runs, with the noise taken from earlier edits.",
)
CLIMB = Protocol(
    name="climb",
    screens=True,
    climbs=True,
    most_pairs=1,
    caveat="tunes nothing, and decides on one run. About half of the kept edits gain nothing.",
)
PROTOCOLS: dict[str, Protocol] = {x.name: x for x in (FAIR, CLASSIC, SCREEN, CLIMB)}
FOR_IDEAS, FOR_PROGRAMS = (FAIR.name, CLASSIC.name), (FAIR.name, SCREEN.name, CLIMB.name)
OF_A_CLIMB = ("kept", "discarded")
"""What a climb says in place of a verdict."""


def is_screening(report: "Report") -> bool:
    return bool(report.design and PROTOCOLS[report.design.protocol].screens)


def protocol_named(name: str, among: Collection[str] = FOR_IDEAS) -> Protocol:
    if name not in among:
        raise unknown("protocol for this command called", name, among)
    return PROTOCOLS[name]


@dataclass(frozen=True)
class Rules:
    """A protocol, with what the user chose for one study."""

    margin: Margin
    protocol: Protocol = FAIR
    seed: int = 0
    max_seeds: int = MOST_SEEDS
    ideas: int = 1
    """How many studies share the error rate."""

    def __post_init__(self) -> None:
        if self.seed < 0:
            raise HoldsupError(f"--seed cannot be negative, and is {self.seed}.")
        if not FEWEST_SEEDS <= self.max_seeds <= MOST_SEEDS:
            raise HoldsupError(
                f"--max-seeds must be from {FEWEST_SEEDS} to {MOST_SEEDS}, not {self.max_seeds}."
            )

    @property
    def looks(self) -> list[int]:
        """The fewest and the most pairs after which the effect may be judged."""
        most = min(self.max_seeds, self.protocol.most_pairs)
        return [most] if self.protocol.looks_once else sorted({FEWEST_SEEDS, most})

    def level(self, pairs: int, race: int = 1) -> float:
        """The error rate of a look at so many pairs.

        If more tuning changes a setting, the next race is a new test. The races get 2/3, 1/6, 1/15,
        1/30... of the error rate, which add up to the whole however many there are.
        """
        if self.protocol.looks_once:
            return LEVEL / self.ideas
        race = max(race, 1)
        share = 4 / (race * (race + 1) * (race + 2))
        return float(
            share * _EARLY_LEVEL * min(1, _EARLY_PAIRS / max(pairs, 1)) ** _DECAY / self.ideas
        )

    @property
    def evaluation_seeds(self) -> range:
        return range(first_seed(self.seed), first_seed(self.seed) + self.looks[-1])

    def screening_seeds(self, number: int) -> range:
        """The seeds of the night's screening with this number. No study uses these seeds.

        Each screening gets fresh seeds, so that a night of edits cannot overfit a few of them.
        """
        first = first_seed(self.seed) + 2 * MOST_SEEDS + number % 700 * SCREEN.most_pairs
        return range(first, first + SCREEN.most_pairs)

    @property
    def first_tuning_seed(self) -> int:
        return first_seed(self.seed) + self.protocol.tuning_offset


def first_seed(study_seed: int) -> int:
    """The first trial seed of a study. Two studies share all their seeds or none."""
    return study_seed % _BLOCKS * _BLOCK
