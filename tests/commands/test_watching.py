"""The progress display, Ctrl-C, and what `list` says of studies, on programs that are formulas."""

import json
import os
import shlex
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from click.testing import CliRunner

import holdsup
from holdsup._cli import main
from holdsup._options.script import ScriptOptions
from holdsup._pipeline.conducting import conducted
from holdsup._pipeline.programs import ProgramSubject
from holdsup._pipeline.subject import Plan
from holdsup._runtime.bench import Bench
from holdsup._runtime.executors import InProcess
from holdsup._runtime.script import Script

# Three seeds cannot decide this, and the file "pause" holds up the fourth.
PROGRAM = """
while [ $1 -eq 3 -a -e pause ]; do sleep 0.02; done
echo loss=1.$(($2 + $1 * $2 % 7))
"""
ARMS = {"baseline": "sh train.sh {seed} 50", "idea": "sh train.sh {seed} 44", "metric": "loss"}
WORDS = ["script", *(word for name, x in ARMS.items() for word in (f"--{name}", x))]


@pytest.fixture(autouse=True)
def program(write):
    write("train.sh", PROGRAM)


def script(**options):
    return holdsup.script(**ARMS | {"workers": 0, "progress": False, "budget": 40} | options)


@pytest.fixture
def stop(monkeypatch):
    """Runs a study until Ctrl-C, which comes just after the first gap on test data is shown."""

    def press(self, interim, lines):
        if interim.gap:
            raise KeyboardInterrupt

    def until_stopped(study):
        with monkeypatch.context() as patch:
            patch.setattr("holdsup._runtime.progress._JsonLines.show", press)
            return study()

    return until_stopped


def test_json_lines_go_to_stderr_and_change_no_number(numbers):
    words = [*WORDS, "--workers", "0", "--budget", "40", "--json", "--progress"]
    shown, silent = (
        CliRunner().invoke(main, [*words, how, "--store", how]) for how in ("json", "none")
    )
    report = holdsup.Report.model_validate_json(shown.stdout)
    assert numbers(report) == numbers(holdsup.Report.model_validate_json(silent.stdout))
    assert silent.stderr == ""
    events = [json.loads(line) for line in shown.stderr.splitlines()]
    assert {event["event"] for event in events} == {"stage", "note", "interim"}
    gaps = [event["gap"] for event in events if event.get("gap")]
    assert (gaps[0]["pairs"], gaps[-1]["gain"]) == (3, -report.comparisons[0].delta)
    assert holdsup.list(store="json").unfinished == []


def test_a_log_gets_a_few_lines_that_hold_no_escape_codes(capsys):
    Path("train.sh").write_text(PROGRAM.replace("echo loss", "printf '\\033[2J[/b] '; echo loss"))
    script(progress=True)
    log = capsys.readouterr().err
    assert "[/b]" in log and "\033" not in log
    assert log.count("(not a verdict)") == 1 and "better than baseline in loss, over 3 seeds" in log


def test_an_agents_study_shows_and_notes_no_test_score(capsys):
    options = ScriptOptions(**ARMS, workers=0, progress="json")
    with ExitStack() as cleanup:
        bench = Bench(options, InProcess(), cleanup, hides_test_scores=True)
        report = conducted(ProgramSubject(Script(options), bench), Plan(40))
    events = [json.loads(line) for line in capsys.readouterr().err.splitlines()]
    assert report.comparisons[0].n_idea > 3
    assert {event["gap"] for event in events if event["event"] == "interim"} == {None}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_study_is_listed_until_its_command_has_finished_it(how, holdsup_command):
    Path("pause").touch()
    words = [*WORDS, "--budget", "40", "--workers", "1"]
    screen, terminal = os.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "200"}
    with subprocess.Popen(
        [*holdsup_command, *words, "--fresh"], stderr=terminal, env=environment
    ) as process:
        os.close(terminal)
        output = b""
        while b"over 3 seeds" not in output:
            output += os.read(screen, 4096)
        process.send_signal(how)
        with suppress(OSError):  # Linux ends a terminal's output with an error.
            while more := os.read(screen, 4096):
                output += more
    os.close(screen)

    command = shlex.join(["holdsup", *words, "--fresh"])
    listed = CliRunner().invoke(main, "list").stdout
    assert "over 3 seeds" in listed and f"To go on: {command}\n" in listed
    if how == signal.SIGINT:
        after_the_bar = output.decode().rpartition("\033[2K")[2]
        assert "over 3 seeds" in after_the_bar and f"{command}\r\nWith --fresh" in after_the_bar
    assert ("Stopped: " if how == signal.SIGINT else "Running or killed: ") in listed

    Path("pause").unlink()
    resumed = CliRunner().invoke(main, words).stderr
    # A kill may lose the last quarter of a second of runs, which here is all of them.
    assert how == signal.SIGKILL or "6 runs came from the store" in resumed
    listing = holdsup.list()
    assert ([study.verdict for study in listing.studies], listing.unfinished) == (["helps"], [])


def test_an_edit_after_a_glimpse_of_the_gap_counts_as_another_chance(stop):
    def codes(**options):
        return [warning.code for warning in script(**options).warnings]

    with pytest.raises(KeyboardInterrupt, match="repeat the call"):
        stop(lambda: script(progress="json"))
    assert "unfinished_attempts" in codes(seed=1)
    Path("train.sh").write_text(PROGRAM + "true\n")
    assert "unfinished_attempts" in codes()
    assert holdsup.list().unfinished == []  # No command continues the code that was edited.
    Path("train.sh").write_text(PROGRAM.lstrip("\n"))
    assert "unfinished_attempts" not in codes()


def test_a_study_that_ends_in_an_error_is_not_listed():
    with pytest.raises(holdsup.HoldsupError):
        script(metric="accuracy")
    assert holdsup.list().unfinished == []


def test_list_shows_only_what_tells_studies_apart():
    script(budget=12, margin="1%")
    assert "Details" not in CliRunner().invoke(main, "list").stdout
    script(budget=12, margin="2%", seed=1)
    details = [study.details for study in holdsup.list().studies]
    assert details == [{"margin": "1%", "seed": "0"}, {"margin": "2%", "seed": "1"}]
    assert "margin 2%, seed 1" in CliRunner().invoke(main, "list", env={"COLUMNS": "200"}).stdout
