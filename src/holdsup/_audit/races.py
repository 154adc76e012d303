"""Judge a report's comparisons again, and check that they followed its design."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from holdsup._audit.ledger import Ledger
from holdsup._audit.sweeps import chosen_scores
from holdsup._errors import HoldsupError
from holdsup._protocol.conclusion import BASELINE
from holdsup._protocol.judge import Question, judge
from holdsup._protocol.margin import Margin
from holdsup._protocol.rules import RUNOFF_SEEDS, STABILITY_SEEDS, Rules
from holdsup._report import Comparison, Design, Report

_SCORES = {"baseline_scores", "idea_scores", "neighbours"}


def judge_scores(
    question: Question, baseline: list[float | None], idea: list[float | None], **given: Any
) -> Comparison:
    """`judge`, for scores that anyone may have edited. None is a run that diverged."""
    scores = np.array(baseline, dtype=float), np.array(idea, dtype=float)
    if any((np.isfinite(each) & (np.abs(each) > 1e300)).any() for each in scores):
        raise HoldsupError("The report cannot be audited: its scores are too large to average.")
    paired = question.paired and len(baseline) == len(idea)
    return judge(replace(question, paired=paired), *scores, **given)


def judge_table(stated: Comparison) -> Comparison:
    """A comparison of `holdsup compare`, before its correction. It has one look and no design."""
    question = _question(stated, stated, Margin.parse(stated.margin), looks=1)
    question = replace(question, permutation=stated.p_permutation is not None)
    return judge_scores(question, stated.baseline_scores, stated.idea_scores, seeds=stated.seeds)


def judge_study(report: Report, design: Design, ledger: Ledger) -> list[Comparison]:
    """The study's comparisons, with the level, margin and seeds that its design lays down."""
    rules = _rules(design, ledger)
    comparisons = []
    for index, stated in enumerate(report.comparisons):
        where, main = f"comparisons[{index}]", report.comparisons[0]
        role = stated.role if index else "main"
        margin = Margin() if role == "control" else rules.margin
        question = replace(
            _question(stated, main, margin, len(rules.looks)), role=role, paired=True
        )
        rival_role = "baseline" if role == "main" else role
        rival = [a for a in report.arms if a.role == rival_role and a.name == stated.baseline]
        idea = [arm for arm in report.arms if arm.role == "idea"]
        if not (rival and idea):
            ledger.mismatch("design", f"{where} compares an arm that is not among the arms.")
        tuning = (chosen_scores(rival), chosen_scores(idea)) if rules.fair else ([], [])
        result = judge_scores(
            question,
            stated.baseline_scores,
            stated.idea_scores,
            seeds=rules.evaluation_seeds[: len(stated.idea_scores)],
            runoff_diverged=_diverged(tuning, STABILITY_SEEDS),
            rows_interval=stated.rows_interval,
            neighbours=stated.neighbours,
        )
        if any(a != b for a, b in zip(stated.idea_scores, main.idea_scores, strict=False)):
            message = f"{where} and comparisons[0] give the idea different scores on one seed."
            ledger.mismatch("figure", message)
        if design.test_rows and rules.fair and stated.rows_interval is None:
            message = f"{where} has no interval over test rows, which finite data call for."
            ledger.mismatch("design", message)
            if result.effect in ("helps", "hurts"):
                result.effect, result.limited_by = "inconclusive", "rows"
        short = any(0 < len(scores) < STABILITY_SEEDS for scores in tuning)
        if role == "main" and result.effect == "helps" and short:
            message = f"{where} is a win, but a chosen setting lacks some of its tuning seeds."
            ledger.mismatch("tuning", message)
        has_neighbours = rules.fair and report.kind != "script" and stated.baseline == BASELINE
        if result.effect == "helps" and has_neighbours and not stated.neighbours:
            message = f"{where} is a win, but lacks the scores of the baseline's neighbours."
            ledger.mismatch("tuning", message)
        _check_stopping(where, question, result, _diverged(tuning, RUNOFF_SEEDS), rules, ledger)
        comparisons.append(result)
    return comparisons


def _diverged(tuning: tuple[list[float | None], list[float | None]], most: int) -> tuple[int, int]:
    """Each arm's divergences, on the tuning seeds that both have run."""
    seeds = min(most, *map(len, tuning))
    return tuning[0][:seeds].count(None), tuning[1][:seeds].count(None)


def check_figures(where: str, stated: Comparison, computed: Comparison, ledger: Ledger) -> None:
    scale = max(abs(computed.baseline_mean or 0), abs(computed.idea_mean or 0))
    for field in Comparison.model_fields:
        if field not in _SCORES:
            in_units = field in ("delta", "interval", "mde")
            values = getattr(stated, field), getattr(computed, field)
            ledger.expect(f"{where}.{field}", *values, slack=1e-13 * scale * in_units)


def _question(stated: Comparison, main: Comparison, margin: Margin, looks: int) -> Question:
    return Question(
        metric=main.metric,
        higher_is_better=main.higher_is_better,
        baseline=stated.baseline,
        idea=main.idea,
        margin=margin,
        paired=stated.paired,
        looks=looks,
        task=stated.task,
    )


def _rules(design: Design, ledger: Ledger) -> Rules:
    try:
        most = max(design.looks, default=0)
        rules = Rules(Margin.parse(design.margin), design.protocol, design.seed, most)
    except HoldsupError as error:
        raise HoldsupError(f"The report's design is not one that holdsup runs: {error}") from error
    ledger.expect("design.looks", design.looks, rules.looks)
    if design.tuned_on is not None:
        ledger.expect("design.tuning_seeds", design.tuning_seeds, list(rules.tuning_seeds))
    return rules


def _check_stopping(
    where: str,
    question: Question,
    result: Comparison,
    in_runoff: tuple[int, int],
    rules: Rules,
    ledger: Ledger,
) -> None:
    """Stopping anywhere but at the first decided look lets an author pick the answer."""
    pairs = result.n_idea
    if pairs not in rules.looks:
        ledger.mismatch("design", f"{where} has {pairs} pairs, but the looks are at {rules.looks}.")
    elif pairs < rules.looks[-1] and result.limited_by not in (None, "rows"):
        ledger.mismatch("design", f"{where} stops undecided at {pairs} of {rules.looks[-1]} pairs.")
    for look in (look for look in rules.looks if look < pairs):
        scores = result.baseline_scores[:look], result.idea_scores[:look]
        # A win had to stand before the further tuning seeds were run, and after.
        counts = {in_runoff, result.runoff_diverged}
        judged = partial(judge_scores, question, *scores, neighbours=result.neighbours)
        effects = {judged(runoff_diverged=count).effect for count in counts}
        if "inconclusive" not in effects:
            message = f"{where} was decided ({effects.pop()}) at {look} pairs, but ran to {pairs}."
            ledger.mismatch("design", message)
            return
