"""Selecting two arms' scores on a task: paired by seed if they share seeds, else unpaired."""

from typing import NamedTuple

import numpy as np

from holdsup._data.runs import NONE, Indices, Runs, split
from holdsup._errors import HoldsupError
from holdsup._report import ReportWarning
from holdsup._stats import FEWEST_RUNS, Floats
from holdsup._text import listed


class Sample(NamedTuple):
    """The scores for one comparison."""

    baseline: Floats
    idea: Floats
    paired: bool
    seeds: list[int | str] | None = None
    warning: ReportWarning | None = None


class Pairing:
    def __init__(self, runs: Runs, *, paired: bool, over_tasks: bool = False) -> None:
        self._runs, self._paired, self._over_tasks = runs, paired, over_tasks
        self._members = {
            (runs.arms[runs.arm[group[0]]], runs.tasks[runs.task[group[0]]]): group
            for group in split(runs.cell)
        }

    def sample(self, baseline: str, idea: str, task: str | None = None) -> Sample:
        runs, nobody = self._runs, np.array([], dtype=np.intp)
        arms = {arm: self._members.get((arm, task), nobody) for arm in (baseline, idea)}
        baseline_runs, idea_runs = arms.values()
        who = f"{idea} against {baseline}" + (f" on {task}" if task else "")
        sample = Sample(runs.score[baseline_runs], runs.score[idea_runs], self._paired)
        if self._paired and runs.seeds:
            return self._by_seed(sample, who, arms)
        if self._paired and (len(baseline_runs) != len(idea_runs) or runs.gaps):
            raise HoldsupError(
                f"{who}: runs can be paired by their order only if both arms have as many, "
                "and none is missing. Add a seed column, or leave out --paired."
            )
        return sample

    def final_means(self, task: str | None, *arms: str) -> list[float]:
        """Each arm's mean at its runs' own ends, if some runs were judged before those."""
        final, members = self._runs.final, [self._members.get((arm, task)) for arm in arms]
        if final is None or any(each is None for each in members):
            return []
        return [float(np.ma.masked_invalid(final[each]).mean() or 0) for each in members]

    def _by_seed(self, sample: Sample, who: str, arms: dict[str, Indices]) -> Sample:
        runs, warning = self._runs, None
        baseline_runs, idea_runs = (each[runs.seed[each] != NONE] for each in arms.values())
        shared, left, right = np.intersect1d(
            runs.seed[baseline_runs], runs.seed[idea_runs], assume_unique=True, return_indices=True
        )
        if len(shared) < FEWEST_RUNS <= min(map(len, arms.values())) and not self._over_tasks:
            message = (
                f"{who}: too few seeds are in both arms ({len(shared)}), so runs are unpaired."
            )
            return sample._replace(
                paired=False, warning=ReportWarning(code="no_shared_seeds", message=message)
            )
        uneven = {arm: runs.seed[each] for arm, each in arms.items() if len(each) > len(shared)}
        if alone := "; ".join(self._alone(arm, codes, shared) for arm, codes in uneven.items()):
            message = f"{who}: left out runs without a partner: {alone}."
            cure = "" if self._over_tasks else " --unpaired uses every run."
            warning = ReportWarning(code="unpaired_seeds", message=message + cure)
        seeds = [runs.seeds[code] for code in shared.tolist()]
        return Sample(
            runs.score[baseline_runs[left]], runs.score[idea_runs[right]], True, seeds, warning
        )

    def _alone(self, arm: str, codes: Indices, shared: Indices) -> str:
        seeds = [self._runs.seeds[code] for code in np.setdiff1d(codes, [NONE, *shared]).tolist()]
        noun = "task" if self._over_tasks else "seed"
        if len(seeds) > 1:
            noun += "s"
        parts = [f"{noun} {listed(seeds, 10)}"] if seeds else []
        if blanks := np.count_nonzero(codes == NONE):
            parts.append(f"{blanks} with no seed")
        return f"{' and '.join(parts)} of {arm}"
