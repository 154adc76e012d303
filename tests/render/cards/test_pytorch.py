"""A card's PyTorch is run, and must train the very weights that the bench does."""

import copy
import re
from html import unescape
from pathlib import Path

import pytest
import torch

import holdsup
from holdsup._protocol.arm import with_count
from holdsup._protocol.trial import Trial
from holdsup._render.cards.drawing import card
from holdsup._report import Tuning
from holdsup._worker.cost import cost_of
from holdsup._worker.loop import batches
from holdsup._worker.state import TrainConfig, TrainState
from holdsup._worker.workload import Workload
from holdsup.atlas.radam import RAdam

PLAIN = {"lr": 0.05, "weight_decay": 0.3}
SETTING = PLAIN | {"warmup": 0.23, "beta1": 0.8, "beta2": 0.95, "clip": 0.4}


class Line(holdsup.Track):
    run_steps, batch_size = 10, 8

    def data(self, seed):
        return [(x, x.sum(1, keepdim=True)) for x in torch.randn(3, 32, 3)]

    def model(self):
        return torch.nn.Linear(3, 1)


class Disguised(holdsup.Idea):
    weight_decay = 0.0

    def __init__(self):
        self.lr *= 3


class Late(holdsup.Idea):
    steps: int = holdsup.knob(2, low=1, high=4)
    unused: float = holdsup.knob(0.5, low=0.1, high=1.0)

    def step(self, run, batch):
        for _ in range(self.steps if run.step == run.steps - 1 else 1):
            super().step(run, batch)


def code_on(page):
    return unescape(re.search(r"The idea</summary><pre><code>(.*?)</code>", page, re.DOTALL)[1])


@pytest.fixture
def shown(study):
    """The card of an idea at a setting, and a run of it on the bench that has not begun."""

    def shown(idea, knobs, constant_rate=False, **fields):
        config, trial = (
            TrainConfig(Workload(Line(), constant_rate=constant_rate), idea),
            Trial(knobs, 0, "tuning"),
        )
        report = study("helps")
        arm = report.arms[1].model_copy(update={"knobs": knobs, **fields})
        report.arms[1] = with_count(arm, cost_of(config, trial))
        return card(report), TrainState(config, trial)

    return shown


@pytest.mark.parametrize(
    ("idea", "knobs", "constant_rate"),
    [
        (holdsup.Idea(), SETTING, False),
        (holdsup.Idea(), SETTING | {"warmup": 0.0}, False),
        (holdsup.Idea(), PLAIN, False),
        (holdsup.Idea(), {"lr": 0.05}, True),
        (holdsup.Idea(lr=0.02), {"weight_decay": 0.1}, False),
        (Disguised(), {"lr": 0.01, "warmup": 0.5}, False),
    ],
    ids=["standard", "no warm-up", "plain", "classic", "fixed rate", "changed in __init__"],
)
def test_the_code_trains_what_the_bench_trains(shown, idea, knobs, constant_rate):
    page, bench = shown(idea, knobs, constant_rate)
    model, rates = copy.deepcopy(bench.model), []
    names = {"model": model, "criterion": torch.nn.functional.mse_loss}

    def noting_rates():
        for batch in batches(bench):
            assert len(batch.x) == names["batch_size"]
            rates.append(names["optimizer"].param_groups[0]["lr"])
            yield batch.x, batch.y

    exec(code_on(page), names := names | {"batches": noting_rates()})
    bench.start(bench.batch(bench.data.train))
    (group,), (own,) = bench.run.optimizer.param_groups, names["optimizer"].param_groups
    for step, (rate, batch) in enumerate(zip(rates, batches(bench), strict=True)):
        assert rate == pytest.approx(group["lr"], rel=1e-12)
        bench.take_step(step, batch)
    assert (own["betas"], own["weight_decay"]) == (group["betas"], group["weight_decay"])
    assert names.get("clip") == bench.idea.recipe.clip
    torch.testing.assert_close(model.state_dict(), bench.model.state_dict())


def test_the_warm_up_is_also_given_in_steps(shown):
    code = code_on(shown(holdsup.Idea(), SETTING)[0])
    assert "warmup = 0.23  # as a fraction of the steps" in code and "# 2.3 steps" in code


def test_radam_is_shown_with_neither_a_warm_up_nor_adamw(shown):
    page, _ = shown(RAdam(), SETTING)
    code = code_on(page)
    assert "lr = 0.05" in code and "beta2 = 0.95" in code and "clip = 0.4" in code
    assert "optimizer = ...  # its own `optimizer` method" in code
    assert not re.search("warmup|AdamW|LambdaLR", code)
    assert "ignores warmup" in page and "warmup\N{NO-BREAK SPACE}0.23" not in page


def test_an_own_step_is_not_shown_as_the_standard_one(shown):
    idle = Tuning(trials=9, seeds=1, unread=["clip"])
    code = code_on(shown(Late(), SETTING | {"steps": 3, "unused": 0.2}, tuning=idle)[0])
    assert "steps = 10 " in code and "knobs = {'steps': 3}" in code
    assert not re.search("backward|clip", code)
    compile(code, "card", "exec")


def test_a_report_that_lacks_the_facts_shows_no_code(study):
    assert "PyTorch" not in card(study())


@pytest.mark.slow
def test_a_study_gives_both_arms_code_and_the_call_that_trains_the_idea(write_idea):
    idea = write_idea("def scheduler(self, optimizer, steps): return None", "ideas/flat.py")
    report = holdsup.run(Path(idea).absolute(), track="tiny.py", budget=30, workers=0)
    page = Path(report.card).read_text(encoding="utf-8")
    assert "batch_size = 16" in code_on(page) and "warmup" not in code_on(page)
    assert page.count("warmup_steps = ") == 1
    (file,) = re.findall(r'download="([^"]+json)"', page)
    assert f"holdsup.train('flat.py', track='tiny.py', setting='{file}')" in unescape(page)
