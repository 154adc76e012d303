"""Reports for the cards to draw. The scores are made up; their verdicts are computed."""

import math
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest

from holdsup._api.about import About
from holdsup._protocol.judge import Question, judge
from holdsup._protocol.margin import Margin
from holdsup._protocol.rules import PROTOCOLS
from holdsup._protocol.verdict import gate_of, mechanism_of, verdict_of
from holdsup._render.report import Report
from holdsup._report import (
    Arm,
    CheckResult,
    Claim,
    Cost,
    Curve,
    Design,
    JudgedIdea,
    Overall,
    ReportWarning,
    Reproduction,
    Setting,
)
from holdsup._store import Store
from holdsup._view.comparison import (
    ComparisonView,
)
from holdsup._view.warnings import comparison_warnings

# For each verdict: the idea's gain as a share of the baseline's score, its noise, and the pairs.
RECIPES = {
    "holds_up": (0.12, 0.03, 8),
    "helps": (0.12, 0.03, 8),
    "helps_at_a_cost": (0.12, 0.03, 8),
    "no_worse": (0.03, 0.04, 16),
    "no_gain": (0.0, 0.02, 16),
    "hurts": (-0.2, 0.04, 8),
    "inconclusive": (0.02, 0.12, 64),
    "gate_failed": (0, 0, 0),
}
ABOUT = About(
    description="Adds $\\lambda \\|f(x)\\|^2$ to the loss, so that outputs stay **small**.",
    source="A note on output penalties",
    source_url="https://example.org/note",
    tags=["regularisation", "loss"],
    usefulness=6,
    difficulty=2,
    novelty=3.5,
    formulas=[r"L(\theta) = \frac{1}{n}\sum_{i=1}^n \ell(f(x_i), y_i) + \lambda f(x_i)^2"],
    statement="The minimiser shrinks by $1/(1+\\lambda)$.",
    prediction="Outputs shrink by that factor.",
    notes="- One line in `loss`.\n- No new parameters.",
    limitations=["Targets must be centred."],
)
CODE = 'class SmallOutputs(holdsup.Idea):\n    """Penalise large outputs."""\n'


def arm(name, role, score, flops=2e7):
    def setting(lr, decay):
        mean = score * (1 + 0.1 * math.log(lr / 0.02) ** 2 + 0.01 * math.log(decay / 0.16) ** 2)
        return Setting(knobs={"lr": lr, "weight_decay": decay}, scores=[mean] * 4, mean=mean)

    sweep = [setting(0.0025 * 2**k, 0.01) for k in range(6)]
    sweep += [setting(0.02, decay) for decay in (0.04, 0.16, 0.64)]
    steps = list(range(7, 127, 7))
    median = [score * (1 + 9 * math.exp(-step / 16)) for step in steps]
    low, high = ([factor * m for m in median] for factor in (0.9, 1.1))
    return Arm(
        name=name,
        role=role,
        knobs={"lr": 0.02, "weight_decay": 0.16},
        sweep=sweep,
        cost=Cost(seconds=0.11, flops=flops, steps=126, parameters=1441),
        curve=Curve(steps=steps, median=median, low=low, high=high),
    )


def make_study(
    verdict="holds_up",
    *,
    name="small-outputs",
    title="Penalise large outputs",
    track="tabular",
    protocol="fair",
    seed=0,
    scale=0.1,
    about=ABOUT,
    gains=None,
    version=0,
    baseline_name="baseline",
    **fields,
):
    """A study with this verdict. `gains` sets each pair's gain, as a share of the baseline."""
    gain, noise, pairs = RECIPES[verdict]
    random = np.random.default_rng(seed)
    if gains is None:
        gains = gain + noise * random.permutation(np.linspace(-1.5, 1.5, pairs))
    baseline = scale * random.uniform(0.9, 1.1, len(gains))
    idea = baseline * (1 - np.asarray(gains))

    def against(rival, role, scores, margin="2%"):
        question = Question(
            "mse", False, rival, "idea", Margin.parse(margin), level=0.0125, looks=4, role=role
        )
        question = replace(question, asks_no_worse=verdict == "no_worse")
        return judge(question, scores, idea, seeds=range(len(idea)))

    shrink = 0.9 if verdict == "gate_failed" else 0.5
    checks = [
        CheckResult(
            name="shrinkage",
            observed=shrink,
            predicted=0.5,
            low=0.49,
            high=0.51,
            passed=shrink < 0.6,
        ),
        CheckResult(name="gradient error", observed=3e-9, high=1e-6, passed=True),
    ]
    comparisons, arms, signature = [], [], []
    if pairs:
        comparisons = [against(baseline_name, "main", baseline)]
        flops = 4e7 if verdict == "helps_at_a_cost" else 2e7
        arms = [arm(baseline_name, "baseline", scale), arm("idea", "idea", idea.mean(), flops)]
    if verdict == "helps_at_a_cost":
        comparisons.append(against("baseline at equal cost", "equal_cost", idea * 0.99))
    if verdict == "holds_up":
        comparisons.append(against("fixed noise", "control", baseline * 0.98, "0"))
    if verdict in ("holds_up", "no_gain"):
        ratios = random.normal(0.8, 0.01 if verdict == "holds_up" else 0.2, len(idea)).tolist()
        band = {"name": "output ratio", "predicted": 0.8, "low": 0.75, "high": 0.85}
        signature = [
            CheckResult(**band, observed=r, passed=0.75 <= r <= 0.85, seed=k)
            for k, r in enumerate(ratios)
        ]
    gate, mechanism = gate_of(checks), mechanism_of(signature)
    assert verdict_of(PROTOCOLS[protocol], gate, mechanism, comparisons, arms) == verdict
    summary = "A toy check failed"
    if comparisons:
        summary = ComparisonView(comparisons[0]).finding("The idea", "the tuned baseline")
    design = Design(
        track=track,
        model="mlp_tiny",
        protocol=protocol,
        revision=3,
        recipe="standard",
        seed=seed,
        margin="2%",
        looks=[8, 16, 32, 64],
        tuning_seeds=list(range(100, 116)),
        tuned_on="validation mse",
    )
    return Report(
        kind="run",
        title=title,
        summary=f"{summary}.",
        verdict=verdict,
        gate=gate,
        mechanism=mechanism,
        comparisons=comparisons,
        idea=JudgedIdea(name=name, fingerprint=f"{version:08x}" * 2, code=CODE, about=about),
        design=design,
        arms=arms,
        checks=checks,
        signature=signature,
        command=f"holdsup run small_outputs.py --track {track} --seed {seed}",
        created=datetime(2026, 1, 2, tzinfo=UTC),
    ).model_copy(update=fields)


def make_comparison(*score_pairs, paired=True, tasks=False):
    """What `compare` reports on each (baseline, idea) pair of score lists."""
    comparisons = []
    for k, scores in enumerate(score_pairs):
        idea, task = ("muon", f"task {k}") if tasks else (f"arm {k}", None)
        question = Question("loss", False, "adamw", idea, paired=paired, task=task)
        comparisons.append(judge(question, *scores))
    return Report(
        kind="compare",
        title="results.csv",
        summary=ComparisonView(comparisons[0]).finding(comparisons[0].idea, "adamw") + ".",
        comparisons=comparisons,
        warnings=[warning for c in comparisons for warning in comparison_warnings(c)],
    )


def make_marked_up(text):
    """A study with `text` in every field that a user, a paper or an agent can fill."""
    texts = ("title", "description", "source", "source_url", "statement", "notes", "prediction")
    texts += ("paper",)
    about = About(
        **dict.fromkeys(texts, text),
        tags=[text],
        formulas=[text, rf"\text{{{text}}}", rf"\href{{{text}}}{{x}}", rf"\style{{{text}}}{{x}}"],
        limitations=[text, f"${text}$"],
        proposed_by_model=True,
    )
    report = make_study(name=text, title=text, track=text, about=about, kind="implement")
    report.summary = report.next_step = report.command = text
    report.reproduction = Reproduction(command=text, files={text: text}, needs=[text])
    report.idea.code = report.idea.fingerprint = text
    report.design.model = report.design.tuned_on = report.design.device = text
    report.versions = {text: text}
    report.warnings = [ReportWarning(code=text, message=text)]
    report.claim = Claim(worked=True, verdict=text, limitations=text, agrees=True)
    report.overall = [
        Overall(baseline=text, idea=text, tasks=2, probability=0.6, interval=(0, 1), level=0.05)
    ]
    for c in report.comparisons:
        c.metric = c.baseline = c.idea = c.task = text
        c.seeds = [text] * c.n_idea
    for one in report.arms:
        one.name, one.knobs[text], one.cost.uncounted = text, text, [text + one.role]
        for k, setting in enumerate(one.sweep):
            setting.knobs[text] = text + "!" * (k % 2)
    for check in (*report.checks, *report.signature):
        check.name = text
    return report


@pytest.fixture(scope="session")
def study():
    return make_study


@pytest.fixture(scope="session")
def comparison():
    return make_comparison


@pytest.fixture(scope="session")
def marked_up():
    return make_marked_up


@pytest.fixture
def keep(tmp_path):
    """Keeps reports in a fresh store, and returns its folder."""

    def keep(*reports):
        with Store(tmp_path / "store") as store:
            for report in reports:
                store.keep_report(report)
        return store.folder

    return keep
