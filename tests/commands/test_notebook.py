"""In a real Jupyter kernel."""

import pytest
from jupyter_client.manager import run_kernel

CELL = """
import holdsup, torch

def penalty(model):
    return sum(weight.square().sum() for weight in model.parameters())

class Ridge(holdsup.Idea):
    def loss(self, model, batch):
        return super().loss(model, batch) + 0.001 * penalty(model)

report = holdsup.run(Ridge, track="tiny.py", budget=34, workers=0)
print("attempt", report.attempt, len(holdsup.list().studies))
report
"""


def outputs(*cells):
    messages = []
    with run_kernel(kernel_name="python3") as kernel:
        for cell in cells:
            kernel.execute_interactive(cell, output_hook=messages.append, timeout=120)
    return str([message["content"] for message in messages if "code" not in message["content"]])


@pytest.mark.slow
@pytest.mark.long
def test_a_restart_is_no_edit_and_progress_needs_no_widgets(write):
    first, second = outputs(CELL), outputs("import os", CELL)
    assert "attempt 1 1" in first and "attempt 1 1" in second
    assert "(not a verdict)" in first and "holdsup card" in first
    assert "ipywidgets" not in first


FUNCTIONS = """
import functools, holdsup

@functools.cache
def gain():
    return 0.2

def train(seed, better=False):
    return 1 + seed**2 / 1000 - better * gain()

report = holdsup.script(baseline=train, idea=functools.partial(train, better=True), metric="loss")
print(report.verdict, round(report.comparisons[0].delta, 2), "attempt", report.attempt)
"""


@pytest.mark.slow
@pytest.mark.long
def test_a_function_of_a_cell_runs_on_workers_and_an_edit_counts(write):
    assert "helps -0.2 attempt 1" in outputs(FUNCTIONS)
    again = outputs("import os", FUNCTIONS, FUNCTIONS.replace("0.2", "0.3"))
    assert "helps -0.2 attempt 1" in again and "came from the store" in again
    assert "helps -0.3 attempt 2" in again
