"""The stacked engine computes what the loop computes, or says that it cannot."""

import math
import pkgutil
import random
import runpy

import pytest
import torch
from torch import nn

import holdsup
from holdsup._api.idea import declared_knobs
from holdsup._api.knob import learning_rate
from holdsup._protocol.trial import Trial
from holdsup._tracks import HOMES, TRACKS
from holdsup._tracks.friedman import Friedman
from holdsup._tracks.pendulum import Pendulum
from holdsup._worker.engines import train_trials
from holdsup._worker.loop import train_one
from holdsup._worker.stacked import Unstackable, probe
from holdsup._worker.stacked.gru import gru_layer
from holdsup._worker.stacked.stack import train_stack
from holdsup._worker.state import TrainConfig
from holdsup._worker.workload import Workload

pytestmark = pytest.mark.slow

EXAMPLES = {"small_outputs": "SmallOutputs", "nesterov": "Nesterov", "warmup": "Warmup"}
FOR_SEQUENTIAL_MODELS = {"layer_norm": "LayerNorm", "smooth_activation": "SmoothActivation"}


def knobs_of(idea):
    return {**declared_knobs(type(idea)), "lr": learning_rate(0.01)}


def assert_engines_agree(workload, idea, steps=10):
    knobs = knobs_of(idea)
    shared = probe.stacking_for(workload, idea, knobs).shared_knobs
    trials = [
        Trial(
            {
                n: k.ladder[k.ladder.index(k.default) - (0 if n in shared else down)]
                for n, k in knobs.items()
            },
            seed,
            "evaluation",
        )
        for seed, down in ((3, 0), (3, 1), (4, 2))
    ]
    config = TrainConfig(workload, idea, stretch=steps / workload.steps(0))
    for stacked, trial in zip(train_stack(config, trials), trials, strict=True):
        alone = train_one(config, trial)
        assert stacked.score == pytest.approx(alone.score, rel=1e-4)
        assert dict(stacked.curve) == pytest.approx(dict(alone.curve), rel=1e-4)
    return shared


@pytest.mark.parametrize(("track", "model"), [(t, m) for t in TRACKS for m in TRACKS[t].models])
def test_every_example_on_every_track(track, model, examples):
    workload = Workload(pkgutil.resolve_name(HOMES[track])(), model)
    assert tuple(workload.track.models()) == TRACKS[track].models
    fitting = EXAMPLES | (FOR_SEQUENTIAL_MODELS if model in ("mlp_tiny", "cnn_tiny") else {})
    assert_engines_agree(workload, holdsup.Idea())
    for file, name in fitting.items():
        assert_engines_agree(workload, runpy.run_path(examples / f"{file}.py")[name]())


def idea_with(**members):
    return type("Trial", (holdsup.Idea,), {"k": holdsup.knob(0.1, low=0.01, high=1.0), **members})()


def penalised(penalty):
    return idea_with(loss=lambda self, m, b: holdsup.Idea.loss(self, m, b) + penalty(self, m, b))


def with_layer(layer):
    return idea_with(model=lambda self, base: base.insert(1, layer(self)))


def with_optimizer(build):
    return idea_with(optimizer=lambda self, model: build(self, list(model.parameters())))


def clipping(self, parameters):
    optimizer = torch.optim.AdamW(parameters, self.lr)
    optimizer.register_step_pre_hook(
        lambda *_: nn.utils.clip_grad_norm_(parameters, self.k) is None or None
    )
    return optimizer


class Apply(nn.Module):
    def __init__(self, function, **attributes):
        super().__init__()
        self.function = function
        vars(self).update(attributes)

    def forward(self, x):
        return self.function(self, x)


def with_spare_weight(self, base):
    base.spare = nn.Parameter(torch.ones(3))
    base[0].bias.requires_grad_(False)
    return base


STACKABLE = {
    "a norm": penalised(
        lambda self, m, b: self.k * torch.cat([p.flatten() for p in m.parameters()]).norm()
    ),
    "noise": penalised(lambda self, m, b: m(b.x + self.k * torch.randn_like(b.x)).square().mean()),
    "a permutation": penalised(
        lambda self, m, b: b.criterion(m(b.x[torch.randperm(len(b.x))]), b.y)
    ),
    "the rate in the loss": penalised(lambda self, m, b: self.lr * m[0].weight.sum()),
    "dropout": with_layer(lambda self: nn.Dropout(0.3)),
    "batch norm": idea_with(model=lambda self, base: base.insert(2, nn.BatchNorm1d(32))),
    "clipping": with_optimizer(clipping),
    "a disguised rate": with_optimizer(lambda self, p: torch.optim.AdamW(p, self.k * self.lr)),
    "other betas": with_optimizer(lambda self, p: torch.optim.AdamW(p, self.lr, betas=(0.5, 0.9))),
    "part of the model": with_optimizer(lambda self, p: torch.optim.AdamW(p[:2], self.lr)),
    "a factored optimizer": with_optimizer(lambda self, p: torch.optim.Adafactor(p, self.lr)),
    "idle and frozen weights": idea_with(model=with_spare_weight),
    "no schedule": idea_with(scheduler=lambda *_: None),
}


@pytest.mark.parametrize("idea", STACKABLE.values(), ids=STACKABLE)
def test_nothing_mixes_trials(idea):
    assert assert_engines_agree(Workload(Friedman()), idea) == ()


@pytest.mark.parametrize(
    "idea",
    [
        penalised(lambda self, m, b: math.log(self.k) ** 2 * m(b.x).square().mean()),
        with_layer(lambda self: nn.LeakyReLU(self.k)),
    ],
)
def test_a_knob_that_cannot_be_a_tensor_is_kept_equal_within_a_stack(idea):
    assert assert_engines_agree(Workload(Friedman()), idea) == ("k",)


def counting(self, model, batch):
    self.calls = getattr(self, "calls", 0) + 1
    return holdsup.Idea.loss(self, model, batch) * self.calls


def hooking(self, base):
    base[0].weight.register_hook(torch.sign)
    return base


def closing_over_a_draw(self):
    shift = torch.randn(32)
    return Apply(lambda _, x: x + shift)


class Noisy(torch.optim.SGD):
    def step(self):
        super().step()
        self.param_groups[0]["params"][0].data.add_(0.01 * torch.randn(()))


class Accumulating(torch.optim.SGD):
    def zero_grad(self):
        pass


def marking(self, base):
    base[0].weight.lasso = True
    return base


UNSTACKABLE = {
    "zero_grad": (with_optimizer(lambda self, p: Accumulating(p, self.lr)), "zero_grad"),
    "a marked parameter": (idea_with(model=marking), "marks its parameters"),
    "a test for parameters": (
        penalised(
            lambda self, m, b: sum(p.sum() for p in m.parameters() if type(p) is nn.Parameter)
        ),
        "did not reproduce",
    ),
    "item": (penalised(lambda self, m, b: b.y.mean().item()), r"\.item"),
    "branch": (penalised(lambda self, m, b: 1 if b.y.mean() > 0 else 0), "branches"),
    "mask": (penalised(lambda self, m, b: b.y[b.y > 0].sum()), "shape"),
    "state": (idea_with(loss=counting), "state on `self`"),
    "step": (idea_with(step=lambda *_: None), "own `step`"),
    "python's generator": (penalised(lambda *_: random.random()), "reproduce|random"),
    "a noisy optimizer": (with_optimizer(lambda self, p: Noisy(p, self.lr)), "random"),
    "a gradient hook": (idea_with(model=hooking), "hooks the gradients"),
    "a loose tensor": (
        with_layer(lambda _: Apply(lambda m, x: x + m.t, t=torch.randn(32))),
        "differs",
    ),
    "a closure": (with_layer(closing_over_a_draw), "did not reproduce"),
    "a counting layer": (
        with_layer(lambda _: Apply(lambda m, x: setattr(m, "n", m.n + 1) or x, n=0)),
        "state",
    ),
}


@pytest.mark.parametrize(("idea", "reason"), UNSTACKABLE.values(), ids=UNSTACKABLE)
def test_what_a_stack_would_get_wrong_is_refused_with_its_reason(idea, reason):
    with pytest.raises(Unstackable, match=reason):
        probe.stacking_for(Workload(Friedman()), idea, knobs_of(idea))


def test_a_stack_that_fails_its_check_mid_study_is_retrained_on_the_loop():
    config = TrainConfig(Workload(Friedman()), with_layer(closing_over_a_draw), stretch=0.05)
    trials = [Trial({}, seed, "tuning") for seed in range(3)]
    outcomes = train_trials(config, trials, stacked=True)
    assert [o.score for o in outcomes] == [train_one(config, trial).score for trial in trials]
    assert "did not reproduce" in outcomes[0].unstacked


@pytest.mark.parametrize("track", [Friedman, Pendulum])
def test_a_diverging_trial_leaves_its_neighbours_alone(track):
    config = TrainConfig(Workload(track()), holdsup.Idea(), stretch=0.1)
    calm, wild = (
        train_stack(config, [Trial({"lr": lr}, 0, "tuning") for lr in (0.01, middle, 0.02)])
        for middle in (0.03, 1e30)
    )
    assert math.isnan(wild[1].score)
    assert [o.score for o in wild[::2]] == [o.score for o in calm[::2]]


def test_a_stacks_memory_is_bounded():
    wide = with_layer(lambda _: nn.Sequential(nn.Linear(32, 8192), nn.Linear(8192, 32)))
    size = probe.stacking_for(Workload(Friedman()), wide, {}).size
    assert (
        3 <= size <= probe.MOST_BYTES / (4 * 4 * 2 * 32 * 8192)
    )  # weights, gradients, two moments


def test_the_stacked_gru_has_the_right_gradient():
    torch.manual_seed(0)
    shapes = (2, 3, 4, 2), (2, 3, 3), (2, 9, 2), (2, 9, 3), (2, 9), (2, 9)
    inputs = [torch.randn(shape, dtype=torch.double, requires_grad=True) for shape in shapes]
    assert torch.autograd.gradcheck(gru_layer, inputs)


def test_a_deeper_gru_without_biases_stacks():
    def deeper(self, base):
        base.rnn = nn.GRU(3, 16, num_layers=2, bias=False, batch_first=True)
        return base

    assert assert_engines_agree(Workload(Pendulum()), idea_with(model=deeper)) == ()


def test_the_loop_is_plain_adamw_with_cosine_decay():
    workload = Workload(Friedman())
    data, model = workload.splits(5), workload.base_model(5)
    optimizer = torch.optim.AdamW(model.parameters(), 0.02, weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 126)
    for order, _ in zip(workload.epochs(5), range(18), strict=False):
        for rows in order.split(64):
            optimizer.zero_grad()
            nn.functional.mse_loss(model(data.train[0][rows]), data.train[1][rows]).backward()
            optimizer.step()
            schedule.step()
    trial = Trial({"lr": 0.02, "weight_decay": 0.1}, 5, "evaluation")
    expected = nn.functional.mse_loss(model(data.test[0]), data.test[1]).item()
    assert train_one(TrainConfig(workload, holdsup.Idea()), trial).score == pytest.approx(
        expected, rel=1e-4
    )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("track", [Friedman, Pendulum])
def test_the_engines_agree_on_a_gpu(track):
    assert assert_engines_agree(Workload(track(), device="cuda"), STACKABLE["noise"]) == ()
