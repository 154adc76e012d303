"""A Python function as an arm."""

import functools
import math
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import holdsup


def train(seed, lr=0.1, gain=0.0):
    noise = np.random.default_rng([seed, round(100 * gain)]).normal(0, 0.002)
    return 1 + 0.1 * math.log(lr / 0.4) ** 2 + noise - gain


def study(baseline, idea, **options):
    options = {"metric": "loss", "margin": "2%", "workers": 0, "budget": 40, **options}
    return holdsup.script(baseline=baseline, idea=idea, progress=False, **options)


def test_functions_are_tuned_and_a_bound_argument_is_no_knob(write):
    knobs = {"lr": "0.1:1e-4:10", "gain": [0.1, 0.2]}
    report = study(partial(train, gain=0.0), train, knobs=knobs)
    baseline, idea = (arm.knobs for arm in report.arms)
    assert (baseline, idea["gain"]) == ({"lr": pytest.approx(0.4, rel=0.5)}, 0.2)
    assert report.summary.startswith("On train, the idea lowers loss by")
    assert holdsup.audit(report).verdict == "helps"
    again = eval(report.command.replace("script(", "script(workers=0, progress=False, "))
    assert again.comparisons == report.comparisons


def test_an_edit_is_never_answered_from_old_runs(write):
    def effect(source):
        exec(source, space := {"train": train, "partial": partial, "np": np})
        return round(study(train, space["idea"], budget=12).comparisons[0].delta, 1)

    versions = {
        "def idea(seed): return train(seed, gain=0.1)": -0.1,
        "def idea(seed): return train(seed, gain=0.2)": -0.2,
        "idea = partial(train, gain=0.3)": -0.3,
        "idea = partial(train, gain=0.4)": -0.4,
        "x = np.ones(1)\ndef idea(seed): return train(seed) + x[0]": 1,
        "x = np.ones(1) * 2\ndef idea(seed): return train(seed) + x[0]": 2,
    }
    assert {source: effect(source) for source in versions} == versions


def test_a_file_that_the_function_reads_is_watched(write, capsys):
    def idea(seed):
        # A replay of seed 0 alone would not notice.
        return train(seed) + float(Path("extra.txt").read_text()) * (seed > 0)

    for extra in 1, 5:
        write("extra.txt", str(extra))
        assert max(study(train, idea, budget=12).comparisons[0].idea_scores) // 1 == extra + 1


def test_a_global_model_starts_afresh_in_every_run(write):
    weights = np.zeros(1)

    def resumes(seed):
        weights[0] += 0.1
        return train(seed) - weights[0]

    (c,) = study(train, resumes, budget=12).comparisons
    assert np.subtract(c.idea_scores, c.baseline_scores) == pytest.approx(-0.1)
    assert weights[0] == 0
    with pytest.raises(holdsup.HoldsupError, match="its time would be unfair"):
        study(train, resumes, guards="wall_time:10%")


def test_a_global_of_another_module_starts_afresh_too(write, monkeypatch):
    write("some_model.py", "steps = [0]")
    monkeypatch.syspath_prepend(Path.cwd())
    import some_model

    def resumes(seed):
        some_model.steps[0] += 1
        return train(seed) + some_model.steps[0]

    (c,) = study(train, resumes, budget=12).comparisons
    assert np.subtract(c.idea_scores, c.baseline_scores) == pytest.approx(1)


def test_a_function_that_resumes_from_a_checkpoint_is_refused(write):
    def resumes(seed):
        steps = int(Path("model.txt").read_text()) + 1
        time.sleep(0.02)  # beyond the tick of the file system's clock
        Path("model.txt").write_text(str(steps))
        return train(seed) / steps

    write("model.txt", "0")
    with pytest.raises(holdsup.HoldsupError, match=r"read model\.txt and then changed it"):
        study(train, resumes)


def test_a_cache_stays_warm(write):
    @functools.cache
    def data():
        with Path("loads.log").open("a") as log:
            log.write("x")
        return 0.1

    study(train, lambda seed: train(seed, gain=data()))
    assert Path("loads.log").read_text() == "x"


LOCK = threading.Lock()


@pytest.mark.parametrize(
    ("idea", "options", "cause"),
    [
        (lambda lr: 1, {}, "cannot be called with `seed`"),
        (lambda seed, data: 1, {}, "missing a required argument: 'data'"),
        (partial(train, seed=1), {}, "seed bound"),
        ("sh -c true {seed}", {}, "function for both"),
        (train, {"baseline_rev": "HEAD"}, "no revision"),
        (train, {"knobs": {"depth": [1, 2]}}, "Neither function takes the knob depth"),
        (lambda seed: LOCK, {}, "cannot be sent to a worker"),
        (lambda seed: None, {}, "returned None, which is not one number"),
        (lambda seed: {"loss": np.ones(2)}, {}, "its loss is array"),
        (train, {"guards": "max:accuracy:1%"}, "a dict with loss, accuracy"),
        (lambda seed: 0.5, {}, "scored 0.5 on each of 8 seeds"),
    ],
)
def test_mistakes_are_named(idea, options, cause, write):
    with pytest.raises(holdsup.HoldsupError, match=cause):
        study(train, idea, **options)


SCRIPT = """
    import os, sys
    import holdsup
    from model import loss

    def train(seed, gain=0.0):
        import decimal, late
        print("noise", "sgd" in {"sgd", "adam", "lion", "muon"})
        assert gain or decimal.getcontext().prec != 5
        if gain:
            decimal.getcontext().prec = 5
        if seed == 1 and gain and not os.path.exists("crashed"):
            os.mkdir("crashed")
            os.kill(os.getpid(), 9)
        return {"loss": loss(seed, gain * late.FACTOR * (seed > 0))}

    report = holdsup.script(
        baseline=train, idea=lambda seed: train(seed, 0.1), metric="loss", workers=1, budget=12
    )
    (c,) = report.comparisons
    print(round(c.idea_scores[1] - c.baseline_scores[1], 3), bool(report.arms[1].failures))
    assert "torch" not in sys.modules
    print(report.idea.fingerprint, file=sys.stderr)
"""


@pytest.mark.slow
def test_workers_keep_arms_apart_survive_a_kill_and_see_a_late_import(write):
    write("study.py", SCRIPT)
    write("model.py", "def loss(seed, gain): return 1 + seed / 1000 - gain")
    printed, fingerprints = [], set()
    for factor in "1", "2.0":
        write("late.py", f"FACTOR = {factor}")
        done = subprocess.run([sys.executable, "study.py"], capture_output=True, text=True)
        printed.append(done.stdout)
        fingerprints.add(done.stderr.split()[-1])
        assert done.returncode == 0 and "noise" not in done.stderr, done.stderr
    assert printed == ["-0.1 True\n", "-0.2 False\n"]
    assert len(fingerprints) == 1
