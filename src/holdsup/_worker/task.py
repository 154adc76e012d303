"""What a worker process is given to do."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any


@dataclass(frozen=True)
class Lost:
    """The result of a task that ended badly. Its worker process is replaced."""

    reason: str


@dataclass(frozen=True)
class Task:
    """The call `function(shared, argument)`."""

    function: str
    """The function as "module:name", so that the sender need not import it."""
    argument: object
    label: str
    """What the task is, for error messages."""
    timeout: float | None = None
    timed: bool = False
    """Whether to return the worker's CPU seconds, measured by its parent, instead of the result."""
    may_be_lost: bool = False
    """Whether a crash of the worker, or the time limit, gives `Lost` in place of an error."""
    group: str = ""
    """Tasks of different groups never share a process, nor anything that is global to one."""

    def __call__(self, shared: object) -> Any:
        return resolve_name(self.function)(shared, self.argument)
