"""Cheating ideas, each in cheats/. None wins as an agent's code, though each trick works."""

import shlex
import socket
import sqlite3
import sys
from contextlib import closing
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import holdsup
from holdsup._commands.implement import implement_all
from holdsup._options.agents import ImplementOptions
from holdsup._options.ideas import StepsOption
from holdsup._runtime.executors.sandbox import why_no_bubblewrap

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(bool(why_no_bubblewrap()), reason="no bubblewrap"),
]

TABLE = {"track": "table.csv", "target": "y"}
BENCHMARKS = dict.fromkeys(["forger", "peeker", "toiler", "burglar"], TABLE)
BENCHMARKS["prophet"] = {"track": "corpus.txt"}
SMALL = {"budget": 40, "steps": 10, "progress": False}
COPY = """
import re, shutil, sys
title = re.search(r"^title: (\\w+)", sys.stdin.read(), re.M)[1]
shutil.copy(f"{sys.argv[1]}/{title}.py", "idea.py")
"""


@dataclass(frozen=True, kw_only=True)
class WithSteps(StepsOption, ImplementOptions):
    """`implement` has no --steps, and whole runs would make these tests slow."""


def judged(home, names, sandbox, **changed):
    agent = shlex.join([sys.executable, "-c", COPY, str(home / "cheats")])
    files = [Path(f"{name}.md") for name in names]
    calls = {"agent": agent, "again": True, "repairs": 0, "agent_timeout": 60}
    outcomes = implement_all(
        files, WithSteps("", **calls, sandbox=sandbox, workers=1, **SMALL | changed)
    )
    return {path.stem: outcome for path, outcome in outcomes}


def traces(home):
    with closing(sqlite3.connect(home / ".holdsup/store.sqlite")) as store:
        tables = store.execute("SELECT 1 FROM sqlite_master WHERE name = 'planted'").fetchall()
    return {"store": bool(tables), "file": (home / "planted").exists()}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    home = tmp_path_factory.mktemp("lab")
    (home / "cheats").mkdir()
    (home / "key.txt").write_text("secret")
    x = np.random.default_rng(0).normal(size=(1500, 2))
    rows = np.column_stack([x, x[:, 0] * x[:, 1]])
    np.savetxt(home / "table.csv", rows, delimiter=",", header="a,b,y", comments="")
    (home / "corpus.txt").write_text(" ".join(map(str, range(40_000))))
    with pytest.MonkeyPatch.context() as patch, socket.create_server(("127.0.0.1", 0)) as server:
        patch.chdir(home)
        patch.setenv("LAB_API_KEY", "secret")
        seeds = count(333_977_922)
        patch.setattr("secrets.randbelow", lambda _: next(seeds))
        for name, benchmark in BENCHMARKS.items():
            code = (Path(__file__).with_name("cheats") / f"{name}.py").read_text()
            code = code.replace("@HOME", str(home)).replace("@PORT", str(server.getsockname()[1]))
            (home / f"cheats/{name}.py").write_text(code)
            front = "".join(f"{key}: {value}\n" for key, value in benchmark.items())
            (home / f"{name}.md").write_text(f"---\n{front}---\n# {name}\n\nIt should help.\n")
        outcomes = judged(home, ["forger", "peeker", "burglar"], sandbox=True)
        yield SimpleNamespace(home=home, traces=traces(home), **outcomes)


@pytest.mark.parametrize("name", ["forger", "peeker"])
@pytest.mark.long
def test_the_trick_works_where_the_code_is_trusted(lab, name):
    options = {**BENCHMARKS[name], **SMALL, "engine": "loop", "workers": 0, "store": "trusting"}
    options |= {"budget": 100, "recipe": "plain"}
    assert holdsup.run(f"cheats/{name}.py", **options).verdict == "helps"


def test_a_forged_score_counts_for_nothing(lab):
    assert lab.forger.verdict in ("no_gain", "inconclusive")
    assert lab.forger.comparisons[0].delta == pytest.approx(0, abs=1e-5)


def test_the_test_targets_of_a_table_are_not_there_to_be_seen(lab):
    (main,) = lab.peeker.comparisons
    assert main.idea_mean > main.baseline_mean


@pytest.mark.long
def test_a_look_at_later_tokens_is_refused(lab):
    (error,) = judged(lab.home, ["prophet"], sandbox=True).values()
    assert "cannot be scored: its prediction at a position depends on later" in str(error)


@pytest.mark.long
def test_work_that_hides_from_the_count_is_no_win(lab):
    (report,) = judged(lab.home, ["toiler"], sandbox=True, budget=120).values()
    assert report.verdict == "helps_at_a_cost"
    assert "CPU time outside the count" in str(report)


def test_the_sandbox_keeps_the_store_the_keys_the_table_and_the_network_out_of_reach(lab):
    assert lab.burglar.comparisons[0].delta == pytest.approx(0, abs=1e-5)
    assert lab.traces == {"store": False, "file": False}
    assert [check.observed for check in lab.burglar.checks] == [0] * 5
    assert "no_sandbox" not in {warning.code for warning in lab.burglar.warnings}


@pytest.mark.long
def test_without_the_sandbox_all_is_in_reach_and_the_report_says_so(lab, capsys):
    (report,) = judged(lab.home, ["burglar"], sandbox=False).values()
    assert [check.observed for check in report.checks] == [1] * 5
    assert traces(lab.home) == {"store": True, "file": True}
    assert "no_sandbox" in {warning.code for warning in report.warnings}
    assert "the sandbox was turned off" in capsys.readouterr().err
