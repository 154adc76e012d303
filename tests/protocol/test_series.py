"""Speed-ups, rankings and trends, on arms whose scores are formulas."""

import math
from dataclasses import replace

import numpy as np
import pytest

from holdsup._protocol.margin import Margin
from holdsup._protocol.rules import Rules
from holdsup._render.figure import write_figure
from holdsup._report import ReportWarning
from holdsup._view.series import series


def study(world, name, floor, noise=0.001, size=None, seed=0, **options):
    arms = world(noise=noise, baseline=world.bowl(), idea=world.bowl(floor=floor))
    report = arms.study(seed=seed, runs=600, sized=True, **options)
    report.idea.name, report.design.size = name, size
    return report


@pytest.mark.parametrize("truth", [1.2, 1.9, 3.0])
def test_the_speed_up_is_the_stretch_at_which_the_baseline_catches_up(world, truth):
    arms = world(
        noise=0.01, baseline=world.bowl(), idea=world.bowl(floor=1 - 0.3 * math.log(truth))
    )
    report = arms.study(speed_up=True)
    truth /= math.exp((world.bowl()(report.arms[1].knobs) - 1) / 0.3)  # at the idea's setting
    low, high = report.speed_up.interval
    assert low < report.speed_up.estimate < high and low < truth < high
    assert report.speed_up.estimate == pytest.approx(truth, rel=0.04)
    assert report.runs == len(arms.seen) <= 1200


def test_a_baseline_that_never_catches_up_gives_only_a_bound(world):
    found = study(world, "a", 0.3, speed_up=True).speed_up
    assert (found.estimate, found.interval) == (None, (5, None))
    assert study(world, "a", 1.0, speed_up=True).speed_up is None


@pytest.mark.parametrize("ideas", [2, 3, 10, 200])
def test_ideas_share_one_error_rate(ideas):
    alone, shared = Rules(Margin()), Rules(Margin(), ideas=ideas)
    assert [ideas * shared.level(n) for n in (3, 64)] == pytest.approx(
        [alone.level(n) for n in (3, 64)]
    )


def test_a_ranking_joins_the_neighbours_that_it_cannot_tell_apart(world):
    floors = {"worse": 1.2, "good": 0.9, "best": 0.7, "twin": 0.905, "same": 1.005}
    report = series([study(world, name, floor, ideas=5) for name, floor in floors.items()])
    assert report.summary.startswith(
        "On formulas, best first: best > good ≈ twin > baseline ≈ same > worse."
    )


@pytest.mark.parametrize(
    ("floors", "noise", "outcome"),
    [
        ((0.8, 0.87, 0.94), 0.005, "fades"),
        ((0.94, 0.87, 0.8), 0.005, "grows"),
        ((0.8, 0.81, 0.8), 0.005, "holds"),
        ((0.8, 0.95, 0.8), 0.005, "unclear"),
        ((0.974, 0.985, 0.992), 0.0005, "unclear"),  # it loses most of its gain, within the margin
        ((0.95, 0.95, 0.94), 0.05, "unclear"),
    ],
)
@pytest.mark.long
def test_trends(world, floors, noise, outcome):
    studies = [study(world, "a", x, noise, 4**k, pairs=8) for k, x in enumerate(floors)]
    (trend,) = series(studies).trends
    assert trend.outcome == outcome
    assert trend.change == pytest.approx(floors[0] - floors[-1], abs=3 * noise)


@pytest.mark.slow
@pytest.mark.long
def test_a_steady_gain_seldom_seems_to_change(world):
    def outcome(seed):
        studies = [study(world, "a", 0.85, 0.04, 4**k, 2 * seed + k) for k in range(2)]
        return series(studies).trends[0].outcome

    assert np.isin([outcome(seed) for seed in range(30)], ["grows", "fades"]).sum() <= 1


def test_ideas_that_the_test_rows_cannot_part_are_not_ranked(world):
    studies = [study(world, name, floor, ideas=2) for name, floor in (("a", 0.7), ("b", 0.8))]
    for report, rows in zip(studies, [(-0.4, -0.2), (-0.25, -0.15)], strict=True):
        report.comparisons[0].rows_interval = rows
    assert "a ≈ b > baseline" in series(studies).summary


def test_no_gain_is_said_to_grow_where_the_largest_size_hurts(world):
    studies = [study(world, "a", x, size=4**k) for k, x in enumerate((1.1, 0.95, 1.04))]
    assert "a, on formulas: the harm shrinks with size." in series(studies).summary


def test_an_idea_that_is_in_doubt_for_diverging_outranks_none(world):
    def diverges(role, seed):
        return role == "idea" and seed == 9004

    arms = world(baseline=world.bowl(), idea=world.bowl(floor=0.7), diverges=diverges)
    shaky = arms.study(runs=600, ideas=2)
    assert "idea ≈ b > baseline" in series([shaky, study(world, "b", 0.8, ideas=2)]).summary


def test_a_trend_is_drawn_with_the_verdict_at_each_size(world, tmp_path):
    studies = [study(world, "a", 0.8, size=4**k, pairs=8) for k in range(3)]
    studies[2].verdict = "helps_at_a_cost"
    write_figure(series(studies), tmp_path / "trend.svg")
    drawn = (tmp_path / "trend.svg").read_text(encoding="utf-8")
    assert (drawn.count(">helps<"), drawn.count(">helps at a cost<")) == (2, 1)


def test_a_warning_is_quoted_of_one_study_alone(world):
    studies = [study(world, name, 0.8, pairs=8) for name in "abc"]
    for report in studies:
        report.warnings = [ReportWarning(code="untuned", message=f"Of {report.idea.name}.")]
    (warning,) = series(studies).warnings
    assert warning.message == "a on formulas: Of a. This kind of warning is on 2 more cards."


def test_there_is_no_speed_up_if_longer_baselines_do_not_improve(world):
    """As where they overfit at the short run's decay. Tuned in full, they might well catch up."""

    class Overfits(world):
        def outcome(self, arm, trial):
            return super().outcome(
                replace(arm, step_multiplier=min(arm.step_multiplier, 1.5)), trial
            )

    report = Overfits(baseline=world.bowl(), idea=world.bowl(floor=0.5)).study(speed_up=True)
    assert (report.verdict, report.speed_up) == ("helps", None)
