"""The interface of a log format, and the `Log` that reading one returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from holdsup._data.runs import Curve
from holdsup._errors import HoldsupError
from holdsup._report import ReportWarning

MOST_RUNS = 10_000


class NotOneRunError(HoldsupError):
    """A file that was read as one run's log has neither steps nor labels for its rows."""


Curves = Mapping[str, Callable[[], Curve]]
"""A function for each metric's curve, so that only the metric being judged is parsed."""


@dataclass(frozen=True)
class Log:
    curves: Curves
    config: Mapping[str, object] = field(default_factory=dict)
    name: str = ""
    """The run's name, if its file holds several runs."""
    task: str = ""
    file: Path | None = None
    """The file that was read, for formats in which each file is a separate log."""
    state: str = ""
    """How the run ended, such as "failed", if the format says."""
    higher_is_better: Mapping[str, bool] = field(default_factory=dict)
    """For the metrics whose direction the framework defines."""
    doubt: ReportWarning | None = None


@dataclass(frozen=True)
class Format:
    name: str
    run_of: Callable[[Path], Path | None]
    """The folder or name of the run that a file belongs to; None if it is not of this format."""
    read: Callable[[Path, Sequence[Path], str | None], list[Log]]
    """Reads logs, given a run's path, its files in this format, and the metric's name."""
    is_framework: bool = True
    """Whether a framework writes the format. If not, as for CSV, unrelated files may match it."""
