"""Knobs: the settings that the bench tunes, and the ladder of values that it may try."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar, cast

from holdsup._errors import HoldsupError

Value = bool | int | float | str
_V = TypeVar("_V", bound=Value)

_RUNGS = 6  # steps from bound to bound, where no factor is given
_MOST_VALUES = 400


@dataclass(frozen=True)
class Knob:
    """A default, and either a range or a list of choices."""

    default: Value
    low: float | None = None
    high: float | None = None
    factor: float | None = None
    choices: tuple[Value, ...] | None = None

    def __post_init__(self) -> None:
        if problem := self._problem():
            raise HoldsupError(f"Bad knob: {problem}.")

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        # A trial's value lies in the instance's own dict, which wins over this.
        return self if instance is None else self.default

    def __reduce__(self) -> tuple[Any, ...]:
        # Without the cached ladder, which would change the fingerprint of a pickled idea.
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
            if 2 * math.log(high / low, self.factor) > _MOST_VALUES:
                return f"factor {self.factor:g} gives over {_MOST_VALUES} values; raise it"
        return None

    @cached_property
    def ladder(self) -> tuple[Value, ...]:
        """Every value that may be tried. In a range, neighbours are half a step apart."""
        if self.choices is not None:
            return tuple(dict.fromkeys(self.choices))
        assert self.low is not None and self.high is not None
        forth, back, step = self._scale(self.low, self.high)
        start, half = forth(float(self.default)), step / 2
        first, last = sorted((forth(bound) - start) / half for bound in (self.low, self.high))
        # A value within a quarter step of a bound gives way to the bound itself.
        inner = range(math.ceil(first + 0.5), math.floor(last - 0.5) + 1)
        values = {float(f"{back(start + k * half):.6g}") for k in inner if k}
        values |= {float(self.default), float(self.low), float(self.high)}
        if all(isinstance(x, int) for x in (self.default, self.low, self.high)):
            return tuple(sorted({round(value) for value in values}))
        return tuple(sorted(values))

    def _scale(
        self, low: float, high: float
    ) -> tuple[Callable[[float], float], Callable[[float], float], float]:
        """The map to the axis on which steps are equal, its inverse, and one step."""
        if self.factor is not None:
            return math.log, math.exp, math.log(self.factor)
        if low > 0 and high >= 4 * low:
            return math.log, math.exp, max(math.log(2), math.log(high / low) / _RUNGS)
        if low >= 0 and high < 1 and 1 - low >= 10 * (1 - high):  # a decay, as 0.9 to 0.999
            step = math.log((1 - low) / (1 - high)) / _RUNGS
            return (lambda x: math.log(1 - x)), (lambda x: 1 - math.exp(x)), step
        return float, (lambda x: round(x, 15)), (high - low) / _RUNGS


def knob(
    default: _V,
    low: float | None = None,
    high: float | None = None,
    *,
    factor: float | None = None,
    choices: Sequence[_V] | None = None,
) -> _V:
    """Declare a setting for the bench to tune. Hooks read it as an attribute of `self`.

    A wide positive range is searched on a logarithmic ladder, whose steps are `factor` apart if
    that is given. If the default and both bounds are integers, so is every value tried.

    >>> class Mine(holdsup.Idea):
    ...     strength: float = holdsup.knob(0.01, low=1e-4, high=1.0)
    ...     kind: str = holdsup.knob("soft", choices=["soft", "hard"])
    >>> Mine().strength, Mine(kind="hard").kind
    (0.01, 'hard')
    """
    return cast(_V, Knob(default, low, high, factor, None if choices is None else tuple(choices)))


def learning_rate(start: float) -> Knob:
    """The standard `lr` knob, with its search starting at `start`."""
    return Knob(start, low=min(1e-6, start), high=max(10.0, start), factor=2)


WEIGHT_DECAY = Knob(0.01, low=1e-3, high=10.0, factor=4)
