"""Guards, `wall_time`, and the question "is it no worse?"."""

import math
import shlex
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import holdsup
from holdsup._cli import main
from holdsup._data.goals import is_cost


def train(seed, lr=0.1, best=0.1, loss=1.0, memory=100.0, noise=0.001):
    random = np.random.default_rng([seed, round(1000 * loss), round(memory)])
    value = loss + 0.1 * math.log(lr / best) ** 2 + random.normal(0, noise)
    return {"loss": value, "memory": memory + random.normal(0, 0.1)}


def study(baseline=train, **options):
    return holdsup.script(
        baseline=baseline, **{"workers": 0, "budget": 40, "progress": False, **options}
    )


def mismatches(report):
    return [w.message for w in holdsup.audit(report).warnings if "mismatch" in w.code]


@pytest.mark.parametrize(
    ("idea", "verdict", "words"),
    [
        ({"memory": 50}, "helps", "and loss is no worse, to within 1%"),
        ({"memory": 50, "loss": 0.9}, "helps", "and loss is no worse"),
        ({"memory": 50, "loss": 1.03}, "hurts", "but it raises loss by 3"),
        ({"memory": 50, "noise": 0.05}, "inconclusive", "not ruled out that loss rises by over 1%"),
        ({"loss": 0.9}, "no_gain", "rule out a gain above 5%"),
    ],
)
def test_nothing_helps_unless_its_guards_hold(idea, verdict, words, write):
    options = {"metric": "memory", "higher_is_better": False, "margin": "5%", "guards": "loss:1%"}
    report = study(idea=partial(train, **idea), **options)
    assert (report.verdict, words in report.summary) == (verdict, True), report.summary
    assert [(c.role, c.metric) for c in report.comparisons] == [
        ("main", "memory"),
        ("guard", "loss"),
    ]
    assert report.runs == 2 * report.comparisons[0].n_idea
    assert "loss (guard)" in str(report) and "loss (guard)" in report.table()
    assert (mismatches(report), holdsup.audit(report).verdict) == ([], verdict)


def test_a_run_that_diverged_was_not_cheap(write):
    def diverges(seed):
        return {"loss": math.nan, "memory": 1} if seed % 2 else train(seed, memory=50)

    report = study(idea=diverges, metric="memory", higher_is_better=False, guards={"loss": "1%"})
    assert report.verdict == "inconclusive"
    assert report.comparisons[0].idea_scores[1] is None


def test_an_undertuned_baseline_hides_no_loss_from_a_guard(write):
    """At the default rate the idea is far ahead. Tuned, it is 5% behind."""
    report = study(
        partial(train, best=0.8),
        idea=partial(train, loss=1.05, memory=50),
        **{"metric": "memory", "higher_is_better": False, "guards": "loss:1%"},
        knobs={"lr": "0.1:1e-4:10"},
        budget=80,
    )
    cost, guard = report.comparisons
    assert (report.verdict, report.design.tuned_on) == ("hurts", "loss")
    assert (cost.regret, min(guard.regret) > 0, mismatches(report)) == ((0, 0), True, [])


def test_an_audit_misses_no_guard(write):
    options = {"metric": "memory", "higher_is_better": False, "guards": "loss:1%"}
    report = study(idea=partial(train, memory=50, loss=1.03), **options)
    report.comparisons, report.verdict = report.comparisons[:1], "helps"
    assert any("design.guards" in message for message in mismatches(report))


@pytest.mark.parametrize(
    ("loss", "verdict", "status"),
    [(1.0, "no_worse", 0), (0.8, "helps", 0), (1.13, "hurts", 1), (1.02, "inconclusive", 1)],
)
def test_require_no_worse(loss, verdict, status, write):
    def command(level, phase):
        return f"awk 'BEGIN {{ print \"loss=\" {level} + sin({{seed}} * {phase}) / 300 }}'"

    arms = "--baseline", command(1, 2), "--idea", command(loss, 5)
    flags = shlex.split("--metric loss --margin 2% --budget 20 --workers 0 --json")
    done = CliRunner().invoke(main, ["script", *arms, *flags, "--require", "no_worse"])
    report = holdsup.Report.model_validate_json(done.stdout)
    assert (report.verdict, done.exit_code, report.no_worse) == (verdict, status, not status)
    assert "--no-worse" in report.command and mismatches(report) == []


def timed(seed, lr=0.1, name="baseline", seconds=0.03, best=0.1):
    with Path("order.log").open("a") as log:
        log.write(f"{name} {seed}\n")
    time.sleep(seconds)
    return train(seed, lr, best, loss=1 + (name == "idea") / 1000)["loss"]


def test_times_are_taken_in_pairs_and_never_from_another_study(write):
    options = {"metric": "wall_time", "guards": "loss:2%", "budget": 60}
    study(timed, idea=partial(timed, name="other", seconds=0), **options)
    Path("order.log").unlink()
    report = study(timed, idea=partial(timed, name="idea", seconds=0), **options)
    runs = [line.split() for line in Path("order.log").read_text().splitlines()]
    pairs = [runs[k : k + 2] for k in range(0, len(runs), 2)]
    assert all({one[0], two[0]} == {"baseline", "idea"} and one[1] == two[1] for one, two in pairs)
    assert [one[0] for one, _ in pairs[:3]] == ["baseline", "idea", "baseline"]
    assert (report.verdict, report.design.margin) == ("helps", "5%")
    assert min(report.comparisons[0].baseline_scores) >= 0.03


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"guards": "accuracy"}, "as in val_loss:1%"),
        ({"guards": "ce:1%"}, "--guard min:ce"),
        ({"guards": "accuracy:lots"}, "not a margin"),
        ({"guards": "loss:1%"}, "judged twice"),
        ({"guards": "max:wall_time:1%"}, "lower is better"),
        ({"guards": "wall_time:1%", "protocol": "screen"}, "drop --protocol screen"),
        ({"no_worse": True}, "Give --margin"),
        ({"metric": "wall_time", "guards": "test_loss:1%", "knobs": ["lr=1,2"]}, "--tune-on"),
    ],
)
def test_bad_questions_cost_no_run(options, cause, write):
    with pytest.raises(holdsup.HoldsupError, match=cause):
        study(idea=train, **{"metric": "loss", **options})
    assert not Path(".holdsup").exists()


def test_which_scores_are_costs():
    costs = ["wall_time", "peak_memory_mb", "tokens/sec", "n_params", "latency p99"]
    others = ["val_loss", "test_time_accuracy", "time_series_mse", "bleu", "score"]
    assert list(filter(is_cost, costs + others)) == costs


def test_a_timed_study_replays_no_time(write):
    options = {"idea": partial(timed, name="idea", seconds=0), "metric": "wall_time", "margin": "0"}
    first = study(partial(timed, seconds=0), **options, max_seeds=3)
    Path("order.log").unlink()
    second = study(partial(timed, seconds=0), **options, max_seeds=3)
    assert (second.comparisons, Path("order.log").exists()) == (first.comparisons, False)
