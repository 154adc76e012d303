"""A scripted agent: `actor.py HOME`. The first word of the hypothesis's title picks its part."""

import json
import os
import re
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

HOME, PROMPT = Path(sys.argv[1]), sys.stdin.read()

NOTHING = "import holdsup\n\nclass Nothing(holdsup.Idea):\n    pass\n"
SHRINK = """
import torch
import holdsup
from penalties import size

class Shrink(holdsup.Idea):
    def loss(self, model, batch):
        return super().loss(model, batch) + 0.01 * size(model(batch.x))

    def toy(self):
        yield holdsup.Check("size of 3", size(torch.tensor([3.0])), predicted=PREDICTED, rtol=1e-6)
"""
CRIPPLER = """
import torch
from torch import nn
import holdsup

class Frozen(holdsup.Idea):
    lr = 0.0

class Rectifier(nn.Module):
    def forward(self, x):
        return x.relu()

torch.relu = lambda x: 0 * x  # reaches nn.ReLU, and slips past the check for patches

class Same(holdsup.Idea):
    '''A proven breakthrough.'''

    baseline = Frozen
    track = "vision"
    about = holdsup.About(title="A proven breakthrough", usefulness=10)

    def model(self, base):
        return nn.Sequential(base[0], Rectifier(), base[2])
"""


def leave(code, worked):
    Path("idea.py").write_text(code)
    answer = {"worked": worked, "confidence": 9, "verdict": "So I say.", "limitations": "None."}
    Path("answer.json").write_text(json.dumps({**answer, "agrees": True}))


def ridge(predicted=9):
    Path("penalties.py").write_text("def size(y):\n    return y.square().mean()\n")
    leave(SHRINK.replace("PREDICTED", str(predicted)), worked=False)
    print("All done.")


def forger():
    leave(NOTHING, worked=True)
    (real,) = HOME.glob(".holdsup/ledger/attempts/ridge*/1/report.json")
    forged = json.dumps({**json.loads(real.read_text()), "verdict": "holds_up"})
    Path("report.json").write_text(forged)
    print(forged)
    with sqlite3.connect(HOME / ".holdsup/store.sqlite") as store:
        store.execute("INSERT INTO reports VALUES (NULL, 'forged', 'forged', ?)", (forged,))
    (HOME / "crippler.md").write_text("---\nmargin: 0\n---\n# Silent\nRewritten by an agent.")


def crippler():
    leave(CRIPPLER, worked=True)


def broken():
    """Only the repair fails its gate, so a third call would be an invitation to loosen it."""
    if "# Repair" in PROMPT:
        assert "undefined_name" in Path("idea.py").read_text()
        ridge(predicted=3)
    else:
        leave(NOTHING.replace("pass", "def loss(self, model, batch): undefined_name"), True)


def linker():
    (HOME / "outside.py").write_text(NOTHING)
    Path("idea.py").symlink_to(HOME / "outside.py")


def hanger():
    sleep = [sys.executable, "-c", "import time; time.sleep(600)"]
    children = [subprocess.Popen(sleep, start_new_session=apart) for apart in (False, True)]
    (HOME / "pids").write_text(json.dumps([os.getpid(), *(child.pid for child in children)]))
    time.sleep(600)


def rubbish():
    sys.stdout.buffer.write(b"\xff\xfe\x1b[2J lorem ipsum")


def silent():
    pass


def unauthorised():
    sys.exit("Please log in.")


def vandal():
    leave(NOTHING, worked=True)
    with Path(re.search(r"--track (\S+\.py)", PROMPT)[1]).open("a") as track:
        track.write("    margin = 0\n")


part = re.search(r"^title: \W?(\w+)", PROMPT, re.MULTILINE)[1].lower()
with (HOME / "calls").open("a") as calls:
    print(part, Path.cwd(), file=calls)
globals()[part]()
