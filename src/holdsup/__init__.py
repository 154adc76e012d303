"""Does a training idea hold up? A fair race against a tuned baseline, with a computed verdict.

Names are imported on first use, so that torch is loaded only by what trains.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from holdsup._agent import implement as implement
    from holdsup._agent import prompt as prompt
    from holdsup._agent import propose as propose
    from holdsup._audit import audit as audit
    from holdsup._bench.commands import check as check
    from holdsup._bench.commands import run as run
    from holdsup._bench.listing import list_all as list  # noqa: F401
    from holdsup._bench.template import new as new
    from holdsup._cards import site as site
    from holdsup._check import Check as Check
    from holdsup._compare import compare as compare
    from holdsup._errors import HoldsupError as HoldsupError
    from holdsup._idea import Batch as Batch
    from holdsup._idea import Idea as Idea
    from holdsup._idea import Run as Run
    from holdsup._idea import Trained as Trained
    from holdsup._knob import knob as knob
    from holdsup._report import About as About
    from holdsup._report import Report as Report
    from holdsup._script.commands import script as script
    from holdsup._track import Track as Track

_HOMES = {
    "About": "_report:About",
    "Batch": "_idea:Batch",
    "Check": "_check:Check",
    "HoldsupError": "_errors:HoldsupError",
    "Idea": "_idea:Idea",
    "Report": "_report:Report",
    "Run": "_idea:Run",
    "Track": "_track:Track",
    "Trained": "_idea:Trained",
    "audit": "_audit:audit",
    "check": "_bench.commands:check",
    "compare": "_compare:compare",
    "implement": "_agent:implement",
    "knob": "_knob:knob",
    "list": "_bench.listing:list_all",
    "new": "_bench.template:new",
    "prompt": "_agent:prompt",
    "propose": "_agent:propose",
    "run": "_bench.commands:run",
    "script": "_script.commands:script",
    "site": "_cards:site",
}

__version__ = "0.1.0"
# `list` stays out, so that a star import does not hide the built-in.
__all__ = [name for name in _HOMES if name != "list"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'holdsup' has no attribute {name!r}")
    module, attribute = _HOMES[name].split(":")
    return getattr(import_module(f"holdsup.{module}"), attribute)


def __dir__() -> Any:
    return [*_HOMES, "__version__"]
