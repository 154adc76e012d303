"""Three papers and a scripted agent: once undisturbed, and once killed twice."""

import json
import re
import shlex
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

import holdsup
from holdsup._store import stored_reports

pytestmark = [pytest.mark.slow, pytest.mark.long]

TRACKS = """
import torch
from torch import nn

import holdsup


class Three(holdsup.Track):
    run_steps, batch_size, lr, run_budget, inputs, width = 6, 32, 0.1, 100, 3, 8
    margin = "8%"  # between what 100 runs and 300 can resolve

    def data(self, seed):
        xs = [torch.randn(64, self.inputs) for _ in range(3)]
        return [(x, 3 * x[:, :1].abs() - 2.4) for x in xs]

    def model(self):
        return nn.Sequential(nn.Linear(self.inputs, self.width), nn.Linear(self.width, 1))

    def at_size(self, size):
        self.width *= size
        return self


class Four(Three):
    inputs, margin = 4, "2%"
"""
PAPERS = {"a.md": "Folded", "b.txt": "Redrawn Missing", "more/c.tex": "Refuted"}
AGENT = shlex.join([sys.executable, str(Path(__file__).with_name("scholar.py"))])
OPTIONS = "--track tracks.py:Three --track tracks.py:Four --scale-track tracks.py:Three"


def lab(home, proposal):
    (home / "papers/more").mkdir(parents=True)
    for name, text in PAPERS.items():
        (home / "papers" / name).write_text(text)
    (home / "tracks.py").write_text(TRACKS)
    (home / "proposal.txt").write_text(proposal)
    options = f"--site site {OPTIONS} --budget 300 --seed 7 --workers 1 --repairs 0 --json"
    agent = f"{AGENT} {shlex.quote(str(home))}"
    return [
        sys.executable,
        "-m",
        "holdsup",
        "research",
        "papers",
        "--agent",
        agent,
        *options.split(),
    ]


def killed(command, home, when):
    with subprocess.Popen(command, cwd=home, stderr=subprocess.DEVNULL) as process:
        while not when():
            assert process.poll() is None
            time.sleep(0.02)
        process.kill()


def finished(command, home):
    run = subprocess.run(command, cwd=home, capture_output=True, text=True)
    assert run.stdout, run.stderr
    report = holdsup.Report.model_validate_json(run.stdout)
    calls = Counter((home / "calls").read_text().split())
    return SimpleNamespace(home=home, run=run, report=report, calls=calls)


def attempts(home):
    paths = home.glob(".holdsup/ledger/attempts/*/*/attempt.json")
    return [json.loads(path.read_text()) for path in paths]


@pytest.fixture(scope="module")
def resumed(tmp_path_factory, proposal):
    home = tmp_path_factory.mktemp("resumed")
    command, gate = lab(home, proposal), home / "wait-Redrawn"
    gate.touch()
    killed(command, home, lambda: not gate.exists())
    assert {attempt["seed"] for attempt in attempts(home)} == {None}  # Folded is only frozen
    killed(command, home, lambda: any(home.glob(".holdsup/ledger/*/*/*/studies/*.json")))
    return finished(command, home)


def outcomes(report):
    return [(s.idea.name, s.design.track, s.design.size, s.verdict) for s in report.studies]


def test_it_ends_in_the_same_catalogue_after_two_kills(resumed, tmp_path, proposal, numbers):
    calm = finished(lab(tmp_path, proposal), tmp_path)

    def studies(home):
        texts = (
            json.dumps(numbers(report), default=str) for report in stored_reports(home / ".holdsup")
        )
        return [re.sub(r"attempts/(\w+)/\d+", r"\1", text) for text in texts]

    def pages(home):
        return sorted(path.name for path in (home / "site").rglob("*.html"))

    assert studies(resumed.home) == studies(calm.home)
    assert pages(resumed.home) == pages(calm.home)
    assert outcomes(resumed.report) == outcomes(calm.report)
    # Only the call that was cut off, and the one that fails, are made again.
    assert resumed.calls == calm.calls + Counter(Redrawn=1, Missing=1)


def test_one_implementation_meets_every_track_that_fits_and_a_winner_three_sizes(resumed):
    assert resumed.calls == Counter(paper=3, Folded=1, Redrawn=2, Missing=2, Refuted=1)
    assert [outcome[:3] for outcome in outcomes(resumed.report)] == [
        ("folded", "Three", 1),
        ("folded", "Four", None),
        ("folded", "Three", 4),
        ("folded", "Three", 16),
        ("redrawn", "Three", 1),
        ("refuted", "Three", 1),
    ]
    assert [s.verdict for s in resumed.report.studies] == [*["helps"] * 4, "no_gain", "gate_failed"]
    assert len({study.idea.fingerprint for study in resumed.report.studies[:4]}) == 1
    assert [(trend.idea, trend.studies) for trend in resumed.report.trends] == [
        ("folded", [0, 2, 3])
    ]


def test_all_share_one_seed(resumed):
    folded, redrawn = (resumed.report.studies[k].comparisons[0] for k in (0, 4))
    assert folded.seeds[:3] == redrawn.seeds[:3]
    assert all("seed_given" in {w.code for w in study.warnings} for study in resumed.report.studies)
    assert not list(resumed.home.glob(".holdsup/ledger/trials/*"))


def test_an_inconclusive_study_goes_on_with_the_whole_budget(resumed):
    first, last = stored_reports(resumed.home / ".holdsup", "redrawn")
    assert (first.verdict, last.verdict) == ("inconclusive", "no_gain")
    assert (first.design.budget.runs, last.design.budget.runs) == (100, 300)
    assert first.runs < last.runs
    assert all(study.design.budget.runs <= 300 for study in resumed.report.studies)
    assert (first.claim.agrees, last.claim.agrees) == (None, False)
    assert "3 ideas, 6 studies" in Path(resumed.report.card).read_text()


def test_a_claim_is_held_only_to_the_track_that_the_agent_was_told_of(resumed):
    assert [bool(study.claim) for study in resumed.report.studies[:4]] == [
        True,
        False,
        False,
        False,
    ]


def test_the_summary_goes_by_paper_and_tells_a_failure_from_a_misfit(resumed):
    assert [(paper.name, paper.studies) for paper in resumed.report.papers] == [
        ("a.md", [0, 1, 2, 3]),
        ("b.txt", [4]),
        ("more/c.tex", [5]),
    ]
    misfit, failure = resumed.report.papers[1].omissions
    assert (misfit.track, misfit.failed) == ("tracks.py:Four", False)
    assert "it needs three inputs" in misfit.reason
    assert (failure.idea, failure.failed, resumed.run.returncode) == ("missing", True, 2)
    text = str(resumed.report)
    assert text.index("b.txt") < text.index("Failed: missing") < text.index("more/c.tex")
    assert "more/c.tex" in Path(resumed.report.card).read_text()
