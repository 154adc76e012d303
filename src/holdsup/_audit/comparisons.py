"""Judge a report's comparisons again, and check that they followed its design."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from holdsup._audit.findings import Findings
from holdsup._audit.sweeps import chosen_scores
from holdsup._errors import HoldsupError
from holdsup._protocol.judge import Question, is_final, judge
from holdsup._protocol.margin import Margin
from holdsup._protocol.rules import PROTOCOLS, Rules
from holdsup._protocol.trial import BASELINE
from holdsup._protocol.tuning import divergences
from holdsup._report import Comparison, Design, Report, by_role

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
    question = _question(stated, stated)
    return judge_scores(question, stated.baseline_scores, stated.idea_scores, seeds=stated.seeds)


def judge_study(report: Report, design: Design, findings: Findings) -> list[Comparison]:
    """The study's comparisons, with the level, margin and seeds that its design lays down."""
    rules = _rules(design, findings)
    protocol, comparisons = rules.protocol, []
    main, idea = report.comparisons[0], by_role(report.arms).get("idea")
    for index, stated in enumerate(report.comparisons):
        # The format puts the main comparison first, whatever an edited role may say.
        where, role = f"comparisons[{index}]", stated.role if index else "main"
        question = _question(stated, main).under(rules, role)
        named = ("baseline" if role == "main" else role, stated.baseline)
        rival = next((arm for arm in report.arms if (arm.role, arm.name) == named), None)
        if not (rival and idea):
            findings.mismatch("design", f"{where} compares an arm that is not among the arms.")
        tuning = chosen_scores(rival), chosen_scores(idea)
        result = judge_scores(
            question,
            stated.baseline_scores,
            stated.idea_scores,
            seeds=rules.evaluation_seeds[: len(stated.idea_scores)],
            runoff_diverged=divergences(*tuning, protocol.stability_seeds),
            rows_interval=stated.rows_interval,
            neighbours=stated.neighbours,
        )
        if any(a != b for a, b in zip(stated.idea_scores, main.idea_scores, strict=False)):
            message = f"{where} and comparisons[0] give the idea different scores on one seed."
            findings.mismatch("figure", message)
        if design.test_rows and protocol.tests_rows and stated.rows_interval is None:
            message = f"{where} has no interval over test rows, which finite data call for."
            findings.mismatch("design", message)
            if result.effect in ("helps", "hurts"):
                result.effect, result.limited_by = "inconclusive", "rows"
        short = any(0 < len(scores) < protocol.stability_seeds for scores in tuning)
        if role == "main" and result.effect == "helps" and short:
            message = f"{where} is a win, but a chosen setting lacks some of its tuning seeds."
            findings.mismatch("tuning", message)
        has_neighbours = (
            protocol.tuner == "ladder" and report.kind != "script" and stated.baseline == BASELINE
        )
        if result.effect == "helps" and has_neighbours and not stated.neighbours:
            message = f"{where} is a win, but lacks the scores of the baseline's neighbours."
            findings.mismatch("tuning", message)
        in_runoff = divergences(*tuning, min(protocol.runoff_seeds, protocol.stability_seeds))
        _check_stopping(where, question, result, in_runoff, rules, findings)
        comparisons.append(result)
    return comparisons


def check_figures(where: str, stated: Comparison, computed: Comparison, findings: Findings) -> None:
    scale = max(abs(computed.baseline_mean or 0), abs(computed.idea_mean or 0))
    for field in Comparison.model_fields:
        if field not in _SCORES:
            in_units = field in ("delta", "interval", "mde")
            values = getattr(stated, field), getattr(computed, field)
            findings.expect(f"{where}.{field}", *values, slack=1e-13 * scale * in_units)


def _question(stated: Comparison, main: Comparison) -> Question:
    return Question(
        *(main.metric, main.higher_is_better, stated.baseline, main.idea),
        margin=Margin.parse(abs(stated.margin)),
        paired=stated.paired,
        task=stated.task,
        permutation=stated.p_permutation is not None,
    )


def _rules(design: Design, findings: Findings) -> Rules:
    try:
        most = max(design.looks, default=0)
        rules = Rules(Margin.parse(design.margin), PROTOCOLS[design.protocol], design.seed, most)
    except HoldsupError as error:
        raise HoldsupError(f"The report's design is not one that holdsup runs: {error}") from error
    findings.expect("design.looks", design.looks, rules.looks)
    if design.tuned_on is not None:
        findings.expect("design.tuning_seeds", design.tuning_seeds, list(rules.tuning_seeds))
    return rules


def _check_stopping(
    where: str,
    question: Question,
    result: Comparison,
    in_runoff: tuple[int, int],
    rules: Rules,
    findings: Findings,
) -> None:
    """Stopping anywhere but at the first decided look lets an author pick the answer."""
    pairs = result.n_idea
    if pairs not in rules.looks:
        message = f"{where} has {pairs} pairs, but the looks are at {rules.looks}."
        findings.mismatch("design", message)
    elif pairs < rules.looks[-1] and not is_final(result):
        message = f"{where} stops undecided at {pairs} of {rules.looks[-1]} pairs."
        findings.mismatch("design", message)
    for look in (look for look in rules.looks if look < pairs):
        scores = result.baseline_scores[:look], result.idea_scores[:look]
        # A win had to stand before the further tuning seeds were run, and after.
        counts = {in_runoff, result.runoff_diverged}
        judged = partial(judge_scores, question, *scores, neighbours=result.neighbours)
        effects = {judged(runoff_diverged=count).effect for count in counts}
        if "inconclusive" not in effects:
            message = f"{where} was decided ({effects.pop()}) at {look} pairs, but ran to {pairs}."
            findings.mismatch("design", message)
            return
