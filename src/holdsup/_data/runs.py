"""The typed table of runs. Every input becomes one, and the statistics see nothing else."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from holdsup._stats import Floats

Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

NONE = -1  # the code of a blank label
# A run's status. A lost one crashed, was cut short or left no score. A pending one is yet to end.
FINISHED, LOST, PENDING = range(3)


class Curve(NamedTuple):
    """A metric's steps and values, in the order in which they were logged."""

    steps: Floats
    values: Floats
    has_steps: bool = True
    """If not, the steps only count the scores, and say nothing of how long the run trained."""
    broke_before: float = -np.inf
    """The step up to which the log goes on without scores. It is infinite after a traceback."""

    @classmethod
    def of(cls, values: ArrayLike, *axes: ArrayLike) -> Self:
        """Its steps are the first of `axes` that rises strictly, or else that lacks no value."""
        scores = np.asarray(values, dtype=float)
        given = (np.asarray(axis, dtype=float) for axis in axes)
        whole = [a for a in given if a.shape == scores.shape and np.isfinite(a).all()]
        if rising := [axis for axis in whole if (np.diff(axis) > 0).all()]:
            return cls(rising[0], scores)
        for epochs in whole[1:]:
            turns = np.diff(whole[0])[np.diff(epochs) > 0]
            # The step counter restarts in each epoch, so order by (epoch, step).
            if 2 * np.count_nonzero(turns <= 0) > len(turns):
                pairs = np.column_stack([epochs, whole[0]])
                order = np.unique(pairs, axis=0, return_inverse=True)[1]
                return cls((order + 1).astype(float), scores, False)
        return cls([*whole, np.arange(1.0, len(scores) + 1)][0], scores, bool(whole))

    def take(self, which: Indices | Mask | slice) -> "Curve":
        return self._replace(steps=self.steps[which], values=self.values[which])


@dataclass(frozen=True)
class Runs:
    """Parallel arrays with an entry a run. `arm`, `task` and `seed` index the lists of names."""

    arms: list[str]
    tasks: list[str | None]
    seeds: list[int | str]
    row: Indices
    """Where the run stands in the input's table, for messages."""
    arm: Indices
    task: Indices
    seed: Indices
    score: Floats
    status: Indices
    curves: Sequence[Curve] = ()
    """Each run's scores by step, if the input has steps. `score` is then taken from these."""
    final: Floats | None = None
    """Each run's own last score, if some went on beyond the step at which `score` was taken."""
    settings: Mapping[str, Indices] = field(default_factory=dict)
    """The columns in which the runs of an arm differ, with a code for each run's value."""
    gaps: bool = False
    """Whether any run was left out, which makes pairing runs by their order unsafe."""

    def __len__(self) -> int:
        return len(self.row)

    @property
    def cell(self) -> Indices:
        """One number for each combination of task and arm."""
        return self.task * len(self.arms) + self.arm

    @property
    def is_finished(self) -> Mask:
        return np.asarray(self.status == FINISHED)

    def take(self, which: Indices | Mask) -> "Runs":
        arrays = ("row", "arm", "task", "seed", "score", "status")
        return replace(
            self,
            **{name: getattr(self, name)[which] for name in arrays},
            curves=[self.curves[k] for k in np.arange(len(self))[which]] if self.curves else (),
            final=None if self.final is None else self.final[which],
            settings={name: codes[which] for name, codes in self.settings.items()},
        )


def split(groups: Indices) -> list[Indices]:
    """The positions of each group's members, in their order."""
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1) if len(order) else []


def positions(groups: Indices) -> Indices:
    """Each member's place in its group, from 0."""
    places = np.zeros_like(groups)
    for each in split(groups):
        places[each] = np.arange(len(each))
    return places


def joint(first: Indices, *others: Indices) -> Indices:
    """A number from 0 for each combination of codes."""
    for codes in others or [np.zeros_like(first)]:
        first = np.unique(first * (codes.max(initial=0) + 2) + codes + 1, return_inverse=True)[1]
    return first


def count(*codes: Indices) -> int:
    """How many combinations of these codes occur."""
    return int(joint(*codes).max(initial=-1)) + 1


def varies_within(codes: Indices | Floats, groups: Indices) -> bool:
    one_each = np.zeros(groups.max(initial=0) + 1, dtype=codes.dtype)
    one_each[groups] = codes
    return bool((one_each[groups] != codes).any())


def are_paired(runs: Runs) -> bool:
    """Whether no arm has a seed twice on a task, and the arms share seeds."""
    is_once = (runs.seed != NONE).all() and count(runs.cell, runs.seed) == len(runs)
    return bool(is_once) and count(runs.task, runs.seed) < len(runs)


def averaged(runs: Runs, groups: Indices) -> Runs:
    """One run for each group, with the mean score and the worst status of its members."""
    groups = joint(groups)
    status = np.zeros(count(groups), dtype=np.intp)
    np.maximum.at(status, groups, runs.status)
    score, final = (
        None if x is None else np.bincount(groups, x) / np.bincount(groups)
        for x in (runs.score, runs.final)
    )
    assert score is not None
    firsts = runs.take(np.unique(groups, return_index=True)[1])
    return replace(firsts, score=score, final=final, status=status, curves=())
