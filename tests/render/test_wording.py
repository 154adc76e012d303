"""What the terminal, the table and the card say of results that are easy to misread."""

import pytest
from click.testing import CliRunner

import holdsup
from holdsup._cli import main
from holdsup._report import Comparison
from holdsup._view import wording
from holdsup._view.comparison import ComparisonView

SGD = [76.28, 75.61, 75.93, 76.12, 75.47, 76.21, 75.84]
GAPS = [0.31, -0.12, 0.05, 0.27, -0.16, 0.24, -0.06]


def compared(margin):
    arms = {
        "sgd": SGD,
        "adan": [score + gap for score, gap in zip(SGD, GAPS, strict=True)],
        "lamb": [score + 2 + gap for score, gap in zip(SGD, GAPS, strict=True)],
    }
    return holdsup.compare(arms, baseline="sgd", higher_is_better=True, paired=True, margin=margin)


def flat(text):
    return " ".join(str(text).split())


def test_an_inconclusive_arm_whose_interval_lies_within_the_margin_is_explained():
    report = compared(0.3)
    adan = report.comparisons[0]
    assert adan.effect == "inconclusive" and adan.interval[1] < adan.margin
    for output in report, report.table(), report._repr_html_():
        assert "the interval looks decisive, but there are too few runs" in flat(output)


@pytest.mark.parametrize(("margin", "shown"), [(0.3, "0.3 (0.4%)"), ("0.4%", "0.4%")])
def test_a_margin_is_shown_as_it_was_given(margin, shown):
    report = compared(margin)
    assert f"the margin, {shown}, counts as none" in flat(report)
    assert f"a margin of {shown}." in report.table()


def test_the_groups_mention_the_margin_if_there_is_one():
    assert "not shown to differ by more than the margin." in flat(compared(0.3))
    assert "not shown to differ." in flat(compared(0))


@pytest.mark.parametrize(("lowest", "is_cut"), [(0.1, True), (-0.1, False)])
def test_only_positive_scores_are_never_shown_to_fall_by_over_100_percent(lowest, is_cut):
    report = holdsup.compare([1, 5, 9], [lowest, 0.2, 0.3], higher_is_better=False, paired=True)
    (c,) = report.comparisons
    assert c.interval[0] < -c.baseline_mean
    assert ComparisonView(c).span.startswith("-100% to") == is_cut


def test_list_names_the_built_ins_and_describes_them_on_request(tmp_path):
    short, long = (
        CliRunner().invoke(main, ["list", "--store", str(tmp_path), *flags]).stdout
        for flags in ([], ["--long"])
    )
    atlas = short[short.index("Atlas ideas") : short.index("Other ideas")]
    assert "muon" in atlas and "knieper" not in atlas and len(short.splitlines()) < 12
    assert "orthogonalise" in long and "transformer_tiny" in long


@pytest.mark.parametrize(
    ("level", "text"), [(0.05, "95%"), (0.00137, "99.86%"), (4e-5, "99.996%"), (3e-7, "99.99997%")]
)
def test_an_intervals_confidence_is_never_rounded_to_certainty(level, text):
    assert wording.confidence(Comparison.model_construct(level=level)) == text
