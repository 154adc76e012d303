"""How an option is declared: as one field of a dataclass, with its default and its help.

    max_seeds: int | None = option(None, "The most pairs to evaluate.", type=int)

`_cli/flags.py` turns that field into `--max-seeds`, and `takes` into a keyword of the Python twin.
"""

import inspect
from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, fields
from typing import Any, ParamSpec, TypeVar

_P = ParamSpec("_P")
_O = TypeVar("_O", bound="Options")
_R = TypeVar("_R")

REQUIRED: Any = MISSING


def option(default: Any, help: str, *, affects_result: bool = True, **flag: Any) -> Any:
    """A field that is also a flag.

    `flag` holds keywords of `click.option`, and may add `spelling` and `choices`. An option that
    `affects_result` is part of the command that repeats a report.
    """
    metadata = {"flag": {"help": help, **flag}, "affects_result": affects_result}
    return field(default=default, metadata=metadata)


@dataclass(frozen=True, kw_only=True)
class Options:
    def __post_init__(self) -> None:
        """Subclasses refuse bad values here, before any work is done."""

    def values_for(self, other: type["Options"]) -> dict[str, Any]:
        """The values of those options that `other` has too."""
        names = {x.name for x in fields(self)} & {x.name for x in fields(other)}
        return {name: getattr(self, name) for name in names}

    def non_default(self) -> dict[str, Any]:
        """The options that were changed from their defaults, and that affect the result."""
        return {
            option.name: getattr(self, option.name)
            for option in fields(self)
            if option.metadata.get("affects_result")
            and getattr(self, option.name) != option.default
        }


def takes(options: Callable[_P, _O]) -> Callable[[Callable[[_O], _R]], Callable[_P, _R]]:
    """Turn `run(options)` into `run(idea, *, track=None, ...)`, with the fields of `options`."""

    def decorate(command: Callable[[_O], _R]) -> Callable[_P, _R]:
        returns = inspect.signature(command).return_annotation
        signature = inspect.signature(options).replace(return_annotation=returns)

        def twin(*args: _P.args, **kwargs: _P.kwargs) -> _R:
            try:
                signature.bind(*args, **kwargs)
            except TypeError as error:
                raise TypeError(f"holdsup.{command.__name__}(): {error}") from None
            return command(options(*args, **kwargs))

        for name in ("__module__", "__name__", "__qualname__", "__doc__"):
            setattr(twin, name, getattr(command, name))
        vars(twin)["__signature__"] = signature
        return twin

    return decorate


def each(given: object) -> list[object]:
    """The different values of an option that takes one value or a list of them."""
    things = given if isinstance(given, list | tuple) else [given]
    return [thing for index, thing in enumerate(things) if thing not in things[:index]]
