"""Checks: an idea supplies the numbers, and holdsup decides whether they pass."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import SupportsFloat

from holdsup._errors import HoldsupError

_NUMBERS = ("observed", "predicted", "atol", "rtol", "at_least", "at_most")


@dataclass(frozen=True)
class Check:
    """A measured number, and the prediction (with a tolerance) or the bound that it must meet.

    A prediction is met when |observed − predicted| ≤ atol + rtol·|predicted|. Bounds are inclusive.
    An observation that is NaN or infinite always fails.

    >>> gain = holdsup.Check("gain at a = 1.2", observed=4.29982, predicted=1.2**8, rtol=1e-5)
    >>> ratio = holdsup.Check("saturation ratio", observed=0.98, at_most=1.05)
    """

    name: str
    observed: SupportsFloat
    predicted: SupportsFloat | None = None
    _: KW_ONLY
    atol: SupportsFloat | None = None
    rtol: SupportsFloat | None = None
    at_least: SupportsFloat | None = None
    at_most: SupportsFloat | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise HoldsupError("A check's first argument is its name, a string.")
        for field in _NUMBERS:
            value = getattr(self, field)
            if value is None and field != "observed":
                continue
            try:
                number = float(value.detach() if hasattr(value, "detach") else value)
            except (TypeError, ValueError, RuntimeError):
                raise HoldsupError(
                    f"Check {self.name!r}: {field} must be a single number. "
                    "Reduce a tensor first, for example with .max() or .median()."
                ) from None
            object.__setattr__(self, field, number)
        has_tolerance = self.atol is not None or self.rtol is not None
        has_bound = self.at_least is not None or self.at_most is not None
        if has_tolerance != (self.predicted is not None) or has_tolerance == has_bound:
            raise HoldsupError(
                f"Check {self.name!r} needs either a prediction with a tolerance "
                "(predicted= with atol= or rtol=) or a bound (at_least=, at_most=)."
            )
        if not all(0 <= float(t) < math.inf for t in (self.atol or 0, self.rtol or 0)):
            raise HoldsupError(f"Check {self.name!r}: a tolerance must be finite and not negative.")


def accepted_range(check: Check) -> tuple[float, float]:
    """The lowest and the highest observation that would pass."""
    if check.predicted is None:
        return (
            -math.inf if check.at_least is None else float(check.at_least),
            math.inf if check.at_most is None else float(check.at_most),
        )
    predicted = float(check.predicted)
    tolerance = float(check.atol or 0) + float(check.rtol or 0) * abs(predicted)
    return predicted - tolerance, predicted + tolerance


def within(observed: float, low: float, high: float) -> bool:
    return math.isfinite(observed) and low <= observed <= high


def passes(check: Check) -> bool:
    return within(float(check.observed), *accepted_range(check))
