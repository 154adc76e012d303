"""Which knobs a run reads, so that a card can leave out those that an idea ignores."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any, TypeGuard

from holdsup._api.idea import Idea, declared_knobs
from holdsup._api.knob import Value
from holdsup._api.recipe import Recipe


@contextmanager
def attributes_read() -> Iterator[set[str]]:
    """The names that are read meanwhile from any idea or recipe."""
    names: set[str] = set()

    def noting(holder: object, name: str) -> Any:
        names.add(name)
        return object.__getattribute__(holder, name)

    holders: tuple[Any, ...] = Idea, Recipe
    for holder in holders:
        holder.__getattribute__ = noting
    try:
        yield names
    finally:
        for holder in holders:
            del holder.__getattribute__


def knob_values(idea: Idea, tuned: Mapping[str, Value], read: set[str]) -> dict[str, Value]:
    """The knobs of an idea that was just built, tuned or fixed. Looking them up is no read."""
    before = set(read)
    names = [*declared_knobs(Idea), *declared_knobs(type(idea))]
    values = {name: getattr(idea, name, None) for name in names} | asdict(idea.recipe)
    read &= before - {"__dict__"}  # Building an idea goes through `vars` too.
    plain = {name: value for name, value in values.items() if _is_plain(value)}
    # `__init__` may have turned a knob into an object, as a name into a layer.
    return {name: tuned[name] for name in names if name in tuned} | plain


def _is_plain(value: object) -> TypeGuard[Value]:
    return isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value))


def only_read(values: dict[str, Value], read: set[str]) -> dict[str, Value]:
    """Code that goes through `vars` may have read any knob."""
    return {name: x for name, x in values.items() if name in read or "__dict__" in read}
