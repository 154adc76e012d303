"""Knobs: the settings that holdsup tunes, and the scale on which it searches each."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar, cast

from holdsup._errors import HoldsupError
from holdsup._text import number

Value = bool | int | float | str
_V = TypeVar("_V", bound=Value)

_STEPS = 6  # search steps from a knob's low to its high, unless `factor` is given
_MOST_STEPS = 200


@dataclass(frozen=True)
class Knob:
    """A default, and either a range or a list of choices."""

    default: Value
    low: int | float | None = None
    high: int | float | None = None
    factor: float | None = None
    choices: tuple[Value, ...] | None = None

    def __post_init__(self) -> None:
        if problem := self._problem():
            raise HoldsupError(f"Bad knob: {problem}.")

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        # A tuned value is stored in the instance's __dict__, and Python reads that first.
        return self if instance is None else self.default

    def __reduce__(self) -> tuple[Any, ...]:
        # Leave out the cached `_scale`, which would change the fingerprint of a pickled idea.
        return Knob, (self.default, self.low, self.high, self.factor, self.choices)

    def _problem(self) -> str | None:
        default, low, high = self.default, self.low, self.high
        if self.choices is not None:
            if low is not None or high is not None:
                return "give either low and high, or choices, not both"
            if not all(isinstance(choice, Value) for choice in self.choices):
                return "choices must be numbers, strings or booleans"
            return None if default in self.choices else f"the default {default!r} is not a choice"
        if low is None or high is None:
            return "give a range, as in knob(0.01, low=1e-4, high=1.0), or choices=[...]"
        if not all(isinstance(x, int | float) and math.isfinite(x) for x in (default, low, high)):
            return "the default, low and high must be finite numbers"
        if low >= high:
            return f"low ({low:g}) must be below high ({high:g})"
        if not low <= float(default) <= high:
            return f"the default {default:g} lies outside its range, {low:g} to {high:g}"
        if self.factor is not None:
            if not (self.factor > 1 and low > 0):
                return "a factor must be above 1, and needs low above 0"
            if math.log(high / low, self.factor) > _MOST_STEPS:
                return f"factor {self.factor:g} gives over {_MOST_STEPS} steps; raise it"
        return None

    @property
    def is_whole(self) -> bool:
        return all(isinstance(x, int) for x in (self.default, self.low, self.high))

    @property
    def takes_floats(self) -> bool:
        if self.choices is None:
            return not self.is_whole
        return all(type(choice) is float for choice in self.choices)

    def place(self, value: Value) -> float:
        """A value's position on the knob's search scale, in steps. For a choice, its index."""
        if self.choices is not None:
            return self.choices.index(value)
        forth, _, step = self._scale
        return forth(float(value)) / step

    def at(self, place: float) -> Value:
        """The value at a position on the search scale, rounded so that all machines agree on it."""
        if self.choices is not None:
            return self.choices[min(max(round(place), 0), len(self.choices) - 1)]
        assert self.low is not None and self.high is not None
        for bound, side in ((self.low, -1), (self.high, 1)):
            if side * (place - self.place(bound)) >= 0:
                return bound if self.is_whole else float(bound)
        _, back, step = self._scale
        value = back(place * step)
        if self.is_whole:
            return round(value)
        grain = abs(back((place + 0.02) * step) - value)
        return float(min(max(round(value, -math.floor(math.log10(grain))), self.low), self.high))

    @cached_property
    def _scale(self) -> tuple[Callable[[float], float], Callable[[float], float], float]:
        """The transform to the search scale (such as log), its inverse, and the size of a step."""
        low, high = self.low, self.high
        assert low is not None and high is not None
        if self.factor is not None:
            return math.log, math.exp, math.log(self.factor)
        if 0 < 4 * low <= high:
            return math.log, math.exp, max(math.log(2), math.log(high / low) / _STEPS)
        if low >= 0 and high < 1 and 1 - low >= 10 * (1 - high):  # a decay, as 0.9 to 0.999
            step = math.log((1 - low) / (1 - high)) / _STEPS
            return (lambda x: -math.log(1 - x)), (lambda x: 1 - math.exp(-x)), step
        return float, float, (high - low) / _STEPS


def knob(
    default: _V,
    low: float | None = None,
    high: float | None = None,
    *,
    factor: float | None = None,
    choices: Sequence[_V] | None = None,
) -> _V:
    """Declare a hyperparameter for holdsup to tune. Hooks read it as an attribute of `self`.

    A range such as 1e-4 to 1 is searched on a log scale, 0.9 to 0.999 on a log scale of the
    distance from 1, and 0 to 1 on a linear scale. One step of the search is a sixth of the range
    (at least a factor of 2 on a log scale), or `factor`. If the default and both bounds are
    integers, so is every value tried. Each knob adds two or more runs to a study.

    >>> class Mine(holdsup.Idea):
    ...     strength: float = holdsup.knob(0.01, low=1e-4, high=1.0)
    ...     kind: str = holdsup.knob("soft", choices=["soft", "hard"])
    >>> Mine().strength, Mine(kind="hard").kind
    (0.01, 'hard')
    """
    return cast(_V, Knob(default, low, high, factor, None if choices is None else tuple(choices)))


def learning_rate(start: float) -> Knob:
    """The standard `lr` knob, with its search starting at `start`. Plain SGD may need over 10."""
    return Knob(start, low=min(1e-8, start), high=max(1e3, start), factor=2)


def clipping(scale: float) -> Knob:
    """The standard `clip` knob, for gradient norms of about `scale`."""
    return Knob(scale, low=scale / 1e3, high=scale * 1e3, factor=3)


WEIGHT_DECAY = Knob(0.01, low=1e-4, high=10.0, factor=4)
RECIPE_KNOBS = {
    "warmup": Knob(0.1, low=0.0, high=0.8),
    "beta2": Knob(0.99, low=0.5, high=0.9999),
    "beta1": Knob(0.9, low=0.0, high=0.99),
    "clip": clipping(1.0),
}
"""The knobs that the recipe tunes besides `lr` and `weight_decay`, the most important first."""


def setting_text(knobs: Mapping[str, Value], digits: int = 3, gap: str = " ") -> str:
    """A setting as text, such as "lr 0.04, kind soft"."""

    def shown(value: Value) -> Value:
        if not isinstance(value, float):
            return value
        # A beta such as 0.9995 needs more digits, or it would be shown as 1.
        return number(value, digits + 2 if 0.99 < value < 1 else digits)

    return ", ".join(f"{name}{gap}{shown(value)}" for name, value in knobs.items())


def defaults(knobs: Mapping[str, Knob]) -> dict[str, Value]:
    return {name: knob.default for name, knob in knobs.items()}
