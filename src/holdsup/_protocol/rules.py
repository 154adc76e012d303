"""The rules of a study. The study follows them; the audit and the pages read them here."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from holdsup._errors import HoldsupError, unknown
from holdsup._protocol.margin import Margin

if TYPE_CHECKING:  # `--help` reads this module, and need not wait for pydantic
    from holdsup._report import ProtocolName, Verdict

LEVEL = 0.05  # the error rate, which all looks share
FIRST_LOOK = 8
FEWEST_SEEDS, DEFAULT_SEEDS, MOST_SEEDS = 3, 64, 1024
# A signature is measured on up to so many seeds. Each check must pass on a share of the fewest.
SIGNATURE_RUNS, SIGNATURE_SEEDS, SIGNATURE_SHARE = 16, 8, 0.75

VERDICTS: "dict[Verdict, str]" = {
    "holds_up": "It helps, at equal cost too. Its signature is confirmed, and it beats each of "
    "its controls and has one.",
    "helps": "It helps, at equal cost too, but the cause is not shown.",
    "helps_at_a_cost": "It helps at equal steps, but was not shown to at equal FLOPs.",
    "no_gain": "A gain above the margin is ruled out.",
    "hurts": "It is worse than the baseline by more than the margin.",
    "inconclusive": "The runs cannot settle it. The card says what is lacking.",
    "gate_failed": "A stage 1 check failed.",
}
WINS = ("holds_up", "helps")

# Each study seed owns a block of trial seeds. The number of blocks is the largest prime that keeps
# every seed below 2**31.
_BLOCK, _BLOCKS = 10_000, 214_741


@dataclass(frozen=True)
class Protocol:
    """How arms are tuned and raced. The defaults are the fair protocol."""

    name: "ProtocolName" = "fair"
    tuner: Literal["ladder", "grid"] = "ladder"
    tunes_on: Literal["validation", "test"] = "validation"
    tuning_offset: int = _BLOCK // 2
    """Where tuning seeds start in a study's block. Evaluation seeds start at 0."""
    scan_seeds: int = 4
    runoff_seeds: int = 16
    stability_seeds: int = 32
    """With 8 pairs that makes 40 runs, of which a blow-up on one seed in ten escapes only 1.5%."""
    most_pairs: int = MOST_SEEDS
    margin: str | None = None
    """The default margin; None is the track's."""
    constant_rate: bool = False
    free_cost: float = 1.1
    """Up to this many times the baseline's FLOPs, an idea owes no race at equal cost."""
    runs_controls: bool = True
    tests_rows: bool = True
    caveat: str | None = None
    """Why its verdicts cannot be relied on. With one, they never count as wins."""


FAIR = Protocol()
CLASSIC = Protocol(
    name="classic",
    tuner="grid",
    tunes_on="test",
    tuning_offset=0,
    runoff_seeds=4,
    stability_seeds=0,
    most_pairs=FIRST_LOOK,
    margin="0",
    constant_rate=True,
    free_cost=math.inf,
    runs_controls=False,
    tests_rows=False,
    caveat="tunes three learning rates on test data and on the seeds that it reports. "
    "It calls a disguised learning rate a win; do not rely on this verdict.",
)
PROTOCOLS: dict[str, Protocol] = {protocol.name: protocol for protocol in (FAIR, CLASSIC)}


def protocol_named(name: str) -> Protocol:
    if name not in PROTOCOLS:
        raise unknown("protocol", name, PROTOCOLS)
    return PROTOCOLS[name]


@dataclass(frozen=True)
class Rules:
    """A protocol, with what the user chose for one study."""

    margin: Margin
    protocol: Protocol = FAIR
    seed: int = 0
    max_seeds: int = DEFAULT_SEEDS

    def __post_init__(self) -> None:
        if self.seed < 0:
            raise HoldsupError(f"--seed cannot be negative, and is {self.seed}.")
        if not FEWEST_SEEDS <= self.max_seeds <= MOST_SEEDS:
            raise HoldsupError(
                f"--max-seeds must be from {FEWEST_SEEDS} to {MOST_SEEDS}, not {self.max_seeds}."
            )

    @property
    def looks(self) -> list[int]:
        """After how many pairs the effect is judged."""
        most = min(self.max_seeds, self.protocol.most_pairs)
        doubling = (FIRST_LOOK << k for k in range(most.bit_length()))
        return [*(pairs for pairs in doubling if pairs < most), most]

    @property
    def evaluation_seeds(self) -> range:
        return range(first_seed(self.seed), first_seed(self.seed) + self.looks[-1])

    @property
    def tuning_seeds(self) -> range:
        start = first_seed(self.seed) + self.protocol.tuning_offset
        return range(start, start + self.protocol.runoff_seeds)


def first_seed(study_seed: int) -> int:
    """Two studies share their seeds exactly when they share this one."""
    return study_seed % _BLOCKS * _BLOCK
