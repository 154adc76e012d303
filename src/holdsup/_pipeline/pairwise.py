"""For `compare`: judging any two arms of a user's table, and ranking all of its arms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from holdsup._data import tasks
from holdsup._data.columns import FEWEST_TASKS
from holdsup._data.pairing import Pairing
from holdsup._data.reading import Reading
from holdsup._data.runs import split
from holdsup._errors import HoldsupError
from holdsup._protocol import multiple_comparisons
from holdsup._protocol.finished_runs import judge_finished
from holdsup._protocol.judge import Question
from holdsup._protocol.margin import Margin
from holdsup._protocol.ranking import rank_arms
from holdsup._protocol.rules import LEVEL
from holdsup._report import Comparison, Rank, ReportWarning


@dataclass(frozen=True)
class Pairwise:
    reading: Reading
    question: Question
    by_ranks: bool

    @classmethod
    def of(cls, reading: Reading, question: Question) -> "Pairwise":
        if reading.is_summarised:
            return cls(reading, replace(question, paired=False, permutation=False), False)
        if not reading.is_over_tasks:
            return cls(reading, question, False)
        by_ranks = tasks.scales_differ(reading.runs, question.higher_is_better)
        if by_ranks and question.margin.size:
            raise HoldsupError(
                "The tasks' scales differ, so arms are compared by ranks, which have no margin. "
                "Leave out --margin, or put the scores on one scale."
            )
        return cls(reading, replace(question, paired=True), by_ranks)

    @cached_property
    def _pairing(self) -> Pairing:
        reading = self.reading
        return Pairing(reading.runs, paired=self.question.paired, over_tasks=reading.is_over_tasks)

    def against_baseline(self, warnings: list[ReportWarning]) -> list[Comparison]:
        runs = self.reading.runs
        count = len(runs.tasks) * (len(runs.arms) - 1)
        question = replace(self.question, corrected_level=LEVEL / count)
        return [
            self._judged(replace(question, idea=arm, task=task), warnings)
            for task in runs.tasks
            for arm in runs.arms
            if arm != question.baseline
        ]

    def _judged(self, question: Question, warnings: list[ReportWarning]) -> Comparison:
        sample = self._pairing.sample(question.baseline, question.idea, question.task)
        warnings += [sample.warning] if sample.warning else []
        question, scores = replace(question, paired=sample.paired), sample[:2]
        # Rank only these two arms, so that a third arm cannot change their result.
        if self.by_ranks:
            scores = tuple(tasks.ranks(np.column_stack(scores), question.higher_is_better).T)
            question = replace(
                question, metric=_rank(question), higher_is_better=False, by_ranks=True
            )
        reading, arms = self.reading, (question.baseline, question.idea)
        lost = [reading.lost.get((arm, question.task), 0) for arm in arms]
        c = judge_finished(
            question,
            *scores,
            seeds=sample.seeds,
            lost=(lost[0], lost[1]),
            final_means=[] if self.by_ranks else self._pairing.final_means(question.task, *arms),
            are_summaries=reading.is_summarised,
        )
        c.over_tasks, c.trials = reading.is_over_tasks, reading.trials
        return multiple_comparisons.summarised(c) if reading.is_summarised else c

    def ranking(self, comparisons: Sequence[Comparison]) -> list[Rank]:
        """Rank the arms if there are three or more. With --by, they are ranked over all tasks."""
        runs, question = self.reading.runs, self.question
        if len(runs.arms) < 3 or 1 < len(runs.tasks) < FEWEST_TASKS:
            return []
        if len(runs.tasks) > 1:
            whole = Reading(tasks.over_tasks(runs), is_over_tasks=True)
            return Pairwise.of(whole, replace(question, margin=Margin())).ranking([])

        def compare(baseline: str, idea: str, level: float) -> Comparison:
            asked = replace(question, baseline=baseline, idea=idea, level=level, permutation=False)
            return self._judged(replace(asked, corrected_level=level), [])

        measure = f"mean {_rank(question) if self.by_ranks else question.metric}"
        if self.reading.is_over_tasks:
            measure += " over tasks"
        is_higher = question.higher_is_better and not self.by_ranks
        means = self._means()
        return list(rank_arms(measure, means, is_higher, comparisons, compare))

    def _means(self) -> dict[str, float]:
        """Each arm's mean, or NaN if it mostly diverged. Only tasks that all arms have count."""
        runs, is_higher = self.reading.runs, self.question.higher_is_better
        if self.reading.is_over_tasks:
            runs = tasks.shared(runs)
            runs = tasks.ranked(runs, is_higher) if self.by_ranks else runs
        finite = np.isfinite(runs.score)
        worst = (min if is_higher else max)(runs.score[finite], default=math.nan)
        counted = np.where(finite, runs.score, worst)
        return {
            runs.arms[runs.arm[each[0]]]: float(counted[each].mean())
            if 2 * finite[each].sum() >= len(each)
            else math.nan
            for each in split(runs.arm)
        }


def _rank(question: Question) -> str:
    return f"rank by {question.metric}"
