"""Budgets of runs and of time, dry runs, and files that an idea reads late."""

import shlex
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import optimize, stats

import holdsup
from holdsup._cli import main
from holdsup._options.budget import parse_budget
from holdsup._options.script import ScriptOptions
from holdsup._pipeline.conducting import conducted
from holdsup._pipeline.programs import ProgramSubject
from holdsup._pipeline.subject import Plan
from holdsup._protocol.margin import Margin
from holdsup._protocol.rules import Rules
from holdsup._runtime.bench import Bench
from holdsup._runtime.deadline import Deadline, OutOfTime
from holdsup._runtime.executors.base import InProcess
from holdsup._runtime.script import Script
from holdsup._sources import program

slow = pytest.mark.slow
COUNTED = "sh -c 'echo x >> calls; sleep $2; echo loss=$(cat level).$(($0 * 7919 % 97))$1' {seed}"


def script(idea="5 0", baseline="7 0", **options):
    commands = {"baseline": f"{COUNTED} {baseline}", "idea": f"{COUNTED} {idea}"}
    return holdsup.script(**commands, metric="loss", progress=False, **{"workers": 0, **options})


def calls():
    count = len(Path("calls").read_text().split())
    Path("calls").write_text("")
    return count


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("2h", 7200),
        (" 1.5 H ", 5400),
        ("1h30m", 5400),
        ("90 mins", 5400),
        ("45s", 45),
        ("1 day", 86400),
    ],
)
def test_times(text, seconds):
    assert parse_budget(text).seconds == seconds


@pytest.mark.parametrize("text", ["", "h", "2.5", "40 runs", "500ms", "2h or so", "-1h", "1:30"])
def test_what_is_no_budget(text):
    with pytest.raises(holdsup.HoldsupError, match="not a budget"):
        parse_budget(text)


@slow
@pytest.mark.parametrize("budget", [34, 40, 61])
def test_no_study_exceeds_its_budget_even_if_its_replays_fail(budget, write):
    options = {"knobs": ["k=3:1:9"], "margin": "0.01%", "budget": str(budget)}
    for level in "12":
        write("level", level)
        report = script("{k} 0", "{k}1 0", **options)
        assert int(report.comparisons[0].baseline_mean) == int(level)
        assert calls() <= budget


@slow
def test_a_time_becomes_runs_once(write):
    write("level", "1")
    report = script("5 0.1", budget="6s")
    runs = report.design.budget.runs
    assert 18 <= runs <= 60
    assert f"--budget {runs}" in report.command
    assert script("5 0.1", budget="6s").design == report.design
    with pytest.raises(holdsup.HoldsupError, match=r"1s is a budget of \d runs.*too small"):
        script("5 0.1", budget="1s")


@slow
def test_a_dry_run_names_the_smallest_gain_once_the_noise_is_known(write):
    write("level", "1")
    assert "seed noise is not yet measured" in script(dry_run=True).summary
    assert "2h is a budget of 89 runs" in script(budget="2h", dry_run=True).summary
    assert not Path("calls").exists()
    (c,) = script(idea="5 0", baseline="77777 0", max_seeds=8).comparisons
    sd, critical = (
        np.std(np.subtract(c.idea_scores, c.baseline_scores), ddof=1),
        stats.t.isf(Rules(Margin()).level(64) / 2, 63),
    )
    errors = optimize.brentq(lambda x: stats.nct.sf(critical, 63, x) - 0.8, 0, 9)
    planned = script(max_seeds=64, dry_run=True).summary
    assert f"about {100 * errors * sd / 8 / c.baseline_mean:.2g}%" in planned


@slow
def test_run_takes_a_time_and_a_dry_run(write_idea):
    words = ["run", write_idea("lr = 1e-6"), "--track", "tiny.py", "--workers", "0"]
    planned = CliRunner().invoke(main, [*words, "--budget", "40", "--dry-run"]).stdout
    assert "The budget allows 40" in " ".join(planned.split())
    assert not Path(".holdsup").exists()
    result = CliRunner().invoke(main, [*words, "--budget", "4s", "--max-seeds", "8", "--json"])
    report = holdsup.Report.model_validate_json(result.stdout)
    assert str(report.design.budget.runs) in shlex.split(report.command)
    assert f"4s is a budget of {report.design.budget.runs:,} runs" in result.stderr


LATE = {
    "late": "float(open('rate').read()) if run.step == 5 else 1",
    "for one value": "float(open('rate').read()) if self.kind == 'b' else 0",
    "mapped": "int(numpy.memmap('rate', 'u1')[0]) - 48",
}


@slow
@pytest.mark.parametrize("rate", LATE.values(), ids=LATE)
@pytest.mark.long
def test_a_file_that_an_idea_reads_in_training_is_watched(rate, write, write_idea, numbers):
    body = f"""
        kind: str = holdsup.knob("a", choices=["a", "b"])
        def step(self, run, batch):
            if {rate}:
                super().step(run, batch)
    """
    idea = write_idea(body, imports="import numpy")
    options = {"track": "tiny.py", "steps": 6, "budget": 150, "engine": "loop", "workers": 0}
    write("rate", "1")
    before = holdsup.run(idea, **options)
    write("rate", "0")
    after, afresh = holdsup.run(idea, **options), holdsup.run(idea, store="new", **options)
    assert after.comparisons == afresh.comparisons != before.comparisons


@slow
def test_a_file_that_the_track_reads_for_some_seeds_is_watched_for_every_arm(write, write_idea):
    write(
        "late.py",
        """
        import tiny
        class Late(tiny.Tiny):
            def data(self, seed):
                shift = float(open("shift").read()) if seed == 5 else 0
                return [(x, y + shift) for x, y in super().data(seed)]
    """,
    )
    write("shift", "90")
    holdsup.run("baseline", track="late.py", budget=40, workers=0)
    write("shift", "0")
    idea = write_idea("pass")
    assert holdsup.run(idea, track="late.py", budget=40, workers=0).comparisons[0].baseline_mean < 2


def test_a_backslash_is_part_of_a_path_on_windows_alone(monkeypatch):
    monkeypatch.setattr(program.shutil, "which", lambda name: name)
    typed = r'C:\env\python.exe "my runs\train.py" --tag #1'
    assert program.split_command("--idea", typed) == tuple(shlex.split(typed))
    monkeypatch.setattr(program.sys, "platform", "win32")
    assert program.split_command("--idea", typed) == (
        r"C:\env\python.exe",
        r"my runs\train.py",
        "--tag",
        "#1",
    )


def test_a_deadline_stops_a_study_after_a_run_and_that_run_is_kept(write):
    write("level", "0")
    commands = {"baseline": f"{COUNTED} 7 0", "idea": f"{COUNTED} 5 0"}
    options = ScriptOptions(**commands, metric="loss", workers=0, progress=False)
    with ExitStack() as cleanup:
        subject = ProgramSubject(Script(options), Bench(options, InProcess(), cleanup))
        with pytest.raises(OutOfTime):
            conducted(subject, Plan(deadline=Deadline(0)))
        assert calls() == 1
        report = conducted(subject, Plan())
    assert calls() == report.runs - 1


@pytest.mark.parametrize(("whole", "part"), [("8h", "2.4h"), ("1h 40min", "30m"), ("100s", "30s")])
def test_a_share_of_a_time_is_in_the_users_unit(whole, part):
    assert parse_budget(whole).share(0.3) == part
