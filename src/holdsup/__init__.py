"""Does a training idea hold up? A fair race against a tuned baseline, with a computed verdict.

Names are imported on first use, so that torch is loaded only by what trains.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from holdsup._errors import require_extra
from holdsup._version import __version__ as __version__

if TYPE_CHECKING:
    from holdsup._agent.prompting import prompt as prompt
    from holdsup._api.about import About as About
    from holdsup._api.check import Check as Check
    from holdsup._api.idea import Batch as Batch
    from holdsup._api.idea import Idea as Idea
    from holdsup._api.idea import Run as Run
    from holdsup._api.idea import Trained as Trained
    from holdsup._api.knob import knob as knob
    from holdsup._api.track import Track as Track
    from holdsup._commands.audit import audit as audit
    from holdsup._commands.compare import compare as compare
    from holdsup._commands.implement import implement as implement
    from holdsup._commands.list import list_all as list  # noqa: F401
    from holdsup._commands.loop import loop as loop
    from holdsup._commands.loop import skill as skill
    from holdsup._commands.new import new as new
    from holdsup._commands.propose import propose as propose
    from holdsup._commands.research import research as research
    from holdsup._commands.run import check as check
    from holdsup._commands.run import run as run
    from holdsup._commands.script import script as script
    from holdsup._commands.site import site as site
    from holdsup._commands.train import train as train
    from holdsup._errors import HoldsupError as HoldsupError
    from holdsup._render.report import Report as Report

_COMMANDS = "audit", "compare", "implement", "new", "propose", "research", "run", "script", "site"
_HOMES = {
    "About": "_api.about:About",
    "Check": "_api.check:Check",
    "HoldsupError": "_errors:HoldsupError",
    "Report": "_render.report:Report",
    "Track": "_api.track:Track",
    "check": "_commands.run:check",
    "knob": "_api.knob:knob",
    "list": "_commands.list:list_all",
    "loop": "_commands.loop:loop",
    "skill": "_commands.loop:skill",
    "train": "_commands.train:train",
    "prompt": "_agent.prompting:prompt",
    **{name: f"_api.idea:{name}" for name in ("Batch", "Idea", "Run", "Trained")},
    **{name: f"_commands.{name}:{name}" for name in _COMMANDS},
}
_NEED_TORCH = "Batch", "Idea", "Run", "Track", "Trained"
# Without torch, `help(holdsup)` and a star import must still work.
_AVAILABLE = [name for name in _HOMES if name not in _NEED_TORCH or find_spec("torch")]
# `list` stays out, so that a star import does not hide the built-in.
__all__ = [name for name in _AVAILABLE if name != "list"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'holdsup' has no attribute {name!r}")
    module, attribute = _HOMES[name].split(":")
    if name in _NEED_TORCH:
        require_extra("torch", "torch")
    return getattr(import_module(f"holdsup.{module}"), attribute)


def __dir__() -> Any:
    return [*_AVAILABLE, "__version__"]
