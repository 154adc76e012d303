"""A user's training function as an arm: its knobs, its name, and its code as it is now."""

import inspect
import reprlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from holdsup._api.knob import Knob
from holdsup._errors import HoldsupError
from holdsup._sources.pickling import definition_of, pickled
from holdsup._sources.references import Pickled


@dataclass(frozen=True)
class Function:
    name: str
    label: str
    """The name with any bound arguments, as "train(ema=0.9)"."""
    code: Pickled
    knobs: dict[str, Knob]

    @classmethod
    def parse(cls, arm: str, given: Callable[..., object], knobs: Mapping[str, Knob]) -> "Function":
        """The function tunes the knobs that it takes, except those that a `partial` has fixed."""
        name, bound = (
            definition_of(given).__name__,
            given.keywords if isinstance(given, partial) else {},
        )
        try:
            signature = inspect.signature(given)
            named = [x for x in knobs if x not in bound and _takes(signature, x)]
            signature.bind(seed=0, **dict.fromkeys(named))
        except (TypeError, ValueError) as error:
            raise HoldsupError(
                f"The {arm}, {name}, cannot be called with `seed` and its knobs as keywords: "
                f"{error}. Write it as `def {name}(seed, lr)`, and give any other argument a "
                "default, or bind it with functools.partial."
            ) from None
        if "seed" in bound:
            raise HoldsupError(
                f"The {arm}, {name}, has its seed bound. holdsup gives each run one."
            )
        arguments = ", ".join(f"{key}={_shown(value)}" for key, value in bound.items())
        label = f"{name}({arguments})" if arguments else name
        return cls(name, label, Pickled(*pickled(given)), {x: knobs[x] for x in named})

    def __str__(self) -> str:
        return self.label


def _takes(signature: inspect.Signature, keyword: str) -> bool:
    try:
        signature.bind_partial(**{keyword: None})
    except TypeError:
        return False
    return True


def _shown(value: object) -> str:
    """Only a plain value is spelt out. Another could be data, or show an address that changes."""
    if value is None or isinstance(value, int | float | str):
        return reprlib.repr(value)
    return getattr(value, "__name__", "...")
