"""Finding a score in what a program printed."""

import json
import math
import re
from contextlib import suppress

from holdsup._errors import HoldsupError

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_LABEL = r"""["']?[ \t]*[=:]"""
_NUMBER = re.compile(
    r"""[ \t]*["']?(?:[\w.]+\()?(?P<list>\[*)"""  # quotes, and tensor( or np.float64(
    r"(?P<number>[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|nan\b|inf(?:inity)?\b)|none\b|null\b)"
    r"(?P<rest>[,/]\d+\b(?![ \t]*[=:])|\]?)",
    re.IGNORECASE,
)


def last_score(output: str, name: str) -> float | None:
    """The last `name=value` or `name: value`, or the last JSON line with that key."""
    label = re.compile(rf"(?<![\w/.-]){re.escape(name)}{_LABEL}", re.IGNORECASE)
    for line in reversed(_COLOUR.sub("", output).splitlines()):
        if (record := _json_object(line)) is not None:  # only its top level counts
            line = " ".join(f"{k}={v}" for k, v in record.items() if k.lower() == name.lower())
        if found := list(label.finditer(line)):
            return _number(line[found[-1].end() :], name)
    return None


def _number(text: str, name: str) -> float:
    """Anything unclear is an error: an earlier epoch's score must never stand in for it."""
    found = _NUMBER.match(text)
    if not found or found["rest"] not in (("]",) if found["list"] else ("", "]")):
        raise HoldsupError(
            f"it last printed {name} as {text.strip()[:40]!r}. "
            "Print one number, with a decimal point."
        )
    return math.nan if found["number"].lower() in ("none", "null") else float(found["number"])


def _json_object(line: str) -> dict[str, object] | None:
    if line.lstrip().startswith("{"):
        with suppress(ValueError):
            return dict(json.loads(line))
    return None
