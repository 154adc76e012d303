"""The verdict on runs that a user brings. They get one look, and some may have been lost."""

from collections.abc import Sequence

from holdsup import _stats as stats
from holdsup._protocol.judge import Question, counted_scores, effect_of, estimate_of, judge
from holdsup._protocol.scores import Scores, divergences
from holdsup._report import Comparison, Limit


def judge_finished(
    question: Question,
    baseline: Scores,
    idea: Scores,
    *,
    seeds: Sequence[int | str] | None = None,
    lost: tuple[int, int] = (0, 0),
    final_means: Sequence[float | None] = (),
    are_summaries: bool = False,
) -> Comparison:
    """Summaries show no skew, so they are taken to be of normal scores."""
    c = judge(question, baseline, idea, seeds=seeds)
    c.lost, c.by_ranks, c.final_means = lost, question.by_ranks, list(final_means)
    if c.effect == "inconclusive" and c.interval and c.interval[0] == c.interval[1]:
        c.interval = None  # So few runs may all be alike by chance.
    if c.effect == "inconclusive" or c.delta is None:
        return c
    limit: Limit | None = None
    if _winner_lost_more(c):
        limit = "lost"
    elif _is_reversed_at_the_end(c):
        limit = "steps"
    elif not (are_summaries or c.by_ranks) and (needed := _runs_against_skew(question, c)):
        limit, c.seeds_needed = "skew", needed
    if limit:
        c.effect, c.limited_by = "inconclusive", limit
    return c


def _winner_lost_more(c: Comparison) -> bool:
    """Lost runs count as diverged, and an arm that diverges more often cannot win."""
    if not any(c.lost) or c.effect == "no_gain":
        return False
    arms = zip((c.baseline_scores, c.idea_scores), (c.n_baseline, c.n_idea), c.lost, strict=True)
    baseline, idea = ((divergences(scores) + lost) / (n + lost) for scores, n, lost in arms)
    return idea > baseline if c.effect == "helps" else baseline > idea and c.lost[0] > 0


def _is_reversed_at_the_end(c: Comparison) -> bool:
    """A run that is stopped in mid-schedule is at a disadvantage, so a lead must last."""
    if len(c.final_means) != 2 or c.effect == "no_gain":
        return False
    baseline, idea = (mean or 0.0 for mean in c.final_means)
    return (idea - baseline) * (c.delta or 0) <= 0


def _runs_against_skew(question: Question, c: Comparison) -> int | None:
    """If a long tail could explain the effect, about how many runs would show that it does not."""
    scores = counted_scores(c)
    estimate = estimate_of(question, *scores)
    assert estimate
    # Holm's correction trusts the test's far tail, which skew fattens. So this is corrected too.
    level = c.level if c.effect == "no_gain" else min(c.level, question.corrected_level)
    widened = stats.widened_for_skew(estimate, *scores, level)
    if effect_of(question, widened, c.margin) == c.effect:
        return None
    return 2 * min(c.n_baseline, c.n_idea)
