"""`holdsup.train` repeats a study's own runs."""

import gzip
import random
from pathlib import Path

import numpy as np
import pytest
import torch

import holdsup
from holdsup._options.ideas import RunOptions
from holdsup._runtime.preflight import setup_of
from holdsup._worker.loaded import LoadedStudy
from holdsup._worker.streams import global_states

pytestmark = pytest.mark.slow

NOISY = """
strength: float = holdsup.knob(0.01, low=1e-4, high=1.0)

def loss(self, model, batch):
    return batch.criterion(model(batch.x + self.strength * torch.randn_like(batch.x)), batch.y)
"""
SMALL = {"budget": 30, "steps": 6, "seed": 3, "workers": 0, "progress": False}


def score_of(model, seed, **options):
    workload = LoadedStudy(setup_of(RunOptions("baseline", seed=3, **options), None)).workload
    splits = workload.splits(seed)
    x, y = workload.whole(splits.test)
    with torch.no_grad():
        return float((workload.track.score(model(x), y).double() * splits.score_unit).mean())


@pytest.mark.parametrize(
    ("where", "how", "rounding"),
    [
        ({"track": "tiny.py"}, {"engine": "loop"}, 0),
        ({"track": "rows.csv", "target": "y"}, {"recipe": "plain"}, 1e-4),
        ({"track": "tabular"}, {"protocol": "classic", "budget": None, "max_seeds": 3}, 1e-4),
    ],
)
def test_the_model_scores_as_the_reports_run_did(where, how, rounding, write, write_idea):
    rows = np.random.default_rng(0).normal(size=(200, 2))
    write("rows.csv", "a,b,y\n" + "\n".join(f"{a},{b},{a * b}" for a, b in rows))
    report = holdsup.run(idea := write_idea(NOISY), **where, **SMALL | how)
    Path("report.json").write_text(report.model_dump_json())
    Path("report.json.gz").write_bytes(gzip.compress(Path("report.json").read_bytes()))
    main = report.comparisons[0]
    for arm, setting, seed, expected in [
        (idea, report, None, main.idea_scores[0]),
        (idea, "report.json", main.seeds[2], main.idea_scores[2]),
        ("baseline", "report.json.gz", main.seeds[1], main.baseline_scores[1]),
    ]:
        model = holdsup.train(arm, setting=setting, seed=seed)
        found = score_of(model, seed or main.seeds[0], **where)
        assert found == pytest.approx(expected, rel=rounding, abs=0) and not model.training


def test_a_setting_from_another_version_of_the_track_is_refused(write_idea):
    report = holdsup.run(idea := write_idea(NOISY), track="tiny.py", engine="loop", **SMALL)
    report.design.track_version = 2
    with pytest.raises(holdsup.HoldsupError, match="tuned on version 2 of"):
        holdsup.train(idea, setting=report)


def test_a_report_serves_only_its_own_idea_and_its_knobs_serve_any(write, write_idea):
    report = holdsup.run(idea := write_idea(NOISY), track="tiny.py", engine="loop", **SMALL)
    main, knobs = report.comparisons[0], report.arms[1].knobs
    given = {"track": "tiny.py", "steps": 6, "seed": main.seeds[0], "setting": knobs}
    model = holdsup.train(write_idea(NOISY, "other.py"), **given)
    assert score_of(model, main.seeds[0], track="tiny.py") == main.idea_scores[0]
    assert (
        holdsup.train(idea, track="tabular", setting=report, steps=1)(torch.ones(1, 10)).ndim == 2
    )

    for other in "other.py", "lion":
        with pytest.raises(holdsup.HoldsupError, match=r"about idea\.py:Mine, which is another"):
            holdsup.train(other, setting=report)
    with pytest.raises(holdsup.HoldsupError, match="no knob of baseline called 'strength'"):
        holdsup.train("baseline", **given)
    with pytest.raises(holdsup.HoldsupError, match=r"holdsup\.train\(Idea, setting=report\)"):
        holdsup.Idea(**report.arms[0].knobs)
    with pytest.raises(holdsup.HoldsupError, match="Pass Tiny as track="):
        holdsup.train(idea, setting=report.model_copy(update={"command": None}))
    write_idea(NOISY.replace("randn", "rand"))
    with pytest.warns(UserWarning, match="idea.py has changed since the report"):
        holdsup.train(idea, setting=report)


def test_a_class_is_trained_on_the_file_that_its_report_names(write):
    class Plain(holdsup.Idea):
        weight_decay = 0.0

    report = holdsup.run(Plain, track="tiny.py", engine="loop", recipe="plain", **SMALL)
    main, model = report.comparisons[0], holdsup.train(Plain, setting=report)
    assert score_of(model, main.seeds[0], track="tiny.py") == main.idea_scores[0]


def test_the_callers_generators_and_threads_are_left_alone(write_idea):
    threads, cpu = torch.get_num_threads(), torch.device("cpu")
    torch.set_num_threads(2)
    random.random()
    before = global_states(cpu)
    try:
        holdsup.train(write_idea(NOISY), track="tiny.py")
        assert (global_states(cpu), torch.get_num_threads()) == (before, 2)
    finally:
        torch.set_num_threads(threads)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"setting": "missing.json"}, "Cannot read missing.json"),
        ({"setting": "tiny.py"}, "tiny.py is not a report"),
        ({"setting": [0.1]}, "not list"),
        ({"setting": holdsup.Report(kind="run", title="", summary="")}, "no tuned setting"),
        ({"setting": {"lr": 1e30}}, "diverged on seed 0"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_bad_input_is_explained(given, message, write):
    with pytest.raises(holdsup.HoldsupError, match=message):
        holdsup.train("baseline", track="tiny.py", **given)
