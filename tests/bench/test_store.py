import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch

import holdsup
from holdsup._store import Store
from holdsup._training import jobs

PENALTY = """
    def loss(self, model, batch):
        {lookup}
        return super().loss(model, batch) + weight * model(batch.x).mean()
"""
# How an idea gets a number from outside its own file: imports, lookup, and the file.
DEPENDENCIES = {
    "import": ("import helper", "weight = helper.W", "helper.py"),
    "lazy import": ("", "from helper import W as weight", "helper.py"),
    "through a package": ("from lib import outer", "weight = outer.W", "lib/inner.py"),
    "by sys.path": (
        "import sys; sys.path.insert(0, 'far'); import away",
        "weight = away.W",
        "far/away.py",
    ),
    "by name": (
        "import importlib",
        "weight = importlib.import_module('hel' + 'per').W",
        "helper.py",
    ),
    "run as a file": ("import runpy; W = runpy.run_path('c.py')['W']", "weight = W", "c.py"),
    "data": ("W = float(open('w.txt').read()[4:])", "weight = W", "w.txt"),
}


@pytest.fixture
def trained(monkeypatch):
    """The arm of each order that is really trained: 0 is the baseline."""
    arms, train = [], jobs.train
    monkeypatch.setattr(jobs, "train", lambda s, order: arms.append(order.arm) or train(s, order))
    return arms


def run(idea="baseline", **options):
    return holdsup.run(idea, **{"track": "tiny.py", "workers": 0, "max_seeds": 8, **options})


def test_a_repeat_trains_nothing_and_files_nothing_new(write_idea, trained, numbers):
    idea = write_idea(PENALTY.format(lookup="weight = 0.1"))
    first = run(idea)
    trained.clear()
    assert numbers(run(idea)) == numbers(first)
    assert (trained, len(holdsup.list().studies)) == ([], 1)


@pytest.mark.parametrize(("imports", "lookup", "file"), DEPENDENCIES.values(), ids=DEPENDENCIES)
def test_an_edit_invalidates_the_idea_and_keeps_the_baseline(
    imports, lookup, file, write, write_idea, trained
):
    write("lib/outer.py", "from .inner import W")
    idea = write_idea(PENALTY.format(lookup=lookup), imports=imports)
    write(file, "W = 0.5")
    before = run(idea, protocol="classic")
    trained.clear()
    write(file, "W = 0.0")  # the same size, and within the same second
    after = run(idea, protocol="classic")
    assert set(trained) == {1}
    assert (before.comparisons[0].delta != 0, after.comparisons[0].delta) == (True, 0)
    assert (before.attempt, after.attempt) == (1, 2)
    assert "repeat_attempt" in [warning.code for warning in after.warnings]


def test_a_new_idea_reuses_the_baselines_fair_tuning(write_idea, trained):
    run()
    trained.clear()
    run(write_idea("pass"))
    assert set(trained) == {1}


def test_a_class_in_memory_is_keyed_by_what_it_computes(write, trained):
    def defined(weight):
        weight = torch.tensor(weight)

        class Mine(holdsup.Idea):
            k = holdsup.knob(0.1, low=0.01, high=1.0)

            def loss(self, model, batch):
                return super().loss(model, batch) + weight * model(batch.x).mean()

        return Mine

    ideas = [defined(0.1)] * 3 + [defined(0.1), defined(0.2)]
    assert [run(idea, protocol="classic").attempt for idea in ideas] == [1, 1, 1, 1, 2]


def test_editing_a_tracks_data_invalidates_every_arm(write):
    track = write("rows.py", """
        import numpy, torch, holdsup
        class Rows(holdsup.Track):
            epochs = 1
            def rows(self):
                data = numpy.load("rows.npy")
                return data[:, :2], data[:, 2:]
            def model(self):
                return torch.nn.Linear(2, 1)
    """)  # fmt: skip
    means = []
    for scale in (1, 10):
        np.save("rows.npy", scale * np.random.default_rng(0).normal(size=(80, 3)))
        means.append(run(track=track, protocol="classic").comparisons[0].baseline_mean)
    assert means[1] > 20 * means[0]


def test_confirm_uses_seeds_never_used_before(write):
    reports = [run(protocol="classic", **given) for given in ({}, {"seed": 1}, {"confirm": True})]
    assert len({seed for report in reports for seed in report.comparisons[0].seeds}) == 24
    assert "--seed 2" in reports[2].command


def test_a_full_disk_loses_nothing(write, monkeypatch, trained, numbers):
    expected, total = numbers(run(store="roomy")), len(trained)
    trained.clear()
    connect = sqlite3.connect

    def cramped(*args, **kwargs):
        (connection := connect(*args, **kwargs)).execute("PRAGMA max_page_count = 9")
        return connection

    with monkeypatch.context() as patch, pytest.raises(holdsup.HoldsupError, match="disk is full"):
        patch.setattr(sqlite3, "connect", cramped)
        run()
    assert len(trained) > 1
    assert numbers(run()) == expected
    assert len(trained) == total + 1  # only the one that could not be written ran twice


def test_a_newer_store_is_refused_untouched(write):
    with Store(), closing(sqlite3.connect(".holdsup/store.sqlite")) as db:
        db.execute("PRAGMA user_version = 99")
    before = {path: path.read_bytes() for path in Path(".holdsup").iterdir()}
    with pytest.raises(holdsup.HoldsupError, match="newer holdsup"):
        run()
    assert {path: path.read_bytes() for path in Path(".holdsup").iterdir()} == before


def test_the_first_of_two_writers_wins(tmp_path):
    with Store(tmp_path) as one, Store(tmp_path) as other:
        assert (one.keep_result("k", "a"), other.keep_result("k", "b")) == ("a", "a")
