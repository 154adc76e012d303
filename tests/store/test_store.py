import json
import math
import shlex
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch
from click.testing import CliRunner

import holdsup
from holdsup._cli import main
from holdsup._report import Design
from holdsup._runtime.caching import CachingRunner
from holdsup._store import Store, database
from holdsup._store.identity import identity
from holdsup._worker import training

pytestmark = pytest.mark.slow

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
    """The arm of each group of trials that is really trained, but for replays."""
    arms, train, replay = [], training.train, CachingRunner.replay

    def uncounted(*arguments):
        before, holds = len(arms), replay(*arguments)
        del arms[before:]
        return holds

    monkeypatch.setattr(training, "train", lambda s, g: arms.append(g.arm) or train(s, g))
    monkeypatch.setattr(CachingRunner, "replay", uncounted)
    return arms


def run(idea="baseline", **options):
    return holdsup.run(idea, **{"track": "tiny.py", "workers": 0, "max_seeds": 8, **options})


def test_a_repeat_trains_nothing_and_keeps_nothing_new(write_idea, trained, numbers):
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
    assert set(trained) == {"idea"}
    assert (abs(before.comparisons[0].delta) > 1e-3, after.comparisons[0].delta) == (True, 0)
    assert (before.attempt, after.attempt) == (1, 2)
    assert "repeat_attempt" in [warning.code for warning in after.warnings]


def delta(idea, **options):
    return run(idea, protocol="classic", **options).comparisons[0].delta


LATE = "weight = float(os.environ.get('WEIGHT', 0)) if self.lr > 0.002 else 0"


@pytest.mark.parametrize(
    ("imports", "lookup"),
    [("import os; W = float(os.getenv('WEIGHT', 0))", "weight = W"), ("import os", LATE)],
    ids=["on import", "in a hook"],
)
def test_a_variable_that_an_idea_reads_is_never_answered_from_old_runs(
    imports, lookup, write_idea, monkeypatch, trained
):
    monkeypatch.setattr(CachingRunner, "replay", lambda *_: True)  # the variable alone must show it
    idea = write_idea(PENALTY.format(lookup=lookup), imports=imports)
    assert delta(idea) == pytest.approx(0, abs=1e-6)
    monkeypatch.setenv("UNREAD", "1"), trained.clear()
    delta(idea)
    assert trained == []
    monkeypatch.setenv("WEIGHT", "5.4321")
    assert delta(idea) > 1e-3
    assert set(trained) == {"idea"}
    assert "5.4321" not in str(sql("SELECT * FROM notes"))  # it might have been a key


def test_a_package_that_was_upgraded_is_never_answered_from_old_runs(
    write, write_idea, monkeypatch, tmp_path
):
    def install(version, weight):
        shutil.rmtree("site", ignore_errors=True)
        write("site/penalties.py", f"W = {weight}")
        write(f"site/penalties-{version}.dist-info/METADATA", f"Version: {version}")
        write(f"site/penalties-{version}.dist-info/RECORD", "penalties.py,,")

    monkeypatch.setattr(CachingRunner, "replay", lambda *_: True)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    idea = write_idea(PENALTY.format(lookup="weight = penalties.W"), imports="import penalties")
    install("1.0", 0)
    assert delta(idea, workers=1) == pytest.approx(0, abs=1e-6)
    install("2.0", 50)
    assert delta(idea, workers=1) > 1e-3


def test_a_replay_shows_a_change_that_nothing_else_does(write_idea, monkeypatch):
    idea = write_idea(PENALTY.format(lookup="weight = math.unseen"))
    monkeypatch.setattr(math, "unseen", 0, raising=False)
    assert delta(idea) == pytest.approx(0, abs=1e-6)
    monkeypatch.setattr(math, "unseen", 5)
    assert delta(idea) == delta(idea, store="empty") > 1e-3


def test_a_new_idea_reuses_the_baselines_fair_tuning(write_idea, trained):
    run()
    trained.clear()
    run(write_idea("pass"))
    assert set(trained) == {"idea"}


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
    monkeypatch.setattr("holdsup._store.database._WORTH_A_WRITE", 0)  # as for slower runs
    expected, total = numbers(run(store="roomy")), len(trained)
    trained.clear()
    connect = sqlite3.connect

    def cramped(*args, **kwargs):
        (connection := connect(*args, **kwargs)).execute("PRAGMA max_page_count = 20")
        return connection

    with (
        monkeypatch.context() as patch,
        pytest.raises(holdsup.HoldsupError, match=r"is full\. Free some space"),
    ):
        patch.setattr(sqlite3, "connect", cramped)
        run()
    assert len(trained) > 1
    assert numbers(run()) == expected
    assert total <= len(trained) <= total + 1  # only one that could not be written ran twice


def test_a_newer_store_is_refused_untouched(write):
    with Store(), closing(sqlite3.connect(".holdsup/store.sqlite")) as db:
        db.execute("PRAGMA user_version = 99")
    before = {path: path.read_bytes() for path in Path(".holdsup").iterdir()}
    with pytest.raises(holdsup.HoldsupError, match="newer holdsup"):
        run()
    assert {path: path.read_bytes() for path in Path(".holdsup").iterdir()} == before


def test_the_first_of_two_writers_wins(tmp_path):
    with Store(tmp_path) as one, Store(tmp_path) as other:
        one.keep_result("k", "a")
        other.keep_result("k", "b")
        assert (one.result("k"), other.result("k")) == (b"a", b"a")


def sql(statement, *values):
    with closing(sqlite3.connect(".holdsup/store.sqlite")) as db, db:
        return db.execute(statement, values).fetchall()


def codes(report):
    return [warning.code for warning in report.warnings]


def test_editing_comments_and_layout_keeps_trials_and_the_attempt(write, write_idea, trained):
    write("helper.py", "W = 0.5")
    body = PENALTY.format(lookup="weight = helper.W")
    before = run(write_idea(body, imports="import helper"), protocol="classic")
    trained.clear()
    write("helper.py", "# The weight.\nW = (0.5)")
    write("tiny.py", "# A track.\n" + Path("tiny.py").read_text())
    idea = write_idea(f"    # Why.{body}", imports="import helper")
    after = run(idea, protocol="classic")
    assert (trained, after.comparisons) == ([], before.comparisons)
    assert (after.attempt, codes(after)) == (1, codes(before))
    write("helper.py", "W = 0.5  # and once more, on fewer seeds")
    assert run(idea, protocol="classic", max_seeds=4).attempt == 1
    write("helper.py", "W, UNUSED = 0.5, 0")
    assert run(idea, protocol="classic").attempt == 2


def test_a_docstring_that_the_code_reads_is_code(write_idea):
    body = PENALTY.format(lookup="weight = float(inspect.getdoc(self))")
    deltas = [
        run(write_idea(f'    "{weight}"{body}', imports="import inspect"), protocol="classic")
        .comparisons[0]
        .delta
        for weight in (0.5, 0.0)
    ]
    assert (abs(deltas[0]) > 1e-3, deltas[1]) == (True, pytest.approx(0, abs=1e-6))


def test_a_comment_in_a_notebooks_cell_keeps_its_trials(write, trained):
    cell = "import holdsup\nclass Mine(holdsup.Idea):\n  def loss(s, m, b): return m(b.x).std() * "
    arms = []
    for number, source in enumerate((f"{cell}2", f"# Why.\n{cell}2", f"{cell}3")):
        exec(compile(source, f"<cell {number}>", "exec"), names := {"__name__": "__main__"})
        trained.clear()
        run(names["Mine"], protocol="classic")
        arms.append(set(trained))
    assert arms == [{"baseline", "idea"}, set(), {"idea"}]


@pytest.mark.parametrize(("signature", "kept"), [(False, 0), (True, 8)])
def test_only_weights_that_a_signature_reads_are_stored(write_idea, signature, kept):
    body = "def signature(self, t): yield holdsup.Check('c', t.baseline[0].bias[0], at_most=9)"
    report = run(write_idea(body if signature else "pass"))
    stored = (json.loads(text) for (text,) in sql("SELECT value FROM results"))
    outcomes = [o for result in stored if isinstance(result, list) for o in result]  # no counts
    assert sum(bool(o["weights"]) for o in outcomes) == len(report.signature) == kept


def test_a_new_optional_setting_changes_no_identity(write):
    class Later(Design):
        recipe: str = "plain"

    class LaterReport(holdsup.Report):
        design: Later

    report = run(protocol="classic")
    assert identity(LaterReport(**report.model_dump())) == identity(report)
    assert identity(run(protocol="classic", seed=1)) != identity(report)


@pytest.mark.parametrize("damage", ["{", "[]", "[{}]", '[{"score": "high"}]', b"\xff", "null"])
def test_a_damaged_trial_is_trained_again(write, trained, numbers, damage):
    expected = numbers(run(protocol="classic"))
    sql("UPDATE results SET value = ? WHERE rowid = 1", damage)
    trained.clear()
    assert numbers(run(protocol="classic")) == numbers(run(protocol="classic")) == expected
    assert len(trained) == 1


@pytest.mark.parametrize("damage", ["{", '{"format": 2}', b"\xff"])
def test_a_damaged_report_is_named_and_hides_no_new_verdict(write, damage):
    run(protocol="classic")
    sql("UPDATE reports SET report = ?", damage)
    for command in (holdsup.list, lambda: holdsup.site("site")):
        with pytest.raises(holdsup.HoldsupError, match=r"Report 1, on .* is damaged") as caught:
            command()
    report = run(protocol="classic", seed=1)
    assert (report.verdict, "history_unread" in codes(report)) == ("no_gain", True)
    words = "run baseline --track tiny.py --protocol classic --seed 1 --workers 0 --html card.html"
    assert CliRunner().invoke(main, words).exit_code == 0
    assert "no gain" in Path("card.html").read_text().lower()
    _, file, statement = shlex.split(str(caught.value).partition("remove it: ")[2])
    assert Path(file).samefile(".holdsup/store.sqlite")
    sql(statement)
    assert [study.seed for study in holdsup.list().studies] == [1]


def test_a_report_that_lost_its_scores_is_named(write):
    run(protocol="classic")
    sql("UPDATE reports SET report = json_set(report, '$.comparisons[0].idea_scores', json('[]'))")
    with pytest.raises(holdsup.HoldsupError, match=r"Cannot draw .*baseline.*damaged"):
        holdsup.site("site")


def test_a_damaged_report_costs_no_call_of_an_agent(write):
    run(protocol="classic")
    sql("UPDATE reports SET report = '{'")
    write("idea.md", "# Shrink\n\nShrink the outputs.")
    with pytest.raises(holdsup.HoldsupError, match="is damaged"):
        holdsup.implement("idea.md", agent="false", track="tiny.py", progress=False)
    assert not list(Path(".holdsup").glob("ledger/attempts/*/*"))


def test_a_card_that_cannot_be_written_hides_no_verdict(write):
    write(".holdsup/cards", "a file in the folder's place")
    report = run(protocol="classic")
    assert (report.verdict, report.card, codes(report)[-1]) == ("no_gain", None, "card_unwritten")
    assert len(holdsup.list().studies) == 1


def test_each_failure_of_the_store_gets_its_own_advice(write, monkeypatch):
    def complaint(folder):
        with pytest.raises(holdsup.HoldsupError) as caught, Store(folder) as store:
            store.keep_result("k", "v")
        assert "space" not in str(caught.value)
        return str(caught.value)

    assert "Something else has that name" in complaint("tiny.py")
    write("torn/store.sqlite", "not a database, though long enough to be read as the start of one")
    assert "is damaged" in complaint("torn")
    monkeypatch.setattr(database, "_PATIENCE", 0)
    with Store("held") as holder:  # SQLite reports a file system without locks in the same way
        holder._query("BEGIN EXCLUSIVE")
        assert "has no locks" in complaint("held")
    connect = sqlite3.connect
    monkeypatch.setattr(
        sqlite3, "connect", lambda p, *_, **k: connect(f"file:{p}?mode=ro", uri=True)
    )
    assert "permission" in complaint("held")


def test_quick_results_are_written_once_they_are_worth_it(tmp_path):
    with Store(tmp_path) as store, Store(tmp_path) as other:
        store.keep_result("a", "1", seconds=0.2)
        assert (store.result("a"), other.result("a")) == (b"1", None)
        store.keep_result("b", "2", seconds=0.2)
        assert (other.result("a"), other.result("b")) == (b"1", b"2")
        store.keep_result("c", "3", seconds=0)
    with Store(tmp_path) as store:
        assert store.result("c") == b"3"
