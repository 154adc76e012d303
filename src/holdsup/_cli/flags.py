"""Flags, made from the fields of the dataclasses in `_options/`."""

from collections.abc import Callable
from dataclasses import Field, fields
from typing import Any, TypeVar

import click

from holdsup._options.declaring import REQUIRED, Options

_F = TypeVar("_F", bound=Callable[..., Any])


def flags(options: type[Options], *names: str) -> Callable[[_F], _F]:
    """A flag for each `option` among the fields of `options`, or only for those in `names`."""
    declared = [field for field in fields(options) if field.metadata.get("flag")]
    declared.sort(key=lambda field: field.default is not REQUIRED)
    return together(*(_flag(field) for field in declared if field.name in names or not names))


def together(*options: Callable[[_F], _F]) -> Callable[[_F], _F]:
    def decorate(command: _F) -> _F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _flag(field: Field[Any]) -> Callable[[_F], _F]:
    settings = dict(field.metadata["flag"])
    spelling = settings.pop("spelling", f"--{field.name.replace('_', '-')}")
    if "choices" in settings:
        settings["type"] = click.Choice(settings.pop("choices"))
    if field.default is REQUIRED:
        settings["required"] = True
    elif settings.get("multiple"):
        settings["callback"] = lambda _context, _option, values: values or field.default
    elif field.default is False:
        settings["is_flag"] = True
    else:
        settings["default"] = field.default
    return click.option(spelling, field.name, **settings)
