"""Several arms, several tasks, and the table for a paper."""

import numpy as np
import pytest
from markdown_it import MarkdownIt
from scipy import stats

from holdsup import audit, compare
from holdsup._protocol import multiple_comparisons
from holdsup._protocol.judge import Question, judge
from holdsup._protocol.margin import Margin
from holdsup._render import export

NOISE = np.array([-1.5, -1.0, -0.5, -0.2, 0.2, 0.5, 1.0, 1.5])


def arms(margin=0, **gaps):
    columns = {name: 10 + NOISE + gap for name, gap in gaps.items()}
    table = {"seed": range(8), "baseline": [10.0] * 8, **columns}
    return compare(table, metric="loss", margin=margin)


def corrected(margin=0, **gaps):
    """Holm's correction alone. `compare` also allows for skew, which would decide these first."""
    question = Question("loss", False, "baseline", "idea", Margin.parse(margin))
    results = [judge(question, [10.0] * 8, 10 + NOISE + gap) for gap in gaps.values()]
    multiple_comparisons.correct(results)
    return results


def tasks(rng, gaps, runs):
    return [
        {"task": f"t{t}", "arm": arm, "reward": round(rng.normal(gap * (arm == "idea")), 1)}
        for t, gap in enumerate(gaps)
        for arm in ("baseline", "idea")
        for _ in range(runs)
    ]


def test_holm_withdraws_what_only_stands_alone():
    assert corrected(a=-1)[0].effect == "helps"
    a, b, c = corrected(a=-1, b=0, c=5)
    assert (c.p_value, c.p_adjusted, c.effect) == (2 / 256, 3 * 2 / 256, "hurts")
    assert (a.p_adjusted, a.effect, a.limited_by) == (2 * 12 / 256, "inconclusive", "multiplicity")
    assert a.seeds_needed == 14  # ((2.394 + 0.842) × 1.006)² + 2.394² / 2, at a level of 0.05 / 3
    assert (b.p_adjusted, b.limited_by) == (1, "seeds")


def test_the_correction_also_holds_at_the_margin():
    assert corrected(margin=4, a=-5)[0].effect == "helps"
    a = corrected(margin=4, a=-5, b=0)[0]
    assert a.p_adjusted == 2 * 2 / 256
    assert (a.effect, a.limited_by) == ("inconclusive", "multiplicity")


def test_the_seeds_asked_for_could_pass_the_correction():
    table = {"seed": range(6), "baseline": NOISE[:6]} | {f"a{i}": NOISE[:6] - 1 for i in range(10)}
    needed = compare(table, metric="loss").comparisons[0].seeds_needed
    assert 10 * 2 / 2**needed <= 0.05 < 10 * 2 / 2 ** (needed - 1)


@pytest.mark.parametrize("seeds", range(3, 12))
@pytest.mark.parametrize("count", [2, 5])
def test_a_huge_gain_passes_the_correction_on_any_number_of_seeds(seeds, count):
    noise = np.random.default_rng(0).normal(0, 0.002, (count + 1, seeds))
    table = {"seed": range(seeds), "baseline": 1 + noise[0]}
    table |= {f"a{i}": 0.1 * i + noise[i] for i in range(1, count + 1)}
    report = compare(table, metric="loss", margin="1%")
    assert [c.effect for c in report.comparisons] == ["helps"] * count
    assert len({rank.groups for rank in report.ranking}) == count + 1
    assert not [w for w in audit(report).warnings if w.code.endswith("mismatch")]
    if count * 2 / 2**seeds > 0.05:
        expected = stats.ttest_rel(table["a1"], table["baseline"]).pvalue
        assert report.comparisons[0].p_value == pytest.approx(expected)


def test_one_margin_for_several_tasks_is_stated_once():
    rows = tasks(np.random.default_rng(0), [0, 1], runs=5)
    report = compare(rows, by="task", higher_is_better=True, margin=0.3)
    assert "An effect must clear a margin of 0.3." in report.table()


def test_more_seeds_are_not_advised_for_an_arm_that_diverges_more_often():
    table = {"seed": range(8), "baseline": 10 + NOISE, "idea": [np.nan, *(9.5 - NOISE[1:])]}
    report = compare(table, metric="loss")
    assert report.comparisons[0].effect == "inconclusive"
    assert "why runs diverge" in report.next_step and "a total of" not in report.next_step


@pytest.mark.parametrize("seeds", [5, 6, 9])
def test_many_arms_with_rare_large_losses_rarely_give_a_win(seeds):
    """Each arm's mean is the baseline's. An uncorrected allowance for skew lets 1 in 5 by."""
    rng, found = np.random.default_rng(0), 0
    for _ in range(150):
        table = {f"a{i}": rng.exponential(size=seeds) - 1 for i in range(7)}
        report = compare({"seed": range(seeds), "baseline": [0] * seeds} | table, metric="loss")
        found += any(c.effect == "helps" for c in report.comparisons)
    assert found <= stats.binom.ppf(0.99, 150, 0.06)


def test_equal_arms_on_six_seeds_rarely_give_any_finding():
    rng, found = np.random.default_rng(0), 0
    question = Question("loss", False, "base", "idea", corrected_level=0.05 / 4)
    for _ in range(1000):
        base, *others = rng.normal(size=(5, 6))
        results = [judge(question, base, other) for other in others]
        multiple_comparisons.correct(results)
        found += any(c.effect in ("helps", "hurts") for c in results)
    assert 0 < found <= stats.binom.ppf(0.99, 1000, 0.05)


def test_equal_arms_rarely_give_any_finding():
    rng, found = np.random.default_rng(0), 0
    for _ in range(300):
        base, *others = rng.normal(size=(6, 10))
        results = [judge(Question("loss", False, "base", "idea"), base, other) for other in others]
        multiple_comparisons.correct(results)
        found += any(c.effect in ("helps", "hurts") for c in results)
    assert found <= stats.binom.ppf(0.99, 300, 0.05)


@pytest.mark.parametrize("higher", [True, False])
def test_probability_of_improvement_is_mann_whitney(higher):
    rows = tasks(np.random.default_rng(0), [0, 1, 4], runs=5)
    report = compare(rows, by="task", higher_is_better=higher)
    u = [stats.mannwhitneyu(c.idea_scores, c.baseline_scores).statistic for c in report.comparisons]
    (overall,) = report.overall
    assert [c.task for c in report.comparisons] == ["t0", "t1", "t2"]
    assert overall.probability == pytest.approx(np.mean(u) / 25 if higher else 1 - np.mean(u) / 25)
    assert overall.interval[0] < overall.probability < overall.interval[1]


@pytest.mark.parametrize(("gaps", "runs"), [([0, 0], 3), ([0.5, 1, 0, 2], 5), ([3, 3, 3], 5)])
def test_its_interval_covers_the_truth(gaps, runs):
    rng, covered = np.random.default_rng(1), 0
    truth = stats.norm.cdf(np.array(gaps) / np.sqrt(2)).mean()
    template = judge(Question("reward", True, "base", "idea"), [1, 2, 3], [1, 2, 4])
    for _ in range(500):
        draws = [
            {"baseline_scores": rng.normal(0, 1, runs), "idea_scores": rng.normal(gap, 1, runs)}
            for gap in gaps
        ]
        low, high = multiple_comparisons.overall([template.model_copy(update=d) for d in draws])[
            0
        ].interval
        covered += low <= truth <= high
    assert covered >= stats.binom.ppf(0.01, 500, 0.95)


def test_a_task_that_an_arm_lacks_is_inconclusive():
    rows = tasks(np.random.default_rng(0), [9, 9, 9], runs=4)[:-4]
    report = compare(rows, by="task", higher_is_better=True)
    assert [c.limited_by for c in report.comparisons] == [None, None, "runs"]
    assert report.overall[0].tasks == 2
    assert "helps on 2 tasks and is inconclusive on 1 task" in report.summary
    assert "| t2 | idea | 0 vs 4 |" in export.markdown(report)


NAME = "[a](b) <i>|*x*_y_ \\input{z} 5% & $#~^`"


def test_markdown_keeps_names_as_text():
    page = MarkdownIt().enable("table").render(export.markdown(arms(**{NAME + "\n!": -5})))
    assert "<td>[a](b) &lt;i&gt;|*x*_y_ \\input{z} 5% &amp; $#~^` !</td>" in page
    assert page.count("<td") == 8
    assert f"5.00 ± {NOISE.std(ddof=1):.2f}" in page


def test_latex_keeps_names_as_text():
    row = export.latex(arms(**{NAME: -5})).splitlines()[9]
    assert row.split(" & ")[0] == (
        r"{[}a{]}(b) \textless{}i\textgreater{}\textbar{}{*}x{*}\_y\_ \textbackslash{}input\{z\} "
        r"5\% \& \$\#\textasciitilde{}\textasciicircum{}`"
    )
    assert row.split(" & ")[4] == "$-$5.00"


def test_arms_are_ranked_in_groups_that_cannot_be_told_apart():
    spread = np.tile([-1.0, 1.0], 10) * np.repeat([0.5, 1.5], 10)
    means = {"c": 1.4, "baseline": 9, "a": 0, "b": 0.7, "d": 5}
    report = compare({arm: mean + spread for arm, mean in means.items()}, metric="loss")
    near, far = (stats.ttest_ind(spread, spread + gap).pvalue for gap in (0.7, 1.4))
    assert far < 0.05 / 6 < near
    assert [(r.name, r.groups, r.beats_next) for r in report.ranking] == [
        ("a", "a", False),
        ("b", "ab", False),
        ("c", "b", True),
        ("d", "c", True),
        ("baseline", "d", None),
    ]
    assert [r.score for r in report.ranking] == pytest.approx(sorted(means.values()))


def test_equal_arms_are_rarely_parted():
    draws = np.random.default_rng(0).normal(size=(40, 4, 4))
    reports = [compare(*arms, metric="loss") for arms in draws]
    parted = sum(any(rank.groups != "a" for rank in report.ranking) for report in reports)
    assert parted <= stats.binom.ppf(0.99, 40, 0.05)


def test_many_arms_on_many_tasks_take_few_lines():
    rng = np.random.default_rng(0)
    scores = rng.normal(10, 0.1, (30, 4, 3)) + np.array([0, -1, 1, 0])[:, None]
    scores *= np.logspace(0, 3, 30)[:, None, None]
    rows = [
        {"arm": f"m{arm}", "dataset": f"d{task}", "seed": seed, "loss": x}
        for (task, arm, seed), x in np.ndenumerate(scores)
    ]
    report = compare(rows, by="dataset", baseline="m0")
    ranks = stats.rankdata(scores.mean(axis=2), axis=1).mean(axis=0)
    assert {r.name: r.score for r in report.ranking} == pytest.approx(
        {f"m{i}": x for i, x in enumerate(ranks)}
    )
    assert [r.groups for r in report.ranking] == ["a", "b", "b", "c"]
    assert (len(report.comparisons), len(str(report).splitlines()) < 40) == (90, True)
    assert "are not shown to differ" in report._repr_html_()
