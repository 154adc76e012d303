"""Judge a report's comparisons again, and check that they followed its design."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from holdsup._audit.findings import Findings
from holdsup._data.goals import is_same_score
from holdsup._errors import HoldsupError
from holdsup._legacy import first_revision, second_revision
from holdsup._protocol import multiple_comparisons
from holdsup._protocol.ablation import tests_beside
from holdsup._protocol.budget import stable_seeds
from holdsup._protocol.finished_runs import judge_finished
from holdsup._protocol.judge import Question, judge
from holdsup._protocol.margin import Margin
from holdsup._protocol.rules import LEVEL, Rules
from holdsup._protocol.scores import Scores, finite
from holdsup._protocol.sequential import AGAINST_THE_BASELINE, SequentialTest
from holdsup._report import Ablation, Comparison, Design, Report, Tuning, by_role, guards_of
from holdsup._runtime.programs import REPLAYS
from holdsup._stats import MOST_SUMMARISED

_SCORES = {"baseline_scores", "idea_scores", "neighbours"}


def judge_scores(question: Question, baseline: Scores, idea: Scores, **given: Any) -> Comparison:
    """Call `judge` on scores that may have been edited."""
    return judge(_for_scores(question, baseline, idea), baseline, idea, **given)


def _for_scores(question: Question, baseline: Scores, idea: Scores) -> Question:
    """Edited scores may be too large, or unequal in number."""
    _require_moderate(baseline, idea)
    question = replace(question, paired=question.paired and len(baseline) == len(idea))
    return first_revision.question_as_asked(question, baseline, idea)


def _require_moderate(baseline: Scores, idea: Scores) -> None:
    if (np.abs(finite([*baseline, *idea])) > 1e300).any():
        raise HoldsupError("The report cannot be audited: its scores are too large to average.")


def judge_table(stated: Comparison, count: int) -> Comparison:
    """Recompute one of the `count` comparisons of `holdsup compare`, before Holm's correction."""
    scores: tuple[Scores, Scores] = stated.baseline_scores, stated.idea_scores
    if stated.deviations:
        if not all(0 <= n <= MOST_SUMMARISED for n in (stated.n_baseline, stated.n_idea)):
            raise HoldsupError("The report cannot be audited: its counts of runs are out of range.")
        scores = multiple_comparisons.scores_of(stated)
    question = _for_scores(_question(stated, stated), *scores)
    if stated.revision < 3:  # It had no sign test, and allowed for neither lost runs nor skew.
        c = judge(question, *scores, seeds=stated.seeds)
    else:
        c = judge_finished(
            replace(question, by_ranks=stated.by_ranks, corrected_level=LEVEL / count),
            *scores,
            seeds=stated.seeds,
            lost=(max(stated.lost[0], 0), max(stated.lost[1], 0)),
            final_means=stated.final_means,
            are_summaries=bool(stated.deviations),
        )
    c.over_tasks, c.by_ranks, c.trials = stated.over_tasks, stated.by_ranks, stated.trials
    return multiple_comparisons.summarised(c) if stated.deviations else c


def judge_study(report: Report, design: Design, findings: Findings) -> list[Comparison]:
    """Recompute a study's comparisons with the level, margin and seeds of its design."""
    rules, comparisons = _rules(design, findings), []
    main, idea = report.comparisons[0], by_role(report.arms).get("idea")
    tuned_for = design.tuned_for or main.metric
    same_units = is_same_score(design.tuned_on or "", tuned_for) or report.kind != "script"
    guarded = sorted(c.metric for c in guards_of(report.comparisons[1:]))
    findings.expect("design.guards", sorted(design.guards), guarded)
    if tuned_for not in (main.metric, *guarded):
        findings.mismatch("design", f"Tuning served {tuned_for}, which was not judged.")
    for index, stated in enumerate(report.comparisons):
        # The format puts the main comparison first, whatever an edited role may say.
        where, role = f"comparisons[{index}]", stated.role if index else "main"
        is_guard = role == "guard"
        named = ("baseline" if role in AGAINST_THE_BASELINE else role, stated.baseline)
        rival = next((arm for arm in report.arms if (arm.role, arm.name) == named), None)
        if not (rival and idea):
            findings.mismatch("design", f"{where} compares an arm that is not among the arms.")
        tunings = rival.tuning if rival else None, idea.tuning if idea else None
        # A further race may tune the idea more.
        if role not in AGAINST_THE_BASELINE and design.revision > 2 and tunings[1]:
            tunings = tunings[0], tunings[1].model_copy(update={"regret": stated.regret[1]})
        question = _question(stated, stated if is_guard else main)
        margin = design.guards.get(stated.metric, design.margin) if is_guard else design.margin
        test = SequentialTest(
            replace(question, asks_no_worse=stated.asks_no_worse and role == "main"),
            role,
            replace(rules, margin=Margin.parse(margin)),
            tunings,
            same_units,
            max(stated.race, 0),
            allows_for_regret=question.metric == tuned_for,
        )
        test = first_revision.as_it_was_run(test, (rival, idea))
        _require_moderate(stated.baseline_scores, stated.idea_scores)
        result = test.look(stated.baseline_scores, stated.idea_scores, stated.rows_interval)
        result = first_revision.with_neighbours(result, stated.neighbours)
        result.idea_knobs = stated.idea_knobs if index else None
        on_one_seed = zip(stated.idea_scores, main.idea_scores, strict=False)
        if not (is_guard or result.idea_knobs) and any(a != b for a, b in on_one_seed):
            message = f"{where} and comparisons[0] give the idea different scores on one seed."
            findings.mismatch("figure", message)
        if design.test_rows and rules.protocol.tests_rows and stated.rows_interval is None:
            message = f"{where} has no interval over test rows, which finite data call for."
            findings.mismatch("design", message)
            if result.effect in ("helps", "hurts") and result.delta is not None:
                result.effect, result.limited_by = "inconclusive", "rows"
        if result.effect == "helps":
            arms, of_script = (rival, idea), report.kind == "script"
            old = first_revision.missing_evidence(rules.protocol, result, arms, of_script)
            for lack in (*old, *_missing_stability_runs(result, report, tunings[1])):
                findings.mismatch("tuning", f"{where} is a win, but {lack}.")
        _check_stopping(where, test, result, findings)
        comparisons.append(result)
    return comparisons


def judge_parts(ablation: Ablation, design: Design, findings: Findings) -> None:
    """Recompute each part's comparison, in place. Its regret is taken as stated."""
    rules = _rules(design, Findings())
    for index, part in enumerate(ablation.parts):
        if not (stated := part.comparison):
            continue
        shared = replace(rules, ideas=rules.ideas * tests_beside(part, ablation.parts))
        baseline, idea = (math.inf if regret is None else regret for regret in stated.regret)
        question = replace(
            _question(stated, stated).under(shared, "main", stated.n_idea, max(stated.race, 0)),
            regret=(baseline, idea),
            shared_regret=stated.shared_regret,
        )
        part.comparison = judge_scores(
            question,
            stated.baseline_scores,
            stated.idea_scores,
            seeds=rules.evaluation_seeds[: stated.n_idea],
            runoff_diverged=stated.runoff_diverged,
            rows_interval=stated.rows_interval,
        )
        check_figures(f"ablation.parts[{index}].comparison", stated, part.comparison, findings)


def _missing_stability_runs(win: Comparison, report: Report, idea: Tuning | None) -> Iterator[str]:
    design = report.design
    if not (win.role == "main" and design and design.budget and idea):
        return
    if first_revision.protocol_of(design).caveat:
        return
    if design.revision < 3:
        owed = second_revision.stability_runs(design.budget, win.n_idea)
    else:  # They end with the budget.
        reserved = REPLAYS if report.kind == "script" else 0
        spare = design.budget.runs - reserved - (report.runs or 0) + len(idea.stability)
        owed = min(stable_seeds(design.budget) - win.n_idea, spare)
    if len(idea.stability) < owed:
        yield f"the idea lacks some of its {owed} stability runs"


def check_figures(where: str, stated: Comparison, computed: Comparison, findings: Findings) -> None:
    scale = max(abs(computed.baseline_mean or 0), abs(computed.idea_mean or 0))
    for field in Comparison.model_fields:
        if field not in _SCORES:
            slack = 1e-13 * scale if field in ("delta", "interval", "mde") else 0.0
            values = getattr(stated, field), getattr(computed, field)
            findings.expect(f"{where}.{field}", *values, slack=slack)


def _question(stated: Comparison, main: Comparison) -> Question:
    return Question(
        *(main.metric, main.higher_is_better, stated.baseline, main.idea),
        margin=Margin.parse(abs(stated.margin)),
        paired=stated.paired,
        revision=stated.revision,
        task=stated.task,
        permutation=stated.p_permutation is not None,
    )


def _rules(design: Design, findings: Findings) -> Rules:
    try:
        most = max(design.looks, default=0)
        rules = (second_revision.SecondRules if design.revision < 3 else Rules)(
            Margin.parse(design.margin),
            first_revision.protocol_of(design),
            design.seed,
            most,
            design.ideas,
        )
    except HoldsupError as error:
        raise HoldsupError(f"The report's design is not one that holdsup runs: {error}") from error
    findings.expect("design.looks", design.looks, rules.looks)
    first, count = rules.first_tuning_seed, len(design.tuning_seeds)
    findings.expect("design.tuning_seeds", design.tuning_seeds, list(range(first, first + count)))
    return rules


def _check_stopping(
    where: str, test: SequentialTest, result: Comparison, findings: Findings
) -> None:
    """A study may now stop after any pair. An older one had to stop at its first decision."""
    if isinstance(test, second_revision.SecondTest):
        settle = partial(first_revision.with_neighbours, neighbours=result.neighbours)
        for fault in test.wrong_stops(result, settle):
            findings.mismatch("design", f"{where} {fault}.")
    elif not (looks := test.rules.looks)[0] <= result.n_idea <= looks[-1]:
        message = f"{where} has {result.n_idea} pairs, and not {looks[0]} to {looks[-1]}."
        findings.mismatch("design", message)
