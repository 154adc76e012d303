"""Scores in files, and commands that fit other tools."""

import json
import math
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import holdsup
from holdsup._data.logs.one_run import final_score
from holdsup._sources.program import Program, parse_knobs

HISTORY = [{"step": 1, "eval_loss": 0.9}, {"step": 2, "loss": 7}, {"step": 2, "eval_loss": 0.25}]
STATE = json.dumps({"global_step": 2, "max_steps": 2, "log_history": HISTORY})
EARLY = json.dumps({"global_step": 1, "max_steps": 2, "log_history": HISTORY[:1]})
LAYOUTS = {
    "a dict": {"metrics.json": '{"eval_loss": 0.25, "lr": 0.1}'},
    "a nested dict": {"final.json": '{"scores": {"eval_loss": 0.25}}'},
    "records": {"log.jsonl": "\n".join(map(json.dumps, HISTORY))},
    "lists": {"history.json": '{"eval_loss": [0.9, 0.25]}'},
    "one row": {"results.csv": "Eval_Loss;accuracy\n0,25;0,9\n"},
    "epochs": {"history.csv": "epoch,eval_loss\n0,0.9\n1,0.25\n"},
    "a log": {"train.log": "step 1 eval_loss=0.9\nstep 2 eval_loss=0.25\n"},
    "Lightning": {"logs/version_0/metrics.csv": "step,loss,eval_loss\n1,,0.9\n2,7,\n2,,0.25\n"},
    "Trainer": {
        "checkpoint-1/trainer_state.json": EARLY,
        "checkpoint-2/trainer_state.json": STATE,
        "checkpoint-2/config.json": '{"layers": 2}',
    },
    "a summary too": {
        "history.csv": "epoch,eval_loss\n0,0.9\n1,0.25",
        "a.json": '{"eval_loss": 0.25}',
    },
}


@pytest.mark.parametrize("files", LAYOUTS.values(), ids=LAYOUTS)
def test_the_final_score_of_a_folder_or_a_file(files, write):
    paths = [write(f"out/{name}", text) for name, text in files.items()]
    for path in ["out", *paths * (len(paths) == 1)]:
        assert final_score(Path(path).absolute(), "eval_loss").value == 0.25


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("log.jsonl", '{"step": 1, "loss": 0.5}\n{"step": 2, "loss": null}'),
        ("log.jsonl", '{"loss": 0.5}\n{"loss": NaN}'),
        ("history.json", '{"loss": [0.9, 0.5, null], "lr": 1}'),
        ("metrics.json", '{"loss": null}'),
        ("metrics.csv", "epoch,loss\n0,0.9\n1,0.5\n2,"),
        ("history.csv", "epoch,loss\n0,0.9\n1,\n2,"),
        ("scores.yaml", "loss: .nan"),
    ],
)
def test_an_earlier_score_never_stands_in_for_a_divergence(name, text, write):
    assert math.isnan(final_score(Path(write(name, text)).absolute(), "loss").value)


def test_tensorboard_and_yaml(write):
    tensorboard = pytest.importorskip("tensorboard.summary")
    writer = tensorboard.Writer("out/runs/today")
    for step, value in enumerate([0.5, 0.25]):
        writer.add_scalar("eval/loss", value, step)
    writer.close()
    assert final_score(Path("out").absolute(), "eval/loss").value == 0.25
    assert (
        final_score(Path(write("scores.yaml", "a: 1\nloss: 0.25")).absolute(), "loss").value == 0.25
    )


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "did not write"),
        ({"metrics.json": '{"accuracy": 1}'}, "has no loss. It has accuracy"),
        ({"a.json": '{"loss": 1}', "b.json": '{"loss": 2}'}, r"several scores.*a\.json, b\.json"),
        ({"results.csv": "fold,loss\n0,0.3\n1,0.2"}, "several scores|not the history"),
        ({"results.csv": "split,loss\nval,0.3\ntest,0.2"}, "several scores|not the history"),
    ],
)
def test_an_unclear_score_is_refused(files, cause, write):
    for name, text in files.items():
        write(f"out/{name}", text)
    with pytest.raises(holdsup.HoldsupError, match=cause):
        final_score(Path("out").absolute(), "loss")


def writes(level):
    return [
        "sh",
        "-c",
        f"echo loss=9; echo loss,accuracy >>$1/m.csv; echo {level}.0$0,9$0 >>$1/m.csv",
        "{seed}",
        "{out}",
    ]


def test_each_run_has_a_folder_of_its_own(write):
    options = {
        "baseline": writes(5),
        "idea": writes(3),
        "metric": "loss",
        "workers": 0,
        "budget": 12,
    }
    report = holdsup.script(**options, scores="{out}/m.csv", guards="accuracy:1%")
    loss, accuracy = report.comparisons
    assert (loss.idea_scores[:3], accuracy.idea_scores[:3]) == ([3, 3.01, 3.02], [90, 91, 92])
    assert len(list(Path(".holdsup/runs").glob("*/m.csv"))) == report.runs
    with pytest.raises(holdsup.HoldsupError, match=r"add --scores '\{out\}'"):
        holdsup.script(**options | {"metric": "error"})
    with pytest.raises(holdsup.HoldsupError, match=r"must lie in \{out\}"):
        holdsup.script(**options, scores="m.csv")


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.floats(allow_nan=False, allow_infinity=False))
def test_yaml_reads_every_number_that_is_filled_in(value):
    (word,) = Program(("{lr}",), {}).filled(0, {"lr": value})
    assert yaml.safe_load(word) == float(word) == value


def test_a_knob_may_have_dots_and_other_braces_stay():
    knobs = parse_knobs(["model.depth=2:1:8", "optim.lr=1e-5:1e-6:1", "out=a,b"])
    words = "sh {seed} lr={optim.lr} {model.depth} tag=${optim.lr} {run.loss} {out}"
    program = Program.parse("--idea", words, knobs)
    assert (next(iter(program.knobs)), program.knobs["optim.lr"].factor) == ("optim.lr", 2)
    filled = program.filled(1, {"optim.lr": 1e-5, "model.depth": 2, "out": "a"})
    assert filled[2:] == ["lr=1.0e-05", "2", "tag=${optim.lr}", "{run.loss}", "a"]


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("sh -c 'cd src && python train.py --seed $0' {seed}", "train.py"),
        ("env A=1.5 python -m pkg.train optim.lr=0.1 seed={seed}", "pkg.train"),
        ("env python -m torch.distributed.run src/fit.py --config a.yaml {seed}", "fit.py"),
        ("./fit {seed}", "fit"),
        ("sh -c 'make train' {seed}", None),
    ],
)
def test_the_default_name(command, name, write):
    Path(write("fit", "")).chmod(0o700)
    assert Program.parse("--idea", command, {}).name == (name or Path.cwd().name)
