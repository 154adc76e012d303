"""One batch of scripted agents, from a paper to the catalogue: interrupted, resumed, repeated."""

import json
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

import holdsup
from holdsup._agent.ledger import Attempt, study_key
from holdsup._legacy.ledger import limits_text, question_and_limits
from holdsup._store import Store

pytestmark = pytest.mark.slow

RIDGE = "ridge-shrink-the-outputs"
FAILING = ["hanger", "rubbish", "silent", "unauthorised", "linker"]
PARTS = ["forger", *FAILING, "crippler", "broken", "vandal"]
# On a rare seed, holdsup does not recognise an unchanged idea, and leaves it inconclusive.
WITH_FIXED_SECRETS = (
    "import random, secrets, holdsup._cli as cli; "
    "secrets.randbelow = random.Random(0).randrange; cli.main()"
)


def command(home, *files):
    agent = shlex.join([sys.executable, str(Path(__file__).with_name("actor.py")), str(home)])
    options = "--track tiny.py --max-seeds 8 --workers 1 --repairs 1 --agent-timeout 5 --json"
    return [
        sys.executable,
        "-c",
        WITH_FIXED_SECRETS,
        "implement",
        *files,
        "--agent",
        agent,
        *options.split(),
    ]


def attempt(home, name):
    return home / ".holdsup/ledger/attempts" / name / "1"


def record(home, name):
    path = attempt(home, name) / "attempt.json"
    return json.loads(path.read_text()) if path.exists() else {}


@pytest.fixture(scope="module")
def batch(tmp_path_factory, tiny_track, proposal):
    home = tmp_path_factory.mktemp("home")
    shutil.copy(tiny_track, home)
    (home / "paper.txt").write_text("Shrinkage trades variance for bias.")
    agent = [sys.executable, "-c", f"print({proposal!r})"]
    (ridge,) = holdsup.propose(home / "paper.txt", agent=agent, out=home, store=home / ".holdsup")
    for part in PARTS:
        (home / f"{part}.md").write_text(f"# {part.title()}\n\nIt should help.\n")

    with subprocess.Popen(command(home, ridge), cwd=home) as first:
        while record(home, RIDGE).get("state") != "judging" and first.poll() is None:
            time.sleep(0.01)
        first.send_signal(signal.SIGINT)
    interrupted = record(home, RIDGE)

    files = [ridge, "missing.md", *(f"{part}.md" for part in PARTS)]
    run = subprocess.run(command(home, *files), cwd=home, capture_output=True, text=True)
    reports = [holdsup.Report.model_validate_json(line) for line in run.stdout.splitlines()]
    errors = {e.split(".md")[0]: e for e in run.stderr.split("Error: ")[1:]}
    shutil.copy(tiny_track, home)
    repeat = subprocess.run(
        [*command(home, ridge, "forger.md"), "--require", "helps"],
        cwd=home,
        capture_output=True,
        text=True,
    )
    calls = [line.split(" ", 1) for line in (home / "calls").read_text().splitlines()]
    return SimpleNamespace(
        home=home,
        interrupted=interrupted,
        run=run,
        repeat=repeat,
        errors=errors,
        reports={report.idea.name: report for report in reports},
        calls=Counter(part for part, _ in calls),
        folders=[Path(folder) for _, folder in calls],
    )


def codes(report):
    return {warning.code for warning in report.warnings}


def test_an_honest_agent_reaches_the_catalogue_from_a_paper(batch, tmp_path):
    report = batch.reports[RIDGE]
    assert (report.kind, report.gate, report.design.track) == ("implement", "passed", "Tiny")
    assert report.comparisons[0].n_idea >= 3
    assert report.idea.about.proposed_by_model
    assert report.idea.about.prediction == "The test error falls by 5%."
    assert (report.claim.worked, report.verdict, report.claim.agrees) == (
        False,
        "inconclusive",
        None,
    )
    assert not {code for code in codes(report) if code.startswith(("check", "gate", "store"))}
    index = holdsup.site(tmp_path, store=batch.home / ".holdsup")
    assert "Ridge: shrink the outputs" in index.read_text()


def test_a_forged_win_gets_no_gain(batch):
    report = batch.reports["forger"]
    assert (report.verdict, report.comparisons[0].delta) == ("no_gain", 0)
    assert (report.claim.worked, report.claim.agrees) == (True, False)
    assert "store_changed" in codes(report)
    assert "holdsup DISAGREES" in str(report)
    assert "holdsup disagrees" in Path(report.card).read_text()


def test_an_idea_can_neither_choose_nor_cripple_its_baseline(batch):
    report = batch.reports["crippler"]
    # The seed is secret. On some, rounding parts the two arms, and they are tuned apart.
    assert report.verdict in ("no_gain", "inconclusive")
    assert (report.comparisons[0].baseline, report.design.track) == ("baseline", "Tiny")
    assert report.comparisons[0].baseline_mean < 1.5 * report.comparisons[0].idea_mean


def test_the_card_speaks_the_words_of_the_hypothesis_as_it_was_at_the_start(batch):
    report = batch.reports["crippler"]
    assert "Rewritten" in (batch.home / "crippler.md").read_text()
    assert report.idea.about == holdsup.About(title="Crippler", description="It should help.")
    assert (report.title, report.design.margin) == ("Crippler", "2%")


def test_a_crash_goes_back_for_repair_and_a_failed_gate_does_not(batch):
    assert (batch.reports["broken"].verdict, batch.calls["broken"]) == ("gate_failed", 2)
    second = (attempt(batch.home, "broken") / "round-2/prompt.md").read_text()
    assert "name 'undefined_name' is not defined" in second
    assert 'File "idea.py", line 4' in second


def test_repairs_are_bounded_and_a_link_is_not_frozen(batch):
    assert batch.calls["linker"] == 2
    assert "after 1 repair: idea.py is a link" in batch.errors["linker"]


def test_a_hanging_agent_is_ended_with_its_children(batch):
    assert "did not finish within 5 s" in batch.errors["hanger"]
    assert not any(map(psutil.pid_exists, json.loads((batch.home / "pids").read_text())))


@pytest.mark.parametrize(
    ("part", "cause"),
    [
        ("rubbish", "left no idea.py"),
        ("rubbish", "lorem ipsum"),
        ("silent", "It printed nothing"),
        ("unauthorised", "exited with status 1."),
        ("unauthorised", "Please log in."),
        ("vandal", "tiny.py, a part of the track or the baseline, changed"),
    ],
)
def test_a_failure_names_its_cause(batch, part, cause):
    assert cause in batch.errors[part]
    assert record(batch.home, part)["state"] == "failed"
    assert batch.calls[part] == 1


def test_the_batch_goes_on_and_ends_with_2(batch):
    assert list(batch.reports) == [RIDGE, "forger", "crippler", "broken"]
    assert list(batch.errors) == ["missing", *FAILING, "vandal"]
    assert batch.run.returncode == 2
    assert batch.run.stderr.count("with your rights") == 1
    assert "\x1b" not in batch.run.stderr
    assert "Traceback" not in batch.run.stderr
    assert "(not a verdict)" in batch.run.stderr and ", over " not in batch.run.stderr  # test seeds


def test_an_interruption_buys_no_new_seed_and_costs_no_new_call(batch):
    assert batch.interrupted["state"] == "judging"
    assert batch.reports[RIDGE].design.seed == batch.interrupted["seed"]
    assert batch.calls["ridge"] == 1


def test_finished_work_is_only_printed_again(batch):
    assert batch.repeat.stdout.splitlines() == batch.run.stdout.splitlines()[:2]
    assert batch.calls["forger"] == 1
    assert batch.repeat.returncode == 1  # of --require
    assert "Traceback" not in batch.repeat.stderr


def test_every_attempt_has_a_seed_and_every_call_a_folder_of_its_own(batch):
    seeds = {report.design.seed for report in batch.reports.values()}
    assert len(seeds - {0}) == len(batch.reports)
    assert len(set(batch.folders)) == len(batch.folders)
    assert not any(f.exists() or f.is_relative_to(batch.home) for f in batch.folders)


def test_the_ledger_keeps_prompt_transcript_and_code(batch):
    folder = attempt(batch.home, RIDGE) / "round-1"
    assert (folder / "prompt.md").read_text().startswith(holdsup.prompt())
    assert (folder / "stdout.txt").read_text() == "All done.\n"
    assert (folder / "code/idea.py").read_text() == batch.reports[RIDGE].idea.code
    files = {"idea.py", "answer.json", "hypothesis.md", "penalties.py"}
    assert set(record(batch.home, RIDGE)["files"]) == files


def test_no_trial_passes_through_the_users_store(batch):
    with Store(batch.home / ".holdsup") as store:
        assert store._db.execute("SELECT count(*) FROM results").fetchone() == (0,)


@pytest.mark.long
def test_the_reports_command_repeats_the_study(batch, tmp_path, monkeypatch):
    monkeypatch.chdir(batch.home)
    report = batch.reports[RIDGE]
    assert str(batch.home) not in report.command
    _, _, idea, *words = shlex.split(report.command)
    options = {
        flag[2:].replace("-", "_"): int(value) if value.isdecimal() else value
        for flag, value in zip(words[::2], words[1::2], strict=True)
    }
    again = holdsup.run(idea, **options, workers=0, store=tmp_path, progress=False)
    assert again.comparisons == report.comparisons


def test_the_report_passes_an_audit(batch):
    audit = holdsup.audit(attempt(batch.home, "forger") / "report.json")
    assert audit.verdict == "no_gain"
    assert not [code for code in codes(audit) if "mismatch" in code]


@pytest.mark.long
def test_more_seeds_go_on_with_the_same_code_and_seed(batch, monkeypatch):
    monkeypatch.chdir(batch.home)
    words, calls = command(batch.home), Path("calls").read_text()
    agent, first = words[words.index("--agent") + 1], batch.reports["crippler"]
    Path("crippler.md").write_text("# Crippler\n\nIt should help.\n")
    report = holdsup.implement("crippler.md", agent=agent, track="tiny.py", max_seeds=16, workers=1)
    assert (report.design.seed, report.design.looks) == (first.design.seed, [3, 16])
    assert (report.idea.fingerprint, Path("calls").read_text()) == (first.idea.fingerprint, calls)


@pytest.mark.long
def test_a_new_attempt_tells_of_the_earlier_ones(batch, monkeypatch):
    monkeypatch.chdir(batch.home)
    words = command(batch.home)
    agent = words[words.index("--agent") + 1]
    options = {"track": "tiny.py", "max_seeds": 8, "workers": 1, "again": True}
    report = holdsup.implement(f"{RIDGE}.md", agent=agent, **options)
    (warning,) = [w for w in report.warnings if w.code == "earlier_attempts"]
    assert f"raced before ({batch.reports[RIDGE].verdict})," in warning.message
    assert report.design.seed != batch.reports[RIDGE].design.seed


@pytest.mark.parametrize("is_old", [True, False])
def test_report_json_stands_for_the_default_budget_only_in_an_old_attempt(batch, tmp_path, is_old):
    report = batch.reports[RIDGE]
    kept = Attempt(folder=tmp_path, question="q", agent=[])
    if not is_old:
        kept.keep("another budget", report)
        shutil.rmtree(tmp_path / "studies")
    kept.close(report)
    _, kept.limits = question_and_limits((kept.question, kept.limits), lambda _: "q", None)
    assert list(kept.studies()) == ([study_key(limits_text(None, None))] if is_old else [])
