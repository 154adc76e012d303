"""Finding a score in what a program printed."""

import json
import math
import re
from contextlib import suppress

from holdsup._errors import HoldsupError

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_VALUE = (
    r"""["']?[ \t]*[=:][ \t]*["']?(?:[\w.]+\(\[?)?"""  # quotes, and tensor( or np.float64(
    r"(?P<number>[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|nan\b|inf(?:inity)?\b)|none\b|null\b)"
    r"(?P<rest>[,/]\d+\b(?![ \t]*[=:]))?"
)


def last_score(output: str, name: str) -> float | None:
    """The last `name=value` or `name: value`, or the last JSON line with that key."""
    pattern = re.compile(rf"(?<![\w/.-]){re.escape(name)}{_VALUE}", re.IGNORECASE)
    for line in reversed(_COLOUR.sub("", output).splitlines()):
        if (record := _json_object(line)) is not None:  # only its top level counts
            line = " ".join(f"{k}={v}" for k, v in record.items() if k.lower() == name.lower())
        if found := list(pattern.finditer(line)):
            number, rest = found[-1]["number"], found[-1]["rest"]
            if rest:
                raise HoldsupError(
                    f"it printed {name} as {number}{rest}. Print one number, with a decimal point."
                )
            return math.nan if number.lower() in ("none", "null") else float(number)
    return None


def _json_object(line: str) -> dict[str, object] | None:
    if line.lstrip().startswith("{"):
        with suppress(ValueError):
            return dict(json.loads(line))
    return None
