"""The atlas by name: what a name means, and that each idea trains."""

import re
import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import holdsup
from holdsup._protocol.trial import Trial
from holdsup._sources import files
from holdsup._sources.references import InFile, bundled_baselines, bundled_ideas, idea_reference
from holdsup._sources.snapshot import Snapshot
from holdsup._tracks.text import Text
from holdsup._worker import fingerprints, loading
from holdsup._worker.loop import run_steps
from holdsup._worker.state import TrainConfig, TrainState
from holdsup._worker.workload import Workload

ROOT = Path(__file__).parents[2]
ANSWERS = runpy.run_path(str(ROOT / "benchmarks/atlas_answers.py"))["ANSWERS"]
NAMES = list(bundled_ideas(["atlas"]))


def load(name):
    return loading.load(idea_reference(name), holdsup.Idea, Snapshot())


@pytest.fixture(scope="module")
def workload():
    return Workload(Text(bytes(range(32, 64)) * 3200))


@pytest.mark.parametrize("name", NAMES)
def test_each_idea_loads_by_name_and_three_steps_move_every_weight(workload, name):
    idea = load(name)
    assert (idea.track, bool(idea.about.source)) == ("text", True)
    assert idea.__doc__.startswith(f"{bundled_ideas()[name]}\n")
    trial = Trial({"lr": 0.01, "weight_decay": 0.0, "clip": 0.03, "warmup": 0.1}, 0, "tuning")
    state = TrainState(TrainConfig(workload, idea, stop_after=3), trial)
    before = [weight.detach().clone() for weight in state.model.parameters()]
    run_steps(state)
    assert not state.has_blown_up()
    assert not any(map(torch.equal, before, state.model.parameters()))


def test_every_idea_has_one_answer_and_the_manual_gives_it():
    assert sorted(answer.name for answer in ANSWERS) == sorted(NAMES)
    page = (ROOT / "docs/reference/atlas.md").read_text(encoding="utf-8").replace("−", "-")
    for name, change, sign, _, half in ANSWERS:
        figure = "" if change is None else f", {change:+.2f}%"
        assert re.search(rf"\| `{name}` \|.*\| {re.escape(sign + figure)} \|.*\| {half} \|", page)


def test_the_list_has_the_atlas_and_an_agent_only_the_four_methods(write):
    methods = {"bifurcation-margin", "cramer-rao", "knieper", "prepared-packet"}
    assert sorted(idea.name for idea in holdsup.list().ideas) == sorted([*methods, *NAMES])
    assert {name.partition(":")[0] for name in bundled_baselines()} == {"baseline", *methods}


@pytest.mark.parametrize("name", ["muon", "Muon", "adam_mini", "adam-mini", "muon:Mine"])
def test_a_users_file_comes_before_the_atlas(write_idea, name):
    assert idea_reference(name).module.startswith("holdsup.atlas.")
    stem, _, attribute = name.partition(":")
    write_idea("pass", f"{stem}.py")
    assert idea_reference(name) == InFile(Path(f"{stem}.py").resolve(), attribute or None)


def test_a_method_still_comes_before_a_users_file(write_idea):
    write_idea("pass", "knieper.py")
    assert idea_reference("knieper").module == "holdsup.ideas.knieper"


@pytest.mark.parametrize(
    ("edited", "stale"),
    [
        ("atlas/muon.py", ["muon"]),
        ("atlas/_optimizers.py", ["muon", "soap"]),
        ("ideas/knieper.py", ["knieper"]),
        ("ideas/_shared.py", ["knieper"]),
    ],
)
def test_an_edit_changes_the_fingerprints_that_it_could_affect(
    monkeypatch, tmp_path, edited, stale
):
    for package in "atlas", "ideas", "methods":
        shutil.copytree(files.PACKAGE / package, tmp_path / package)
    monkeypatch.setattr(files, "PACKAGE", tmp_path)
    monkeypatch.setattr(fingerprints, "source_digest", files.source_digest.__wrapped__)

    def fingerprint(name):
        arm = SimpleNamespace(idea=load(name), reference=idea_reference(name), part=None)
        return fingerprints.arm_fingerprint(None, arm, [])

    before = {name: fingerprint(name) for name in ("muon", "soap", "knieper")}
    with (tmp_path / edited).open("a", encoding="utf-8") as file:
        file.write("EDITED = True\n")
    assert [name for name in before if fingerprint(name) != before[name]] == stale


@pytest.mark.parametrize("package", ["atlas", "ideas"])
def test_an_idea_imports_only_what_its_fingerprint_covers(package):
    for file in (files.PACKAGE / package).glob("*.py"):
        text = file.read_text(encoding="utf-8")
        for module in re.findall(r"^\s*(?:from|import) (holdsup\S+)", text, re.M):
            assert module.startswith(("holdsup.methods", f"holdsup.{package}._")), file
