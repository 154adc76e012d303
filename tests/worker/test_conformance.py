"""The stacked engine computes what the loop computes, or says that it cannot."""

import copy
import math
import pkgutil
import random
import runpy
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.optim import lr_scheduler, swa_utils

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

EXAMPLES = {
    "small_outputs": "SmallOutputs",
    "nesterov": "Nesterov",
    "warmup": "Warmup",
    "sam": "Sam",
}
FOR_SEQUENTIAL_MODELS = {"layer_norm": "LayerNorm", "smooth_activation": "SmoothActivation"}


def knobs_of(idea):
    return {**declared_knobs(type(idea)), "lr": learning_rate(0.01)}


def assert_engines_agree(workload, idea, steps=9, rel=1e-4):
    knobs, workload.track.run_steps = knobs_of(idea), steps
    shared = probe.stacking_for(workload, idea, knobs).shared_knobs
    trials = [
        Trial(
            {
                n: k.at(k.place(k.default) - down) if down and n not in shared else k.default
                for n, k in knobs.items()
            },
            seed,
            "evaluation",
        )
        for seed, down in ((3, 0), (3, 1), (4, 2))
    ]
    config = TrainConfig(workload, idea)
    for stacked, trial in zip(train_stack(config, trials), trials, strict=True):
        alone = train_one(config, trial)
        assert stacked.score == pytest.approx(alone.score, rel=rel)
        assert dict(stacked.curve) == pytest.approx(dict(alone.curve), rel=rel)
    return shared


@pytest.mark.parametrize(
    ("track", "model"),
    [
        pytest.param(track, model, marks=[pytest.mark.long] * (track in ("smnist", "sequence")))
        for track in TRACKS
        for model in TRACKS[track].models
        if track != "text"
    ],
)
@pytest.mark.long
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


def with_step(step):
    return idea_with(step=step)


def with_schedule(build):
    return idea_with(scheduler=build)


def usual_step(self, run, batch):
    holdsup.Idea.step(self, run, batch)


def counting(self, model, batch):
    self.calls = getattr(self, "calls", 0) + 1
    return holdsup.Idea.loss(self, model, batch) * self.calls


def closing_over_a_draw(self):
    shift = torch.randn(32)
    return Apply(lambda _, x: x + shift)


def remembering_in_a_closure(self):
    """What it sees in training, it uses in eval mode."""
    seen = {}

    def centre(module, x):
        if module.training:
            seen["mean"] = x.detach().mean(0)
        return x - seen["mean"]

    return Apply(centre)


def of_a_local_class(idea):
    scale = 1 + idea.k * torch.rand(32)

    class Scaled(nn.Identity):
        def forward(self, x):
            return super().forward(x) * scale + idea.k

    return Scaled()


def lookahead(self, run, batch):
    if run.step == 0:
        self.slow = [p.detach().clone() for p in run.model.parameters()]
    usual_step(self, run, batch)
    if run.step % 3 == 2:
        for slow, p in zip(self.slow, run.model.parameters(), strict=True):
            p.data.copy_(slow.lerp_(p.data, self.k))


def averaging(average):
    def step(self, run, batch):
        if run.step == 0:
            self.average = swa_utils.AveragedModel(run.model, multi_avg_fn=average)
        usual_step(self, run, batch)
        self.average.update_parameters(run.model)
        if run.step == run.steps - 1:
            run.model = self.average.module

    return with_step(step)


def distilling(self, run, batch):
    """A copy of the model that is trained too, by an optimizer made on the way."""
    if run.step == 0:
        self.teacher = copy.deepcopy(run.model)
        self.descent = torch.optim.SGD(self.teacher.parameters(), self.k)
    self.descent.zero_grad()
    batch.criterion(self.teacher(batch.x), batch.y).backward()
    self.descent.step()
    usual_step(self, run, holdsup.Batch(batch.x, self.teacher(batch.x).detach(), batch.criterion))


def summing_into_zeros(self, run, batch):
    if run.step == 0:
        self.total, self.history = torch.zeros(10), torch.zeros(run.steps)
    self.total += batch.x.mean(0)
    self.history[run.step] = batch.y.mean()
    x = batch.x - self.total / (run.step + 1) + self.history.mean()
    usual_step(self, run, holdsup.Batch(x, batch.y, batch.criterion))


def swapping_data(self, run, batch):
    saved = [p.data.clone() for p in run.model.parameters()]
    for p in run.model.parameters():
        p.data = p.data + self.k * torch.randn(p.shape, generator=run.generator)
    run.optimizer.zero_grad(set_to_none=False)
    self.loss(run.model, run.sample(8)).backward()
    for p, original in zip(run.model.parameters(), saved, strict=True):
        p.data, p.grad = original, p.grad.sign()
    run.optimizer.step()


def gradient_penalty(self, model, batch):
    x = batch.x.clone().requires_grad_()
    (slope,) = torch.autograd.grad(y := model(x), x, torch.ones_like(y), create_graph=True)
    return self.k * slope.square().mean()


def adversarial(self, model, batch):
    delta = torch.zeros(batch.x.shape, requires_grad=True)
    (slope,) = torch.autograd.grad(batch.criterion(model(batch.x + delta), batch.y), delta)
    return batch.criterion(model(batch.x + self.k * slope.sign()), batch.y)


def setting_the_rate(self, run, batch):
    for group in run.optimizer.param_groups:
        group["lr"] = self.lr / (1 + self.loss(run.model, batch).item())
    usual_step(self, run, batch)


def marking(self, base):
    base[0].weight.lasso = True
    return base


class Noisy(torch.optim.SGD):
    def step(self):
        super().step()
        self.param_groups[0]["params"][0].data.add_(0.01 * torch.randn(()))


class Accumulating(torch.optim.SGD):
    def zero_grad(self):
        pass


class Cautious(torch.optim.AdamW):
    """It collects its tensors as torch's own `step` does."""

    @torch.no_grad()
    def step(self):
        (group,), lists = self.param_groups, [[] for _ in range(6)]
        self._init_group(group, *lists)
        for weight, gradient, mean in zip(*lists[:3], strict=True):
            weight -= group["lr"] * mean.lerp_(gradient, 0.1) * (mean * gradient > 0)


def sharing_a_set(self, weights):
    optimizer = torch.optim.AdamW(weights, self.lr)
    self.frozen = frozen = set()

    def freeze(*_):
        for k in frozen:
            weights[k].grad = None

    optimizer.register_step_pre_hook(freeze)
    return optimizer


def freezing(self, run, batch):
    self.frozen.update({0, 2} if run.step == 3 else ())
    usual_step(self, run, batch)


def counting_in_numpy(self, model, batch):
    self.calls = vars(self).get("calls", np.zeros(1))
    self.calls += 1
    return holdsup.Idea.loss(self, model, batch) * float(self.calls[0])


def embedding(self):
    table = nn.Embedding(3, 32, padding_idx=1)
    layer = Apply(lambda m, x: x + m.table((x[:, 0] > 0).long()))
    layer.table = table
    return layer


class Recipe(holdsup.Idea):
    """Warm-up, clipping and both betas, as knobs."""

    my_beta1: float = holdsup.knob(0.9, low=0.5, high=0.99)
    my_beta2: float = holdsup.knob(0.99, low=0.9, high=0.999)
    my_warmup: float = holdsup.knob(0.3, low=0.0, high=0.6)
    my_clip: float = holdsup.knob(0.3, low=0.01, high=10.0)

    def optimizer(self, model):
        weights, betas = list(model.parameters()), (self.my_beta1, self.my_beta2)
        optimizer = torch.optim.AdamW(weights, self.lr, betas, weight_decay=self.weight_decay)
        optimizer.register_step_pre_hook(
            lambda *_: nn.utils.clip_grad_norm_(weights, self.my_clip) is None or None
        )
        return optimizer

    def scheduler(self, optimizer, steps):
        warm = int(self.my_warmup * steps)

        def share(k):
            if k < warm:
                return (k + 1) / warm
            return (1 + math.cos(math.pi * (k - warm) / (steps - warm))) / 2

        return lr_scheduler.LambdaLR(optimizer, share)


STACKABLE = {
    "the standard recipe": Recipe(),
    "state on self": idea_with(loss=counting),
    "a closure": with_layer(closing_over_a_draw),
    "a closure read in eval mode": with_layer(remembering_in_a_closure),
    "a local class": with_layer(of_a_local_class),
    "a loose tensor": with_layer(lambda _: Apply(lambda m, x: x + m.t, t=torch.randn(32))),
    "a knob in a layer": with_layer(lambda self: nn.LeakyReLU(self.k)),
    "a knob in dropout": with_layer(lambda self: nn.Dropout(self.k)),
    "a parametrisation": with_layer(
        lambda _: nn.utils.parametrizations.weight_norm(nn.Linear(32, 32))
    ),
    "a marked parameter": idea_with(
        model=marking,
        loss=penalised(
            lambda self, m, b: sum(
                p.abs().sum() for p in m.parameters() if hasattr(p, "lasso") and p.requires_grad
            )
        ).__class__.loss,
    ),
    "a test for parameters": penalised(
        lambda self, m, b: sum(p.sum() for p in m.parameters() if type(p) is nn.Parameter)
    ),
    "a gradient penalty": penalised(gradient_penalty),
    "an adversary": penalised(adversarial),
    "lookahead": with_step(lookahead),
    "an exponential average": averaging(swa_utils.get_ema_multi_avg_fn(0.8)),
    "a plain average": averaging(None),
    "a trained copy": with_step(distilling),
    "sums into zeros": with_step(summing_into_zeros),
    "swapped data and gradients": with_step(swapping_data),
    "a rate from the loss": with_step(setting_the_rate),
    "a noisy optimizer": with_optimizer(lambda self, p: Noisy(p, self.lr)),
    "a subclass of AdamW": with_optimizer(lambda self, p: Cautious(p, self.lr)),
    "a shared empty set": idea_with(
        optimizer=lambda self, model: sharing_a_set(self, [*model.parameters()]), step=freezing
    ),
    "a count in NumPy": idea_with(loss=counting_in_numpy),
    "a padded embedding": with_layer(embedding),
    "a rate from NumPy": with_optimizer(lambda self, p: torch.optim.AdamW(p, np.sqrt(4) * self.lr)),
    "its own zero_grad": with_optimizer(lambda self, p: Accumulating(p, self.lr)),
    "one cycle": with_schedule(lambda self, o, n: lr_scheduler.OneCycleLR(o, self.lr, n)),
    "a chained cosine": with_schedule(lambda _, o, n: lr_scheduler.CosineAnnealingLR(o, n)),
    "steps down": with_schedule(lambda self, o, n: lr_scheduler.StepLR(o, 3, self.k)),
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


OPTIMIZERS = {
    "Adadelta": {},
    "Adafactor": {},
    "Adagrad": {"lr_decay": 0.1},
    "Adam": {},
    "Adam, amsgrad": {"amsgrad": True},
    "AdamW, foreach": {"foreach": True},
    "AdamW, fused": {"fused": True},
    "Adamax": {},
    "ASGD": {"t0": 3},
    "NAdam": {},
    "RAdam": {"betas": (0.9, 0.9)},
    "RAdam, foreach": {"foreach": True},
    "RMSprop": {"momentum": 0.5, "centered": True},
    "Rprop": {},
    "SGD": {"momentum": 0.9},
    "SGD, foreach": {"momentum": 0.9, "nesterov": True, "foreach": True},
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_torchs_optimizers_stack_with_a_rate_and_decay_for_each_trial(name):
    def build(self, weights):
        decay = {} if name == "Rprop" else {"weight_decay": self.weight_decay}
        return getattr(torch.optim, name.split(",")[0])(
            weights, self.lr, **decay, **OPTIMIZERS[name]
        )

    assert assert_engines_agree(Workload(Friedman()), with_optimizer(build)) == ()


@pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="needs torch 2.9")
def test_muon_stacks_to_the_rounding_of_bfloat16():
    muon = with_optimizer(
        lambda self, p: torch.optim.Muon([p[0], p[2]], self.lr, self.weight_decay)
    )
    assert assert_engines_agree(Workload(Friedman()), muon, rel=2e-3) == ()


@pytest.mark.parametrize(
    "idea",
    [
        penalised(lambda self, m, b: math.log(self.k) ** 2 * m(b.x).square().mean()),
        with_layer(lambda self: nn.Sequential(*(nn.Tanh() for _ in range(int(20 * self.k))))),
    ],
)
def test_a_knob_that_cannot_vary_is_kept_equal_within_a_stack(idea):
    assert assert_engines_agree(Workload(Friedman()), idea) == ("k",)


def hooking(self, base):
    base[0].weight.register_hook(torch.sign)
    return base


def swallowing(self, model, batch):
    try:
        return 2.0 if batch.y[0] > 0 else 1.0
    except Exception:
        return 0.0


def viewing(self, base):
    base.view = base[0].weight.detach()
    return base


GLOBAL = {}


def through_a_global(self):
    """Only the last trial that was built would be scored with its own value."""
    GLOBAL["shift"] = torch.randn(32)
    return Apply(lambda module, x: x if module.training else x + GLOBAL["shift"])


def remembering_the_start(self, base):
    GLOBAL["start"] = base[2].weight.detach().clone()
    return base


def returning_to_the_start(self, run, batch):
    usual_step(self, run, batch)
    if run.step == 60:
        run.model[2].weight.data.lerp_(GLOBAL["start"], 0.3)


UNSTACKABLE = {
    "a global read in mid-run": (
        idea_with(model=remembering_the_start, step=returning_to_the_start),
        "did not reproduce its weights after step 6",
    ),
    "a plain float": (penalised(lambda self, m, b: float(b.y.mean())), "needs a plain float"),
    "a branch": (
        penalised(lambda self, m, b: 1 if b.y.mean() > 0 else 0),
        r"branches .* \(test_conformance.py, line \d+\)",
    ),
    "a swallowed branch": (penalised(swallowing), "branches"),
    "a mask": (penalised(lambda self, m, b: b.y[b.y > 0].sum()), "shape"),
    "numpy": (penalised(lambda self, m, b: b.y.numpy().sum()), "into a ndarray"),
    "python's generator": (penalised(lambda *_: random.random()), "Python's or NumPy's generator"),
    "numpy's generator": (penalised(lambda *_: np.random.rand()), "Python's or NumPy's generator"),
    "a gradient hook": (idea_with(model=hooking), "hooks its gradients"),
    "a view of a weight": (idea_with(model=viewing), "view of another tensor"),
    "a global read in eval mode": (with_layer(through_a_global), "did not reproduce its score"),
}


@pytest.mark.parametrize(("idea", "reason"), UNSTACKABLE.values(), ids=UNSTACKABLE)
def test_what_a_stack_would_get_wrong_is_refused_with_its_reason(idea, reason):
    with pytest.raises(Unstackable, match=reason):
        probe.stacking_for(Workload(Friedman()), idea, knobs_of(idea))


def test_a_stack_that_fails_its_check_mid_study_is_retrained_on_the_loop():
    config = TrainConfig(Workload(Friedman()), UNSTACKABLE["a branch"][0], step_multiplier=0.05)
    trials = [Trial({}, seed, "tuning") for seed in range(3)]
    outcomes = train_trials(config, trials, stacked=True)
    assert [o.score for o in outcomes] == [train_one(config, trial).score for trial in trials]
    assert "branches" in outcomes[0].unstacked


def zeroing_the_largest_row(self, run):
    weight = run.model[0].weight.data
    weight[weight.norm(dim=1).argmax()].zero_()


def normalising_with_a_new_layer(self, run):
    nn.functional.batch_norm(run.train.x, mean := torch.zeros(10), torch.ones(10), training=True)
    run.model[0].weight.data += mean


def factorising_if_possible(self, run):
    with suppress(RuntimeError):
        run.model[4].bias.data += torch.linalg.cholesky(run.model[0].bias.data[:1, None])[0]


def drawing_twice_alike(self, run):
    with torch.random.fork_rng():
        noise = torch.randn(32)
    run.model[0].bias.data += noise - torch.randn(32)


def seeding_a_generator(self, run):
    generator = torch.Generator().manual_seed(run.step)
    for p in run.model.parameters():
        p.data += 0.1 * torch.randn(p.shape, generator=generator)
        p.data += torch.empty_like(p).normal_(std=0.1, generator=generator)


def writing_through_a_vector(self, run):
    flat = nn.utils.parameters_to_vector(run.model.parameters()).detach()
    nn.utils.vector_to_parameters(flat, run.model.parameters())
    flat.mul_(0.5)


def asking_for_a_float(self, run):
    run.model[0].weight.data *= 0.5 if isinstance(self.lr, float) else 1.0


@pytest.mark.parametrize(
    "once",
    [
        seeding_a_generator,
        writing_through_a_vector,
        asking_for_a_float,
        zeroing_the_largest_row,
        normalising_with_a_new_layer,
        factorising_if_possible,
        drawing_twice_alike,
    ],
)
def test_what_happens_only_in_mid_run_where_no_parity_check_looks_is_still_right(once):
    def step(self, run, batch):
        usual_step(self, run, batch)
        if run.step == 10:
            once(self, run)

    config = TrainConfig(Workload(Friedman()), with_step(step), step_multiplier=0.2)
    trials = [Trial({"lr": 0.01 + seed / 1e3}, seed, "tuning") for seed in range(4)]
    scores = [outcome.score for outcome in train_trials(config, trials, stacked=True)]
    assert scores == pytest.approx([train_one(config, trial).score for trial in trials], rel=1e-4)


def test_a_late_branch_on_a_knob_splits_the_stack_and_spares_the_loop():
    def late(self, run, batch):
        if run.step < 10 or run.step < 100 * self.k:
            usual_step(self, run, batch)

    config = TrainConfig(Workload(Friedman()), with_step(late), step_multiplier=0.2)
    trials = [Trial({"k": k}, seed, "tuning") for seed in range(4) for k in (0.12, 0.2)]
    outcomes = train_trials(config, trials, stacked=True)
    assert [o.unstacked for o in outcomes] == [None] * 8
    expected = [train_one(config, trial).score for trial in trials]
    assert [o.score for o in outcomes] == pytest.approx(expected, rel=1e-4)


def test_a_schedule_that_keeps_state_is_not_called_once_for_each_trial():
    def schedule(self, optimizer, steps):
        self.share = 1.0

        def share(step):
            self.share *= 0.9
            return self.share if step < 100 * self.k else 1.0

        return lr_scheduler.LambdaLR(optimizer, share)

    config = TrainConfig(Workload(Friedman()), with_schedule(schedule), step_multiplier=0.2)
    with pytest.raises(Unstackable, match="keeps state and branches"):
        train_stack(config, [Trial({"k": k}, 0, "tuning") for k in (0.1, 0.2)])


def test_a_branch_on_a_divergence_spares_the_other_rates_the_loop():
    def careful(self, run, batch):
        if self.loss(run.model, batch).isfinite():
            usual_step(self, run, batch)

    idea = idea_with(step=careful, optimizer=lambda s, m: torch.optim.SGD(m.parameters(), s.lr))
    config = TrainConfig(Workload(Friedman()), idea, step_multiplier=0.2)
    trials = [Trial({"lr": lr}, seed, "tuning") for lr in (0.01, 1e3) for seed in range(4)]
    sound = train_trials(config, trials, stacked=True)[:2]
    assert [o.unstacked for o in sound] == [None, None]
    assert sound[1].score == pytest.approx(train_one(config, trials[1]).score, rel=1e-4)


def test_the_step_and_the_scheduler_run_once_for_the_whole_stack():
    calls = GLOBAL["calls"] = []

    class Counted(lr_scheduler.ExponentialLR):
        def get_lr(self):
            GLOBAL["calls"].append("schedule")
            return super().get_lr()

    def step(self, run, batch):
        GLOBAL["calls"].append("step")
        usual_step(self, run, batch)

    idea = idea_with(step=step, scheduler=lambda self, o, n: Counted(o, 0.9))
    trials = [Trial({"lr": 0.01 * k}, k, "tuning") for k in range(1, 9)]
    train_stack(TrainConfig(Workload(Friedman()), idea), trials)
    # Two steps more check the stack, and each of the nine schedulers sets its first rate.
    assert (calls.count("step"), calls.count("schedule")) == (126 + 2, 126 + 2 + 9)


def test_a_signature_sees_its_own_trials_model_state_and_log():
    def step(self, run, batch):
        usual_step(self, run, batch)
        self.last = batch.y.mean()
        run.log["loss"].append(self.loss(run.model, batch).item())

    def signature(self, trained):
        (slope,) = torch.autograd.grad(
            self.loss(trained.model, trained.train), trained.model[0].bias
        )
        for value in (self.k, self.last, trained.log["loss"][-1], slope.norm()):
            yield holdsup.Check("value", value, at_most=0)

    workload, plain = Workload(Friedman()), holdsup.Idea()
    weights = train_one(
        TrainConfig(workload, plain, 0.1), Trial({}, 0, "evaluation", None, True)
    ).weights
    config = TrainConfig(workload, idea_with(step=step, signature=signature), 0.1, plain)
    trials = [Trial({"k": k / 4}, k, "evaluation", ({}, weights)) for k in range(1, 4)]
    for stacked, trial in zip(train_stack(config, trials), trials, strict=True):
        expected = [check.observed for check in train_one(config, trial).checks]
        assert [check.observed for check in stacked.checks] == pytest.approx(expected, rel=1e-4)
        assert expected[0] == trial.knobs["k"]


@pytest.mark.parametrize("track", [Friedman, Pendulum])
def test_a_diverging_trial_leaves_its_neighbours_alone(track):
    config = TrainConfig(Workload(track()), holdsup.Idea(), step_multiplier=0.1)
    calm, wild = (
        train_stack(config, [Trial({"lr": lr}, 0, "tuning") for lr in (0.01, middle, 0.02)])
        for middle in (0.03, 1e30)
    )
    assert math.isnan(wild[1].score)
    assert [o.score for o in wild[::2]] == [o.score for o in calm[::2]]


@pytest.mark.long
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


class Attending(nn.Module):
    """Stands in for `rnn`."""

    def __init__(self, attend):
        super().__init__()
        self.embed, self.attend = nn.Linear(3, 16), attend

    def forward(self, x):
        return self.attend(self.embed(x)), None


def causal(_, h):
    heads = h.unflatten(2, (2, 8)).transpose(1, 2)
    return (
        F.scaled_dot_product_attention(heads, heads, heads, is_causal=True)
        .transpose(1, 2)
        .flatten(2)
    )


CORES = {
    "a deeper GRU without biases": lambda: nn.GRU(3, 16, 2, bias=False, batch_first=True),
    "a two-way GRU": lambda: nn.GRU(3, 8, 2, bidirectional=True, batch_first=True),
    "an LSTM": lambda: nn.LSTM(3, 16, batch_first=True),
    "a two-way LSTM": lambda: nn.LSTM(3, 8, 2, bias=False, bidirectional=True, batch_first=True),
    "an LSTM with dropout": lambda: nn.LSTM(3, 16, 2, dropout=0.2, batch_first=True),
    "a plain RNN": lambda: nn.RNN(3, 16, batch_first=True),
    "fused attention": lambda: Attending(Apply(causal)),
    "an encoder layer": lambda: Attending(
        nn.TransformerEncoderLayer(16, 2, 32, 0.1, batch_first=True)
    ),
    "a convolution": lambda: Attending(nn.Conv1d(8, 8, 3, padding="same", dilation=2, groups=4)),
}


@pytest.mark.parametrize("core", CORES.values(), ids=CORES)
def test_recurrent_layers_attention_and_convolutions_stack(core):
    def replaced(self, base):
        base.rnn = core()
        return base

    assert assert_engines_agree(Workload(Pendulum()), idea_with(model=replaced), rel=1e-3) == ()


def test_a_stack_on_an_accelerator_is_sized_by_its_memory(monkeypatch):
    card = SimpleNamespace(total_memory=16 << 30)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: card)
    sizes = [probe.stack_size(torch.device("cuda:1"), size << 20) for size in (1, 64)]
    assert (sizes, probe.stack_size(torch.device("cpu"), 64 << 20)) == ([512, 64], 4)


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
