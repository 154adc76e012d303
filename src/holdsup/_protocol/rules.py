"""The numbers of a protocol. The classic one is a preset of the fair one."""

from dataclasses import dataclass
from typing import Literal

from holdsup._errors import HoldsupError, unknown
from holdsup._protocol.margin import Margin

SCREENING_SEEDS = 4
RUNOFF_SEEDS = 16
FINALISTS = 3
# With 8 pairs that makes 40 runs, of which a blow-up on one seed in ten escapes only 1.5%.
STABILITY_SEEDS = 32
FIRST_LOOK = 8
FEWEST_SEEDS, MOST_SEEDS = 3, 1024

# Each study seed owns a block of trial seeds: evaluation counts from its start, tuning from its
# middle. The number of blocks is the largest prime that keeps every seed below 2**31.
_BLOCK = 10_000
_BLOCKS = 214_741

Protocol = Literal["fair", "classic"]


@dataclass(frozen=True)
class Rules:
    margin: Margin
    protocol: Protocol = "fair"
    seed: int = 0
    max_seeds: int = 64

    def __post_init__(self) -> None:
        if self.protocol not in ("fair", "classic"):
            raise unknown("protocol", self.protocol, ("fair", "classic"))
        if self.seed < 0:
            raise HoldsupError(f"--seed cannot be negative, and is {self.seed}.")
        if not FEWEST_SEEDS <= self.max_seeds <= MOST_SEEDS:
            raise HoldsupError(
                f"--max-seeds must be from {FEWEST_SEEDS} to {MOST_SEEDS}, not {self.max_seeds}."
            )

    @property
    def fair(self) -> bool:
        return self.protocol == "fair"

    @property
    def looks(self) -> list[int]:
        """After how many pairs the effect is judged."""
        if not self.fair:
            return [min(FIRST_LOOK, self.max_seeds)]
        doubling = (FIRST_LOOK << k for k in range(MOST_SEEDS.bit_length()))
        return [*(pairs for pairs in doubling if pairs < self.max_seeds), self.max_seeds]

    @property
    def evaluation_seeds(self) -> range:
        return range(first_seed(self.seed), first_seed(self.seed) + self.looks[-1])

    @property
    def tuning_seeds(self) -> range:
        if not self.fair:
            return range(first_seed(self.seed), first_seed(self.seed) + SCREENING_SEEDS)
        start = first_seed(self.seed) + _BLOCK // 2
        return range(start, start + RUNOFF_SEEDS)


def first_seed(study_seed: int) -> int:
    """Two studies share their seeds exactly when they share this one."""
    return study_seed % _BLOCKS * _BLOCK
