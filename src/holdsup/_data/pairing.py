"""Each arm beside the baseline on each task: by seed where they share seeds, else unpaired."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from holdsup._data.independence import split
from holdsup._data.runs import NONE, Indices, Runs
from holdsup._errors import HoldsupError
from holdsup._report import Caution
from holdsup._stats import FEWEST_RUNS, Floats
from holdsup._text import listed


class Sample(NamedTuple):
    """The scores for one comparison."""

    arm: str
    task: str | None
    baseline: Floats
    idea: Floats
    paired: bool
    seeds: list[int | str] | None = None


def samples(runs: Runs, baseline: str, paired: bool, warnings: list[Caution]) -> Iterator[Sample]:
    cell, nobody = runs.cell, np.array([], dtype=np.intp)
    members = {int(cell[group[0]]): group for group in split(cell)}
    for number, task in enumerate(runs.tasks):
        first = number * len(runs.arms)
        arms = {arm: members.get(index, nobody) for index, arm in enumerate(runs.arms, first)}
        theirs = arms.pop(baseline)
        for arm, ours in arms.items():
            who = f"{arm} against {baseline}" + (f" on {task}" if task else "")
            sample = Sample(arm, task, runs.score[theirs], runs.score[ours], paired)
            if paired and runs.seeds:
                sample = _by_seed(sample, who, runs, {baseline: theirs, arm: ours}, warnings)
            elif paired and (len(theirs) != len(ours) or runs.gaps):
                raise HoldsupError(
                    f"{who}: runs can be paired by their order only if both arms have as many, "
                    "and none is missing. Add a seed column, or leave out --paired."
                )
            yield sample


def _by_seed(
    sample: Sample, who: str, runs: Runs, arms: dict[str, Indices], warnings: list[Caution]
) -> Sample:
    theirs, ours = (each[runs.seed[each] != NONE] for each in arms.values())
    shared, left, right = np.intersect1d(
        runs.seed[theirs], runs.seed[ours], assume_unique=True, return_indices=True
    )
    if len(shared) < FEWEST_RUNS <= min(map(len, arms.values())):
        message = f"{who}: too few seeds are in both arms ({len(shared)}), so runs are unpaired."
        warnings.append(Caution(code="no_shared_seeds", message=message))
        return sample._replace(paired=False)
    uneven = {arm: runs.seed[each] for arm, each in arms.items() if len(each) > len(shared)}
    if alone := "; ".join(_alone(arm, runs, codes, shared) for arm, codes in uneven.items()):
        message = f"{who}: left out runs without a partner: {alone}. --unpaired uses every run."
        warnings.append(Caution(code="unpaired_seeds", message=message))
    seeds = [runs.seeds[code] for code in shared.tolist()]
    scores = runs.score
    return sample._replace(baseline=scores[theirs[left]], idea=scores[ours[right]], seeds=seeds)


def _alone(arm: str, runs: Runs, codes: Indices, shared: Indices) -> str:
    seeds = [runs.seeds[code] for code in np.setdiff1d(codes, [NONE, *shared]).tolist()]
    parts = [f"seed{'s' * (len(seeds) > 1)} {listed(seeds, 10)}"] if seeds else []
    if blanks := np.count_nonzero(codes == NONE):
        parts.append(f"{blanks} with no seed")
    return f"{' and '.join(parts)} of {arm}"
