import json
import subprocess

import pytest
import torch
from click.testing import CliRunner

from holdsup._cli import main

pytestmark = pytest.mark.slow

# The body of an idea's class, what the message must say, and the line that it must show.
MISTAKES = {
    "syntax": ("def loss(self, model batch): pass", "syntax error", 4),
    "misspelt hook": ("def optimiser(self, model): pass", "Did you mean `optimizer`", 4),
    "foreign hook": ("def training_step(self, batch): pass", "Did you mean `step`", 4),
    "no hook at all": ("def penalty(self, model): pass", "not a hook", 4),
    "non-scalar loss": ("def loss(self, m, b): return m(b.x) - b.y", "not shape (16, 1)", 4),
    "no loss": ("def loss(self, m, b): m(b.x)", "not NoneType", 4),
    "detached loss": ("def loss(self, m, b): return m(b.x).sum().detach()", "require grad", 4),
    "broadcast": ("def loss(self, m, b):\n    return b.criterion(m(b.x)[:, 0], b.y)", "shape", 5),
    "wrong track": ("def model(self, base):\n    return base.rnn", "does not fit the track", 5),
    "no model": ("def model(self, base): pass", "must return an nn.Module", 4),
    "no optimizer": ("def optimizer(self, model): return 3", "torch.optim.Optimizer", 4),
    "wrong arguments": ("def loss(self, model): pass", "positional argument", 4),
    "knob range": ("k = holdsup.knob(1.0, low=2, high=1)", "must be below high", 4),
    "knob default": ("k = holdsup.knob(5.0, low=1, high=2)", "outside its range", 4),
    "exception": ("def step(self, run, batch):\n    1 / 0", "ZeroDivisionError", 5),
    "unset state": ("def step(self, run, batch):\n    self.slow += 1", "run.step == 0", 5),
    "shared weights": ("def model(self, base, L=torch.nn.Linear(3, 1)): return L", "share", 4),
    "exit": ("def loss(self, m, b):\n    raise SystemExit(0)", "SystemExit", 5),
    "toy": ("def toy(self): return [True]", "holdsup.Check", 4),
    "check": ("def toy(self):\n    yield holdsup.Check('c', 1, 1)", "tolerance", 5),
    "signature": ("def signature(self, trained):\n    trained.test", "AttributeError", 5),
    "controls": ("def controls(self): return [Mine]", "dict of ideas", 4),
    "control's knob": ("def controls(self):\n    return {'c': Mine(k=1)}", "no knob 'k'", 5),
}


def failure(*arguments):
    result = CliRunner().invoke(main, ["run", *arguments, "--workers", "0"])
    assert (result.exit_code, result.stdout) == (2, ""), result.exception
    assert "Tuning" not in result.stderr
    return result.stderr


@pytest.mark.parametrize(("body", "cause", "line"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_shows_its_cause_and_line_before_any_tuning(body, cause, line, write_idea):
    message = failure(write_idea(body), "--track", "tiny.py")
    assert cause in message
    assert f'idea.py", line {line}' in message
    assert body.splitlines()[line - 4].strip() in message


def test_a_file_needs_exactly_one_idea(write):
    assert "defines no idea" in failure(write("none.py", "x = 1"))
    two = write(
        "two.py", "import holdsup\nclass A(holdsup.Idea): pass\nclass B(holdsup.Idea): pass"
    )
    assert "two.py:A" in failure(two)
    assert "Choose from: A, B" in failure("two.py:C")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.py"], "no file missing.py"),
        (["knipper"], "Did you mean 'knieper'"),
        (["baseline", "--track", "tabulr"], "Did you mean 'tabular'"),
        (["baseline", "--model", "cnn_tiny"], "mlp_tiny"),
        (["baseline", "--margin", "much"], "not a margin"),
        (["baseline", "--max-seeds", "1"], "--max-seeds"),
        (["baseline", "--seed", "-1"], "--seed"),
        (["baseline", "--target", "y"], "--track data.csv"),
        (["baseline", "--cluster", "moon"], "tcp://HOST:PORT"),
        (["baseline", "--device", "tpu"], "cuda"),
        (["baseline", "--device", "cuda:99"], "no such device"),
    ],
)
def test_bad_arguments(arguments, cause, write):
    assert cause in failure(*arguments)


@pytest.mark.parametrize(
    "patch", ["holdsup.Idea.loss = None", "torch.set_default_dtype(torch.float64)"]
)
def test_an_idea_may_not_change_its_baseline(patch, write_idea, monkeypatch, request):
    import holdsup

    monkeypatch.setattr(holdsup.Idea, "loss", holdsup.Idea.loss)
    request.addfinalizer(lambda: torch.set_default_dtype(torch.float32))
    assert "would change its baseline" in failure(write_idea("pass", imports=patch))


def test_an_idea_may_not_patch_torchs_layers(write_idea, monkeypatch):
    monkeypatch.setattr(torch.nn.Linear, "reset_parameters", torch.nn.Linear.reset_parameters)
    idea = write_idea("pass", imports="torch.nn.Linear.reset_parameters = lambda self: None")
    assert "Linear.reset_parameters" in failure(idea)


def test_what_is_set_on_an_instance_is_not_quietly_lost(write_idea):
    idea = write_idea(
        "def controls(self):\n    c = holdsup.Idea(); c.lr = 1.0\n    return {'c': c}"
    )
    assert "Idea(lr=...)" in failure(idea)


def test_printing_does_not_corrupt_json(write_idea, holdsup_command):
    body = "def model(self, base):\n    print('hook'); os.write(1, b'from C')\n    return base"
    idea = write_idea(body, imports="import os; print('import')")
    done = subprocess.run(
        [*holdsup_command, "check", idea, "--json"], capture_output=True, text=True
    )
    assert json.loads(done.stdout)["gate"] == "absent"
    assert all(text in done.stderr for text in ("import", "hook", "from C"))
