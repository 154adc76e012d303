"""Every public class and function has an example, and it runs."""

import doctest
import inspect
from pathlib import Path

import pytest
import torch

import holdsup
import holdsup.methods

TRAINING = "Run", "Track", "Trained", "check", "research", "run", "site", "train"
MARKS = {name: [pytest.mark.slow] for name in TRAINING}
MARKS["implement"] = [pytest.mark.slow, pytest.mark.long]
PUBLIC = [
    pytest.param(getattr(module, name), id=name, marks=MARKS.get(name, []))
    for module, names in ((holdsup, dir(holdsup)), (holdsup.methods, holdsup.methods.__all__))
    for name in names
    if name != "__version__"
]


@pytest.mark.parametrize("thing", PUBLIC)
def test_the_example_runs(thing, write, seeded, proposal):
    write("paper.txt", "Shrinkage trades variance for bias.")
    write("answer.txt", proposal)
    names = {"holdsup": holdsup, "torch": torch, "nn": torch.nn, "Path": Path}
    names[thing.__name__] = thing
    if thing.__module__.startswith("holdsup.methods"):
        names |= vars(holdsup.methods)
    test = doctest.DocTestParser().get_doctest(
        inspect.getdoc(thing), names, thing.__name__, None, 0
    )
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test)
    assert (failed, attempted > 0) == (0, True)
