"""Runs fail, and the study goes on."""

import math
from pathlib import Path

import pytest
from scipy import stats

import holdsup
from holdsup._runtime.retries import attempts_needed
from holdsup._stats import fisher_p


def attempt(name):
    """How often this has been asked before. The count is in the file's size, which is not read."""
    with Path(f"{name}.count").open("ab") as file:
        file.write(b".")
        return file.tell() - 1


def loss(seed, lr=0.1, gain=0.0):
    return 1 + 0.1 * math.log(lr / 0.1) ** 2 + 0.001 * math.sin(seed * (1 + gain)) - gain


def better(seed, lr=0.1):
    return loss(seed, lr, 0.2)


def study(baseline, idea, **options):
    options = {"metric": "loss", "margin": "2%", "workers": 0, "budget": 40, **options}
    return holdsup.script(baseline=baseline, idea=idea, progress=False, **options)


@pytest.mark.parametrize(("passing", "finished"), [(0, 0), (0, 30), (0, 200), (3, 27), (9, 11)])
def test_a_run_is_tried_until_chance_is_unlikely(passing, finished):
    def chance(attempts):
        return stats.betabinom(attempts, passing + 0.5, finished + 10).pmf(attempts)

    needed = attempts_needed(passing, finished)
    assert chance(needed) < 2e-4 <= chance(needed - 1)


@pytest.mark.parametrize("counts", [(5, 15, 0, 10), (0, 4, 0, 4), (7, 9, 3, 20), (1, 9, 8, 9)])
def test_fishers_test(counts):
    a, n, b, m = counts
    expected = stats.fisher_exact([[a, n - a], [b, m - b]], alternative="greater").pvalue
    assert fisher_p(*counts) == pytest.approx(expected)


def test_a_passing_failure_changes_no_score_and_is_counted(write):
    def flaky(seed):
        if seed == 1 and attempt("flaky") < 2:
            raise MemoryError
        return better(seed)

    report, clean = study(loss, flaky), study(loss, better)
    assert report.comparisons == clean.comparisons
    assert (report.verdict, report.arms[1].failures.passing) == ("helps", 2)
    assert "2 attempts of the idea failed" in str(report)
    assert study(loss, flaky).arms[1].failures == report.arms[1].failures


@pytest.mark.parametrize("required", [{}, {"no_worse": True}])
def test_an_idea_that_clearly_fails_more_does_not_help(required, write):
    def flaky(seed):
        if attempt(seed) < 3:
            raise MemoryError
        return better(seed)

    report = study(loss, flaky, **required)
    assert (report.verdict, report.unestablished) == ("inconclusive", False)
    assert "but it fails more often" in report.summary
    assert holdsup.audit(report).verdict == "inconclusive"


@pytest.mark.parametrize(("error", "attempts"), [("the loss is nan", 1), ("out of memory", 6)])
def test_a_failure_that_lasts_at_the_tuners_setting_is_a_divergence(error, attempts, write):
    def raises(seed, lr):
        if lr > 0.15:
            attempt(f"{lr}-{seed}")
            raise ValueError(error)
        return loss(seed, lr)

    def returns_nan(seed, lr):
        return math.nan if lr > 0.15 else loss(seed, lr)

    knobs = {"lr": "0.1:1e-4:10"}
    report = study(raises, better, knobs=knobs)
    assert report.comparisons == study(returns_nan, better, knobs=knobs).comparisons
    tried = {file: file.stat().st_size for file in Path().glob("*.count")}
    assert (report.arms[0].failures.lasting, min(tried.values())) == (len(tried), attempts)
    study(raises, better, knobs=knobs)  # The cause may have been mended since.
    assert {file.stat().st_size - before for file, before in tried.items()} == {1}


def test_a_broken_idea_is_an_error_though_it_starts_at_the_baselines_setting(write):
    def broken(seed, lr):
        raise KeyError("a typo")

    with pytest.raises(holdsup.HoldsupError, match=r"(?s)lr=0.01 failed.*a typo"):
        study(loss, broken, knobs={"lr": "0.01:1e-4:10"})


def test_an_outage_is_no_divergence_and_the_study_goes_on_after_it(write):
    def train(seed, lr):
        if attempt("any") >= 4 and not Path("mended").exists():
            raise OSError("no GPU")
        return loss(seed, lr)

    with pytest.raises(holdsup.HoldsupError, match="no GPU"):
        study(train, better, knobs={"lr": "0.004:1e-4:10"})
    write("mended", "")
    report = study(train, better, knobs={"lr": "0.004:1e-4:10"})
    assert (report.verdict, report.arms[0].failures) == ("helps", None)


def test_a_command_is_retried_and_its_failed_log_is_kept(write):
    flaky = "sh -c 'test $0 != 1 || ! mkdir once || { echo no memory; exit 1; }; echo loss=3.$0'"
    report = study("sh -c 'echo loss=5.1$0' {seed}", f"{flaky} {{seed}}")
    assert (report.verdict, report.arms[1].failures.passing) == ("helps", 1)
    assert [log.read_text() for log in Path(".holdsup/logs").glob("*.failed")] == ["no memory\n"]


def test_a_command_that_raises_on_nan_gets_a_verdict(write):
    train = (
        'if (lr > 0.15) { print "loss is NaN"; exit 1 } print "loss=" g + log(lr*10)^2 + sin(s)/999'
    )
    baseline, idea = (
        ["awk", "-v", "s={seed}", "-v", "lr={lr}", "-v", f"g={g}", f"BEGIN {{ {train} }}"]
        for g in (2, 1)
    )
    report = study(baseline, idea, knobs=["lr=0.1:1e-4:10"])
    assert (report.verdict, report.arms[0].failures.lasting > 0) == ("helps", True)


def test_a_wrong_name_and_an_edit_in_a_screening_take_one_attempt(write):
    def misnamed(seed):
        attempt(seed)
        return {"los": 1.0}

    def edit(seed):
        attempt("edit")
        raise MemoryError

    with pytest.raises(holdsup.HoldsupError, match="Its keys are: los"):
        study(loss, misnamed)
    assert study(loss, edit, protocol="screen", budget=None).verdict == "gate_failed"
    assert {file.stat().st_size for file in Path().glob("*.count")} == {1}


def test_sbatch_without_wait_gets_a_hint(write):
    submit = "sh -c 'echo Submitted batch job 7' {seed}"
    with pytest.raises(holdsup.HoldsupError, match="sbatch --wait"):
        study(submit, submit)


@pytest.mark.parametrize(("start", "length"), [(1, 5), (1, 7), (2, 7)])
def test_a_short_outage_changes_no_setting(start, length, write):
    def train(seed, lr):
        if start <= attempt("any") < start + length:
            raise OSError("no GPU")
        return loss(seed, lr)

    report, clean = (
        study(each, better, knobs={"lr": "0.02:1e-4:10"})
        for each in (train, lambda seed, lr: loss(seed, lr))
    )
    assert report.comparisons == clean.comparisons


def test_a_baseline_that_runs_only_at_its_default_was_not_tuned(write):
    def rigid(seed, lr):
        return {0.02: loss(seed, lr)}[lr]

    with pytest.raises(holdsup.HoldsupError, match=r"(?s)every setting but lr 0\.02.*KeyError"):
        study(rigid, better, knobs={"lr": "0.02:1e-4:10"})
