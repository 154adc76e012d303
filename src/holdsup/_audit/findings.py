"""What an audit finds. A mismatch is a figure that the report's own data contradict; a flaw is a
weakness of the method, in a report that may be entirely truthful."""

import math
from typing import Any, Literal

from holdsup._report import Caution

Kind = Literal["mean", "p_value", "verdict", "figure", "check", "tuning", "design", "warning"]

_MISMATCH = "_mismatch"


def is_mismatch(warning: Caution) -> bool:
    return warning.code.endswith(_MISMATCH)


class Findings:
    def __init__(self) -> None:
        self.mismatches: list[Caution] = []
        self.flaws: list[Caution] = []

    def mismatch(self, kind: Kind, message: str) -> None:
        self.mismatches.append(Caution(code=kind + _MISMATCH, message=message))

    def flaw(self, code: str, message: str) -> None:
        self.flaws.append(Caution(code=code, message=message))

    def expect(self, where: str, stated: Any, computed: Any, slack: float = 0.0) -> None:
        """Note a mismatch unless the value at this path is the computed one, to within `slack`."""
        if not agree(stated, computed, slack):
            message = f"{where} is {_shown(stated)}, but recomputes as {_shown(computed)}."
            self.mismatch(_kind(where), message)


def agree(stated: Any, computed: Any, slack: float = 0.0) -> bool:
    if isinstance(stated, list | tuple) and isinstance(computed, list | tuple):
        pairs = zip(stated, computed, strict=False)
        return len(stated) == len(computed) and all(agree(*pair, slack) for pair in pairs)
    if isinstance(stated, int | float) and isinstance(computed, float) and abs(stated) < 1e308:
        # Another machine's arithmetic may differ in the last digits.
        return math.isclose(stated, computed, rel_tol=1e-7, abs_tol=slack)
    return bool(stated == computed)


def _kind(where: str) -> Kind:
    field = where.rpartition(".")[2]
    if field.endswith(("mean", "delta")):
        return "mean"
    if field.startswith("p_"):
        return "p_value"
    if field.endswith(("verdict", "worked", "effect", "gate", "mechanism", "_ok", "confirmed")):
        return "verdict"
    if where.startswith("design") or field in ("level", "looks", "margin", "seeds", "paired"):
        return "design"
    if field in ("knobs", "best_cfg"):
        return "tuning"
    return "check" if field == "passed" else "figure"


def _shown(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_shown, value[:16]))}{', ...' * (len(value) > 16)}]"
    if isinstance(value, float):
        return f"{value:.9g}"
    return "absent" if value is None else repr(value)[:200]
