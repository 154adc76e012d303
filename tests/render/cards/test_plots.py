"""The plots are read back as a reader would: marks against the labels on their axes."""

import math
import re
from xml.etree.ElementTree import fromstring

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from holdsup._render.cards import axes, effect_plots, study_plots, tuning_plots
from holdsup._render.cards.drawing import card
from holdsup._report import Arm, CheckResult, KnobCurve, Setting, Tuning


def marks(svg, kind):
    return [e for e in svg.iter() if set(kind.split()) <= set(e.get("class", "").split())]


def position(element, attribute):
    return float(element.get(attribute, "0").rstrip("%"))


def reader(svg, across):
    """A function from a mark's position to its value, fitted to the tick labels alone."""
    ticks = marks(svg, "tick middle" if across else "tick end")
    places = [position(t, "x") if across else position(t, "y") - 4 for t in ticks]
    line = np.polyfit(places, [float(t.text.rstrip("%")) for t in ticks], 1)
    return lambda element, attribute: np.polyval(line, position(element, attribute))


def first_panel(figure):
    return fromstring(figure.panels[0].svg)


def test_intervals_lie_where_the_axis_says(study):
    comparisons = study().comparisons
    svg = first_panel(effect_plots.intervals(study()))
    read = reader(svg, across=True)
    for c, line, zero in zip(comparisons, marks(svg, "interval"), marks(svg, "zero"), strict=True):
        expected = [100 * end / c.baseline_mean for end in c.interval]
        assert [read(line, "x1"), read(line, "x2")] == pytest.approx(expected, abs=0.05)
        assert read(zero, "x1") == pytest.approx(0, abs=0.05)
    assert [name.text for name in marks(svg, "name")] == [
        "against baseline",
        "against fixed noise",
    ]
    assert marks(svg, "outcome")[1].text.endswith("· idea wins")
    (margin,) = marks(svg, "zone")  # a control has none
    edges = sorted({int(point.split(",")[0]) / 10 for point in margin.get("points").split()})
    assert [read({"x": str(edge)}, "x") for edge in edges] == pytest.approx([-2, 2], abs=0.05)


@pytest.mark.parametrize(("higher", "left"), [(False, "← better"), (True, "← worse")])
def test_the_better_side_and_the_wins_follow_the_metric(comparison, higher, left):
    report = comparison(([1, 2, 3, 4], [2, 3, 4, 3]))
    (c,) = report.comparisons
    c.higher_is_better = higher
    assert marks(first_panel(effect_plots.intervals(report)), "label")[0].text == left
    assert len(marks(first_panel(effect_plots.scores([c])), "won")) == (3 if higher else 1)


def test_long_names_that_differ_only_at_the_end_stay_apart(comparison):
    report = comparison(*[([1, 2, 3], [2, 4, 5])] * 2)
    for c in report.comparisons:
        c.idea = "resnet50_imagenet_cosine_schedule_warmup_" + c.idea
    names = marks(first_panel(effect_plots.intervals(report)), "name")
    assert [(name.text[:8], name.text[-5:]) for name in names] == [
        ("resnet50", "arm 0"),
        ("resnet50", "arm 1"),
    ]


def test_every_pair_is_drawn_at_its_scores(study):
    (c,) = study("no_gain").comparisons
    svg = first_panel(effect_plots.scores([c]))
    read = reader(svg, across=False)
    for arm, scores in (("baseline", c.baseline_scores), ("idea", c.idea_scores)):
        assert [read(dot, "cy") for dot in marks(svg, arm)] == pytest.approx(scores, rel=1e-3)


def test_differences_are_drawn_where_the_seeds_spread_would_hide_them(comparison):
    figure = effect_plots.scores(comparison(([100, 200, 300], [99, 202, 297])).comparisons)
    svg = first_panel(figure)
    read = reader(svg, across=False)
    assert figure.panels[0].title.endswith("baseline subtracted")
    assert [read(dot, "cy") for dot in marks(svg, "idea")] == pytest.approx([-1, 2, -3], abs=0.01)


@pytest.mark.parametrize("paired", [True, False])
def test_a_diverged_run_is_a_cross_at_the_worst_score(comparison, paired):
    report = comparison(([1, 2, 5, 4], [1, math.nan, 2, 3]), paired=paired)
    svg = first_panel(effect_plots.scores(report.comparisons))
    (cross,) = marks(svg, "glyph idea")
    worst = min(position(dot, "cy") for dot in marks(svg, "baseline"))
    assert position(cross, "y") - 5 == pytest.approx(worst)


def test_settings_are_compared_on_the_seeds_they_share():
    sweep = [
        Setting(knobs={"lr": 0.1}, scores=[1, 3], mean=2),
        Setting(knobs={"lr": 0.2}, scores=[2, 4, 0, 0, 0, 0], mean=1),
        Setting(knobs={"lr": 0.4}, scores=[0.1, None], mean=0.1),
    ]
    arm = Arm(name="a", role="idea", knobs={"lr": 0.2}, sweep=sweep)
    (profile,) = tuning_plots._profiles(arm, higher=False)
    assert profile.fitted == [(0.1, 2), (0.2, 3), (0.4, None)]


def test_a_fitted_curve_is_drawn_over_its_trials(study):
    report = study()
    curve = KnobCurve(
        knob="beta2",
        fitted=[(0.9, 0.12), (0.99, 0.1), (0.999, 0.11)],
        trials=[(0.95, 0.115), (0.995, 0.098), (0.9, None)],
    )
    report.arms[0].knobs["beta2"], report.arms[0].tuning = (
        0.99,
        Tuning(trials=3, seeds=1, curves=[curve]),
    )
    svg = first_panel(tuning_plots.tuning(report))
    assert marks(svg, "label")[0].text == "1 − beta2"
    tick = next(tick for tick in marks(svg, "tick middle") if tick.text == "0.01")
    assert [ring.get("cx") for ring in marks(svg, "chosen")] == [tick.get("x")]
    assert (len(marks(svg, "baseline trial")), len(marks(svg, "glyph"))) == (2, 1)


def test_tuning_has_a_panel_for_each_knob_with_both_choices_marked(study):
    report = study()
    panels = [first_panel(plot(report)) for plot in (tuning_plots.rate, tuning_plots.tuning)]
    assert [marks(svg, "label")[0].text for svg in panels] == ["lr", "weight_decay"]
    chosen_rate = next(tick for tick in marks(panels[0], "tick middle") if tick.text == "0.02")
    assert [ring.get("cx") for ring in marks(panels[0], "chosen")] == [chosen_rate.get("x")] * 2


def test_both_arms_are_drawn_against_the_rate_on_one_axis(study):
    report = study()
    idea = report.arms[1]
    for knobs in idea.knobs, *(setting.knobs for setting in idea.sweep):
        knobs["lr"] *= 10
    svg = first_panel(tuning_plots.rate(report))
    ticks = {tick.text: position(tick, "x") for tick in marks(svg, "tick middle")}
    decade, read = ticks["0.1"] - ticks["0.01"], reader(svg, across=False)
    for arm, lr in zip(report.arms, (0.02, 0.2), strict=True):
        (ring,) = marks(svg, f"chosen {arm.role}")
        drawn = 0.01 * 10 ** ((position(ring, "cx") - ticks["0.01"]) / decade)
        best = min(setting.mean for setting in arm.sweep)
        assert (drawn, read(ring, "cy")) == pytest.approx((lr, best), rel=0.02)
        assert len(marks(svg, f"curve {arm.role}")) == 1


def test_one_wild_setting_does_not_flatten_the_tuning_curve(study):
    report = study()
    report.arms[0].sweep[0].scores = [1e9] * 4
    svg = first_panel(tuning_plots.rate(report))
    assert max(float(tick.text) for tick in marks(svg, "tick end")) < 0.2
    assert [glyph.text for glyph in marks(svg, "glyph")] == ["↑"]


def test_a_prediction_that_varies_is_plotted_against_its_observation(study):
    pairs = [(1.0, 1.1), (2.0, 1.9), (3.0, 3.0)]
    signature = [
        CheckResult(name="c", predicted=p, observed=o, low=p - 1, high=p + 1, passed=True, seed=k)
        for k, (p, o) in enumerate(pairs)
    ]
    svg = first_panel(study_plots.signature(study(signature=signature)))
    x, y = reader(svg, across=True), reader(svg, across=False)
    drawn = [(x(dot, "cx"), y(dot, "cy")) for dot in marks(svg, "idea")]
    np.testing.assert_allclose(drawn, pairs, atol=0.01)


FLOATS = st.floats(-1e300, 1e300)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(FLOATS, min_size=1, max_size=3), st.sampled_from([axes.linear, axes.fitting]))
def test_an_axis_holds_its_values_and_its_labels_are_true(values, make):
    axis = make(values)
    assert all(-1e-9 <= axis.share(value) <= 1 + 1e-9 for value in values)
    assert len({label for _, label in axis.ticks}) == len(axis.ticks) >= 2
    for value, label in axis.ticks:
        assert axis.share(float(label)) == pytest.approx(axis.share(value), abs=1e-3)


SCORES = st.sampled_from([0.0, 1.0, -1.0, 1 + 1e-15, 1e-30, 1e30, math.nan, math.inf])


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(SCORES, SCORES), max_size=7), st.booleans())
def test_any_scores_can_be_drawn(comparison, pairs, paired):
    page = card(comparison(np.reshape(pairs, (-1, 2)).T, paired=paired))
    assert not re.search(r"\b(nan|inf)\b", page[page.index("<main>") : page.index("Reproduce")])
    assert ("<figure" in page) == (bool(pairs) and (np.isfinite(pairs).mean(0) >= 0.5).all())
