"""The export of a W&B line chart: the steps, and a column "RUN - METRIC" for each line."""

import re
from functools import partial

import numpy as np

from holdsup._data import names
from holdsup._data.logs.log import Log
from holdsup._data.runs import Curve
from holdsup._data.tables import Table
from holdsup._report import ReportWarning

_LINE = re.compile(r"(.+) - (.+?)(__MIN|__MAX)?", re.IGNORECASE)


def logs(table: Table) -> list[Log]:
    """The runs in a W&B chart export, or an empty list if the table is not one."""
    matches = {name: _LINE.fullmatch(name) for name in table.names}
    lines = {name: match for name, match in matches.items() if match}
    others = [name for name in table.names if name not in lines and table.is_numeric(name)]
    others = [name for name in others if names.kind(name) not in names.ROW_NUMBERS]
    # With __MIN and __MAX columns, the export is certain and any column may be the x axis. If the
    # user deleted them, require a column that is named like steps.
    axes = others if any(line[3] for line in lines.values()) else names.step_columns(others)
    if not lines or len(others) != 1 or not axes:
        return []

    def curve(column: str) -> Curve:
        rows = np.flatnonzero(~table.blank(column) & ~table.blank(axes[0]))
        steps, values = (table.scores(name)[rows] for name in (axes[0], column))
        order = np.argsort(steps, kind="stable")
        return Curve(steps[order], values[order])

    runs: dict[str, dict[str, str]] = {}
    averaged = set()
    for name, line in lines.items():
        run, metric, bound = line.groups()
        if not bound:
            runs.setdefault(run, {})[metric] = name
        elif (mean := name[: -len(bound)]) in lines and not names.step_columns([metric]):
            values = table.scores(name), table.scores(mean)
            averaged |= set() if np.allclose(*values, atol=0, equal_nan=True) else {run}
    message = (
        "the line is an average, as its __MIN and __MAX differ from it, and counts as one run. "
        "Export the chart without grouping or sampling."
    )
    return [
        Log(
            {metric: partial(curve, column) for metric, column in columns.items()},
            name=run,
            doubt=ReportWarning(code="averaged_lines", message=message)
            if run in averaged
            else None,
        )
        for run, columns in runs.items()
    ]
