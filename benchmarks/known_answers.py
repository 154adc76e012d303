"""Does `text` agree with the literature? Each idea meets the same baseline, at the default budget.

    python benchmarks/known_answers.py [--scale] [--store DIR] [--workers N] [NAME ...]

Trials are kept in the store, so a second run resumes.
"""

import argparse
from pathlib import Path

import torch
from common import print_table

import holdsup
from holdsup._render.series import study_rows

HERE = Path(__file__).absolute()
EXAMPLES = HERE.parent.parent / "examples"
IDEAS = {
    "muon": EXAMPLES / "muon.py",
    "swiglu": EXAMPLES / "swiglu.py",
    "shared": f"{HERE}:SharedLayers",
    "radam": EXAMPLES / "radam.py",
    "sgd": f"{HERE}:PlainSGD",
    "rate": f"{HERE.with_name('decoy_ideas.py')}:Rate168",
}


class SharedLayers(holdsup.Idea):
    def model(self, base):
        base.blocks = torch.nn.ModuleList([base.blocks[0]] * len(base.blocks))
        return base


class PlainSGD(holdsup.Idea):
    """With neither momentum nor a rate for each weight. It keeps the schedule and the clipping."""

    def optimizer(self, model):
        return torch.optim.SGD(model.parameters(), self.lr, weight_decay=self.weight_decay)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(IDEAS), metavar="NAME")
    parser.add_argument("--scale", action="store_true")
    parser.add_argument("--store", default=".holdsup/known-answers")
    parser.add_argument("--workers", type=int)
    options = vars(parser.parse_args())
    for name in options.pop("names"):
        report = holdsup.run(IDEAS[name], track="text", progress=False, **options)
        rows = list(study_rows(report.model_copy(update={"studies": report.studies or [report]})))
        print(report.summary, *(warning.message for warning in report.warnings), "", sep="\n")
        print_table(list(rows[0]), [["" if x is None else x for x in r.values()] for r in rows])
