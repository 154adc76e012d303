"""Which way the scores improve. A wrong guess would reverse a verdict, so none is made."""

from typing import NamedTuple

from holdsup._data import names
from holdsup._errors import HoldsupError

_SPLITS = {"val", "valid", "validation", "dev", "eval", "test", "holdout", "final", "best"}
_COSTS = {"time", "seconds", "sec", "ms", "latency", "runtime", "duration", "speed", "throughput"}
_COSTS |= {"memory", "mem", "mb", "gb", "flops", "params", "parameters", "size"}


class Goal(NamedTuple):
    name: str
    higher_is_better: bool


def goals(metric: str, tune_on: str | None, higher_is_better: bool | None) -> tuple[Goal, Goal]:
    """The score that is judged, and the one that chooses settings."""
    if higher_is_better is None and not names.lower_is_better([metric]):
        raise HoldsupError(
            f"Which way does {metric!r} improve? Give --higher-is-better or --lower-is-better."
        )
    judged = Goal(metric, bool(higher_is_better))
    return judged, goal_of("--tune-on", tune_on or metric, judged)


def is_same_score(one: str, other: str) -> bool:
    """Whether two names differ at most in their split, as val_loss and test_loss do."""
    return set(names.words(one)) - _SPLITS == set(names.words(other)) - _SPLITS


def is_of_the_test_set(name: str) -> bool:
    return not {"test", "testing", "holdout", "heldout"}.isdisjoint(names.words(name))


def is_cost(name: str) -> bool:
    """Whether a score says what a model costs, as `peak_memory` does, and not how good it is."""
    words = names.words(name)
    is_quality = any(
        names.higher_is_better(w) or names.lower_is_better([w]) for w in words if w not in _COSTS
    )
    return not (is_quality or _COSTS.isdisjoint(words))


def goal_of(flag: str, name: str, *known: Goal) -> Goal:
    """A further score's direction: as written in "max:NAME", or that of a known score like it."""
    if name.startswith(("min:", "max:")):
        return Goal(name[4:], name.startswith("max:"))
    if alike := [goal for goal in known if is_same_score(name, goal.name)]:
        return Goal(name, alike[0].higher_is_better)
    if names.lower_is_better([name]) or names.higher_is_better(name):
        return Goal(name, names.higher_is_better(name))
    raise HoldsupError(f"Which way does {name!r} improve? Write {flag} min:{name} or max:{name}.")
