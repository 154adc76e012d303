import sys
import textwrap
from pathlib import Path

import pytest

TINY_TRACK = """
import torch

import holdsup


class Tiny(holdsup.Track):
    epochs, batch_size, lr = 2, 16, 0.08

    def data(self, seed):
        xs = torch.randn(32, 3), torch.randn(64, 3), torch.randn(64, 3)
        return [(x, x[:, :1].abs() + x[:, 1:2]) for x in xs]

    def model(self):
        return torch.nn.Sequential(torch.nn.Linear(3, 8), torch.nn.ReLU(), torch.nn.Linear(8, 1))
"""


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).parents[1] / "examples"


@pytest.fixture(scope="session")
def holdsup_command():
    return [sys.executable, "-m", "holdsup"]


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Work in an empty folder that holds tiny.py, a track of four steps. Returns a file writer."""
    monkeypatch.chdir(tmp_path)

    def write_file(name, text):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return name

    write_file("tiny.py", TINY_TRACK)
    return write_file


@pytest.fixture
def write_idea(write):
    """Write an idea's file from the body of its class, which starts on line 4."""

    def write_file(body, name="idea.py", imports="import math"):
        header = f"import holdsup, torch\n{imports}\nclass Mine(holdsup.Idea):\n"
        return write(name, header + textwrap.indent(textwrap.dedent(body).lstrip("\n"), "    "))

    return write_file


@pytest.fixture(scope="session")
def numbers():
    """A function that gives all of a report that must repeat."""
    volatile = {"created": True, "card": True, "arms": {"__all__": {"cost": {"seconds"}}}}
    return lambda report: report.model_dump(exclude=volatile)
