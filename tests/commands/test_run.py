import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import holdsup
from holdsup._cli import main
from holdsup._report import by_role

pytestmark = pytest.mark.slow

LONG_IDEAS = [pytest.param(x, marks=pytest.mark.long) for x in ("nesterov", "warmup", "layer_norm")]


@pytest.mark.parametrize("name", ["small_outputs", "sam", *LONG_IDEAS])
def test_each_kind_of_idea_reaches_a_verdict(name, examples, write):
    report = holdsup.run(examples / f"{name}.py", track="tiny.py", max_seeds=8, workers=0)
    arms, (c,) = by_role(report.arms), report.comparisons
    baseline, idea = arms["baseline"], arms["idea"]
    differences = [b - a for a, b in zip(c.baseline_scores, c.idea_scores, strict=True)]
    assert 3 <= len(differences) <= 8 and 0 not in differences
    assert not {"diverged", "no_change", "knob_unused"} & {w.code for w in report.warnings}
    assert (report.verdict, c.delta) == (
        c.effect,
        pytest.approx(sum(differences) / len(differences)),
    )
    assert idea.engine == "stacked"
    assert (idea.cost.flops > 1.5 * baseline.cost.flops) == (name == "sam")
    assert baseline.tuning.untuned == []


@pytest.mark.parametrize("engine", ["loop", "stacked"])
def test_an_idea_that_only_draws_random_numbers_ties_exactly(engine, write_idea):
    idea = write_idea("""
        def model(self, base):
            torch.rand(5)
            return base
        def loss(self, model, batch):
            torch.randn(3)
            return super().loss(model, batch)
    """)
    report = holdsup.run(idea, track="tiny.py", engine=engine, workers=0)
    assert (report.verdict, report.comparisons[0].delta) == ("no_gain", 0)
    assert "no_change" in [warning.code for warning in report.warnings]


def test_the_classic_preset_tunes_on_what_it_reports(write):
    report = holdsup.run("baseline", track="tiny.py", protocol="classic", workers=0)
    sweep, main = report.arms[0].sweep, report.comparisons[0]
    assert [s.knobs for s in sweep] == [
        {"lr": r, "weight_decay": 0} for r in (0.0015, 0.003, 0.006)
    ]
    assert sweep[-1].scores == pytest.approx(main.baseline_scores[:4])
    assert (main.level, main.margin, main.seeds) == (0.05, 0, list(range(8)))
    assert report.warnings[0].code == "classic_protocol"


def test_a_failed_gate_stops_the_study_unless_forced(write_idea):
    idea = write_idea("def toy(self): yield holdsup.Check('wrong', 1.0, predicted=2.0, rtol=0.1)")
    stopped = holdsup.run(idea, track="tiny.py", workers=0)
    forced = holdsup.run(idea, track="tiny.py", workers=0, force=True)
    assert (stopped.verdict, stopped.comparisons) == ("gate_failed", [])
    assert (forced.verdict, len(forced.comparisons)) == ("gate_failed", 1)


def test_a_class_in_memory_runs_on_workers_against_a_named_baseline(write):
    class Slow(holdsup.Idea):
        lr = 1e-6

    class Plain(holdsup.Idea):
        baseline = Slow

    report = holdsup.run(Plain, track="tiny.py", workers=1)
    assert report.verdict == "helps"
    assert "baseline Slow" in report.summary
    assert "rate_fixed" in {warning.code for warning in report.warnings}


def test_packages_installed_on_pythonpath_are_not_the_users_code(write, tmp_path):
    """Or NumPy, as a cluster's module provides it, would be imported anew for each study."""
    write("lib/pkg-1.dist-info/RECORD", "pkg/__init__.py,,\n")
    write("lib/mine.egg-info/SOURCES.txt", "mine.py\n")
    paths = [tmp_path / write(f"lib/{name}", "") for name in ("pkg/__init__.py", "mine.py")]
    code = "import sys, holdsup._sources.files as f; print(*map(f.is_users, sys.argv[1:]))"
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "lib")}
    said = subprocess.check_output([sys.executable, "-c", code, *paths], env=environment, text=True)
    assert said.split() == ["False", "True"]


def test_new_writes_an_idea_that_passes_its_check_and_overwrites_nothing(write):
    runner = CliRunner()
    assert runner.invoke(main, ["new", "my-idea"]).exit_code == 0
    report = holdsup.check("my-idea.py", workers=0)
    assert (report.gate, report.idea.name) == ("passed", "MyIdea")
    write("my-idea.py", "edited")
    again = runner.invoke(main, ["new", "my-idea"])
    assert (again.exit_code, "exists" in again.stderr) == (2, True)
    assert Path("my-idea.py").read_text() == "edited"
