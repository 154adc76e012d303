"""The manual's workflow, in a shallow clone of a merged pull request."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

PAGE = (Path(__file__).parents[2] / "docs/how-to/script.md").read_text(encoding="utf-8")
STEPS = yaml.safe_load(re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1])["jobs"]["no-worse"][
    "steps"
]
NO_WORSE = next(step["run"] for step in STEPS if step.get("name") == "Judge")
FASTER = re.sub("--metric.*no_worse", re.search(r"```text\n(.*)\n", PAGE)[1], NO_WORSE)
TRAIN = """
    import math, sys, time
    time.sleep({seconds})
    print("val_loss =", {loss} + math.sin(int(sys.argv[2]) * {loss} * 999) / 9999)
"""


def git(*words):
    author = "-c", "user.name=Test", "-c", "user.email=test@example.org"
    subprocess.run(["git", *author, *words], check=True, capture_output=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("step", "loss", "status", "words"),
    [
        (NO_WORSE, 1.001, 0, "Verdict on train.py: no worse."),
        (FASTER, 1.03, 1, "Verdict on train.py: hurts."),
        pytest.param(FASTER, 1.001, 0, "Verdict on train.py: helps.", marks=pytest.mark.long),
    ],
    ids=["no worse", "faster and worse", "faster and no worse"],
)
def test_the_workflow(step, loss, status, words, write, tmp_path, monkeypatch):
    write("origin/train.py", TRAIN.format(seconds=0.3 * (step == FASTER), loss=1))
    monkeypatch.chdir("origin")
    git("init", "-b", "main")
    git("add", ".")
    git("commit", "-m", "Train")
    git("commit", "--allow-empty", "-m", "Wait")
    git("switch", "-c", "change")
    write("origin/train.py", TRAIN.format(seconds=0, loss=loss))
    git("commit", "-am", "Train faster")
    git("switch", "main")
    git("merge", "--no-ff", "change")
    depth = str(STEPS[0]["with"]["fetch-depth"])
    git("clone", "--depth", depth, Path.cwd().as_uri(), tmp_path / "clone")

    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary := tmp_path / "summary.md"))
    done = subprocess.run(
        ["sh", "-c", step], cwd=tmp_path / "clone", capture_output=True, text=True
    )
    assert done.returncode == status, done.stderr
    assert words.replace(":", "\\:") in summary.read_text(encoding="utf-8")
