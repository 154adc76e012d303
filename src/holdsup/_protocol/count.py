"""The count of a run's FLOPs, as a worker reports it."""

from dataclasses import dataclass, field

from holdsup._api.knob import Value


def check_amounts(*amounts: float) -> None:
    if not all(0 <= amount < 1e30 for amount in amounts):
        raise ValueError("a count or a time must be finite, and not negative")


@dataclass(frozen=True)
class Count:
    """What one training run was seen to do."""

    tally: dict[float, int]
    """The number of operations of each size: {64.0: 3} is three of 64 FLOPs."""
    steps: int
    parameters: int
    uncounted: list[str]
    prediction_flops: float = 0.0
    """The part of `flops` that predicting the test rows took."""
    batch_size: int = 0
    hooks: list[str] = field(default_factory=list)
    values: dict[str, Value] = field(default_factory=dict)
    """These three are a report's `Training`."""

    def __post_init__(self) -> None:
        check_amounts(*self.tally, *self.tally.values(), self.flops, self.steps, self.parameters)
        check_amounts(self.prediction_flops)

    @property
    def flops(self) -> float:
        return float(sum(flops * times for flops, times in self.tally.items()))

    @property
    def operations(self) -> int:
        return sum(self.tally.values())
