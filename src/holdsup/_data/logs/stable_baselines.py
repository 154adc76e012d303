"""Stable-Baselines3: its logger's progress files, and the monitors of its environments."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from holdsup._data.logs.histories import CSV, JSON, named
from holdsup._data.logs.log import Format, Log
from holdsup._data.runs import Curve
from holdsup._data.tables import read_table
from holdsup._data.tables.table import NoRowsError
from holdsup._errors import HoldsupError
from holdsup._files import reading
from holdsup._stats import Floats

REWARD = "rollout/ep_rew_mean"
HIGHER = dict.fromkeys((REWARD, "eval/mean_reward", "rollout/success_rate", "r"), True)

_WINDOW = 100  # average over this many episodes, as Stable-Baselines3's own logger does
_MONITOR = re.compile(r"(?:\d+\.|(.+)\.)?monitor\.csv", re.IGNORECASE)


def _read_progress(run: Path, files: Sequence[Path], metric: str | None) -> list[Log]:
    readers = (
        (JSON if file.suffix == ".json" else CSV).read(run, [file], metric) for file in files
    )
    return [replace(log, higher_is_better=HIGHER) for logs in readers for log in logs]


def _monitored(file: Path) -> Path | None:
    """0.monitor.csv and 1.monitor.csv are environments of one run."""
    return file.parent / (match[1] or "") if (match := _MONITOR.fullmatch(file.name)) else None


def _read_monitors(run: Path, files: Sequence[Path], metric: str | None) -> list[Log]:
    logs = []
    # Evaluation environments may have their own folder.
    for folder in sorted({file.parent for file in files}):
        parts = []
        for file in (file for file in files if file.parent == folder):
            with suppress(NoRowsError):
                parts.append(_episodes(file))
        if any(map(len, parts)):
            logs.append(_log(np.concatenate(parts), metric))
    return logs


def _episodes(file: Path) -> Floats:
    """A row for each episode: its wall-clock time, its return and its length."""
    table, start = read_table(file), 0.0
    with reading(file), file.open(encoding="utf-8-sig") as lines, suppress(ValueError, KeyError):
        start = float(json.loads(lines.readline().removeprefix("#"))["t_start"])
    t, r, length = (table.scores(table.find(name)) for name in "trl")
    is_whole = np.isfinite(t + length) & ~table.blank(table.find("r"))
    # The last row may be incomplete, if the run was killed while writing it.
    if not is_whole[:-1].all():
        raise HoldsupError(f"{table.where(int(is_whole.argmin()))}: an episode needs r, l and t.")
    return np.column_stack([start + t, r, length])[is_whole]


def _log(episodes: Floats, metric: str | None) -> Log:
    _, returns, lengths = episodes[np.argsort(episodes[:, 0], kind="stable")].T
    counts = np.minimum(np.arange(1, len(returns) + 1), _WINDOW)
    means = np.convolve(returns, np.ones(_WINDOW))[: len(returns)] / counts
    curves = {REWARD: means} | ({"r": returns, "l": lengths} if metric else {})
    steps = lengths.cumsum()
    return Log(
        {name: partial(Curve.of, values, steps) for name, values in curves.items()},
        higher_is_better=HIGHER,
    )


PROGRESS = Format("progress files", named("progress.csv", "progress.json"), _read_progress)
MONITOR = Format("Stable-Baselines3's monitors", _monitored, _read_monitors)
