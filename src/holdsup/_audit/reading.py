"""Find the report in a file: bare, inside an agent's answer, or amid other text."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from holdsup._errors import HoldsupError
from holdsup._files import reading

MOST_BYTES = 50_000_000

_M = TypeVar("_M", bound=BaseModel)
_OBJECT = re.compile(r'\{\s*"')
# Each brace that turns out not to start valid JSON costs a pass over the text.
_MOST_FALSE_STARTS = 200


def read_text(path: Path) -> str:
    with reading(path), path.open("rb") as file:
        if len(data := file.read(MOST_BYTES + 1)) > MOST_BYTES:
            raise HoldsupError(f"{path} is too large: a report may have {MOST_BYTES // 10**6} MB.")
        return data.decode("utf-8-sig")


def find_report(content: str | Mapping[str, Any], source: str) -> Mapping[str, Any]:
    """The one report in `content`. A classic one comes as an answer, under "bench_report"."""
    errors: list[json.JSONDecodeError] = []
    try:
        found = list(_reports(content, errors))
    except RecursionError as error:
        raise HoldsupError(f"{source} is nested too deeply to be a report.") from error
    # A valid report may lie inside an answer that is broken JSON. Auditing only that report would
    # leave the answer's own claims unchecked.
    torn = isinstance(content, str) and '"bench_report"' in content
    if errors and (not found or (torn and all(len(each) == 1 for each in found))):
        worst = max(errors, key=lambda error: error.pos)
        raise HoldsupError(
            f"{source}, line {worst.lineno}, column {worst.colno}: not valid JSON ({worst.msg})."
        )
    if not found:
        raise HoldsupError(
            f"{source} holds no report. Give the output of a holdsup command with --json, or a "
            'report of the classic bench (a JSON object with "bench_version": 1).'
        )
    best = max(found, key=len)  # an agent may print its report, then repeat it in its answer
    if any(each not in (best, {"bench_report": best.get("bench_report")}) for each in found):
        raise HoldsupError(f"{source} holds {len(found)} reports. Audit them one at a time.")
    return best


def _reports(value: Any, errors: list[json.JSONDecodeError]) -> Iterator[Mapping[str, Any]]:
    if isinstance(value, str):
        inner: Any = _objects(value, errors)
    elif isinstance(value, Mapping):
        inner = value.values()
        if "bench_version" in value:
            yield {"bench_report": value}
            return
        if isinstance(value.get("bench_report"), Mapping) or _is_native(value):
            yield value
            return
    else:
        inner = value if isinstance(value, list) else ()
    for item in inner:
        if not isinstance(item, str) or "bench_version" in item:
            yield from _reports(item, errors)


def _is_native(value: Mapping[str, Any]) -> bool:
    return "format" in value and not value.keys().isdisjoint({"kind", "comparisons"})


def _objects(text: str, errors: list[json.JSONDecodeError]) -> Iterator[Any]:
    decoder, position = json.JSONDecoder(object_pairs_hook=_unique), 0
    while (match := _OBJECT.search(text, position)) and len(errors) < _MOST_FALSE_STARTS:
        try:
            value, position = decoder.raw_decode(text, match.start())
        except json.JSONDecodeError as error:
            errors.append(error)
            position = max(error.pos, match.start() + 1)
        else:
            yield value


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Refuse a key with two values: a person would read the first, and a program the last."""
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result and result[key] != value:
            raise HoldsupError(f"The report gives {key!r} twice, with different values. Keep one.")
        result[key] = value
    return result


def validated(model: type[_M], data: Any, source: str) -> _M:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        problems = [
            f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}" for problem in error.errors()
        ]
        raise HoldsupError(f"{source} cannot be audited. {'; '.join(problems[:3])}.") from error
