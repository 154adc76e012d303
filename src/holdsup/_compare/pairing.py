"""One arm against the baseline on one task: by seed where they share seeds, else unpaired."""

from dataclasses import replace

import numpy as np

from holdsup._compare import names
from holdsup._compare.runs import NONE, Indices, Runs
from holdsup._errors import HoldsupError
from holdsup._protocol.judge import Question, judge
from holdsup._report import Caution, Comparison
from holdsup._stats import FEWEST_RUNS


def race(
    question: Question, runs: Runs, baseline: Indices, idea: Indices, warnings: list[Caution]
) -> Comparison:
    """Judge the runs at these positions."""
    who = f"{question.idea} against {question.baseline}"
    who += f" on {question.task}" if question.task else ""
    if not question.paired:
        return judge(question, runs.score[baseline], runs.score[idea])
    if not runs.seeds:
        _refuse_uneven(who, runs, baseline, idea)
        return judge(question, runs.score[baseline], runs.score[idea])

    seeded = [each[runs.seed[each] != NONE] for each in (baseline, idea)]
    shared, left, right = np.intersect1d(
        runs.seed[seeded[0]], runs.seed[seeded[1]], assume_unique=True, return_indices=True
    )
    if len(shared) < FEWEST_RUNS <= min(len(baseline), len(idea)):
        message = f"{who}: too few seeds are in both arms ({len(shared)}), so runs are unpaired."
        warnings.append(Caution(code="no_shared_seeds", message=message))
        return race(replace(question, paired=False), runs, baseline, idea, warnings)
    alone = [
        _alone(arm, runs, runs.seed[each], shared)
        for arm, each in ((question.baseline, baseline), (question.idea, idea))
        if len(each) > len(shared)
    ]
    if alone:
        message = (
            f"{who}: left out runs without a partner: {'; '.join(alone)}. "
            "--unpaired uses every run."
        )
        warnings.append(Caution(code="unpaired_seeds", message=message))
    scores = runs.score[seeded[0][left]], runs.score[seeded[1][right]]
    return judge(question, *scores, seeds=[runs.seeds[code] for code in shared.tolist()])


def _alone(arm: str, runs: Runs, codes: Indices, shared: Indices) -> str:
    seeds = [runs.seeds[code] for code in np.setdiff1d(codes, [NONE, *shared]).tolist()]
    parts = [f"seed{'s' * (len(seeds) > 1)} {names.listed(seeds, 10)}"] if seeds else []
    if blanks := np.count_nonzero(codes == NONE):
        parts.append(f"{blanks} with no seed")
    return f"{' and '.join(parts)} of {arm}"


def _refuse_uneven(who: str, runs: Runs, baseline: Indices, idea: Indices) -> None:
    if len(baseline) != len(idea) or runs.gaps:
        raise HoldsupError(
            f"{who}: runs can be paired by their order only if both arms have as many, and none "
            "is missing. Add a seed column, or leave out --paired."
        )
