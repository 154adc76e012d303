"""The margin: the smallest gain that counts."""

import math
from dataclasses import dataclass

from holdsup._errors import HoldsupError


@dataclass(frozen=True)
class Margin:
    size: float = 0.0
    relative: bool = False

    @classmethod
    def parse(cls, given: str | float) -> "Margin":
        """Read "2%" (of the baseline's mean) or 0.02 (in the metric's units)."""
        text = str(given).strip()
        try:
            size = float(text.removesuffix("%"))
        except ValueError:
            size = math.nan
        if not 0 <= size < math.inf:
            raise HoldsupError(
                f"{text!r} is not a margin. Give a share of the baseline's mean, as 2%, "
                "or an amount in the metric's units, as 0.02; it cannot be negative."
            )
        return cls(size, relative=text.endswith("%"))

    def at(self, baseline_mean: float) -> float:
        """The margin in the metric's units."""
        return self.size / 100 * abs(baseline_mean) if self.relative else self.size

    def __str__(self) -> str:
        return f"{self.size:.12g}{'%' if self.relative else ''}"
