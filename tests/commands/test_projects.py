"""The commands of examples/projects/README.md, against a dense sweep of each project."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from holdsup._store import stored_reports

pytestmark = [pytest.mark.slow, pytest.mark.long]


def hydra_sgd(train, is_idea, seed, lr):
    optim = SimpleNamespace(lr=lr)
    data = SimpleNamespace(standardize=is_idea)
    try:
        return train(SimpleNamespace(seed=seed, steps=600, optim=optim, data=data))
    except FloatingPointError:
        return np.inf


def xgboost_trees(train, is_idea, seed, learning_rate, depth):
    return train(seed, learning_rate, depth, linear_start=is_idea)


def jax_function(train, is_idea, seed, lr):
    return float(train(seed, lr, "fourier" if is_idea else "raw"))


def trainer(train, is_idea, seed, lr):
    flags = f"--output_dir sweep --save_strategy no --seed {seed} --learning_rate {lr}"
    state = train([*flags.split(), "--max_grad_norm", "1" if is_idea else "0"]).state
    return state.log_history[-2]["eval_loss"]


# Each project's library, the file with `train`, and the grid. A rate has steps of √2.
PROJECTS = {
    hydra_sgd: ("hydra", "train.py", [np.geomspace(0.01, 2.56, 17)]),
    xgboost_trees: ("xgboost", "train.py", [np.geomspace(0.05, 0.8, 9), range(1, 6)]),
    jax_function: ("jax", "model.py", [np.geomspace(0.01, 1.28, 15)]),
    trainer: ("transformers", "train.py", [np.geomspace(0.02, 0.32, 9)]),
}


@pytest.mark.parametrize("project", PROJECTS, ids=lambda project: project.__name__)
def test_a_project_gets_a_verdict_and_a_sound_regret(project, examples, tmp_path, monkeypatch):
    library, file, grid = PROJECTS[project]
    pytest.importorskip(library)
    readme = (examples / "projects/README.md").read_text(encoding="utf-8")
    command = re.search(rf"## {project.__name__}\n.*?```sh\n(.*?)```", readme, re.DOTALL)[1]
    monkeypatch.chdir(shutil.copytree(examples / "projects" / project.__name__, tmp_path / "it"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    subprocess.run(["sh", "-c", command], check=True)
    (report,) = stored_reports(".holdsup")
    assert (report.verdict, report.runs <= 40) == ("helps", True)

    train, best = runpy.run_path(file)["train"], []
    for is_idea, arm in enumerate(report.arms):

        def mean(setting, is_idea=is_idea):
            return np.mean([project(train, is_idea, seed, *setting) for seed in range(900, 906)])

        best.append(np.nanmin([mean(setting) for setting in product(*grid)]))
        regret = mean(arm.knobs.values()) - best[-1]
        print(f"{arm.name} at {arm.knobs} is {regret / best[-1]:.1%} from the sweep's best")
        assert regret <= arm.tuning.regret
    assert best[1] < 0.98 * best[0]
