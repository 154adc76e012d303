"""Results of any kind, as a table and what is known of it."""

from collections.abc import Sequence
from dataclasses import dataclass

from holdsup._data.hints import Hints
from holdsup._data.runs import Curve
from holdsup._data.tables import Table


@dataclass(frozen=True)
class Source:
    table: Table
    hints: Hints
    origin: str | None = None
    """With several inputs, the column that says which of them a row came from."""
    logs: str | None = None
    """The names of the log formats, if the table was made from logs. Each row is then a run."""
    curves: Sequence[Curve] = ()
    """For logs, each row's curve of the metric."""
    metrics: Sequence[str] = ()
    """For logs, the other metrics that they hold."""
    higher_is_better: bool | None = None
    """The metric's direction, if the log format defines it."""
