"""The standard recipe, against the same thing written out in plain torch."""

import math

import pytest
import torch
from torch import nn

import holdsup
from holdsup._options.ideas import RunOptions
from holdsup._protocol.trial import Trial
from holdsup._runtime.preflight import preflight_of
from holdsup._runtime.workers import idea_workers
from holdsup._worker.engines import train_trials
from holdsup._worker.loop import batches, run_steps
from holdsup._worker.messages import PreflightOptions
from holdsup._worker.state import TrainConfig, TrainState
from holdsup._worker.workload import Workload

KNOBS = {"lr": 0.05, "weight_decay": 0.1, "beta1": 0.7, "beta2": 0.9, "warmup": 0.3, "clip": 0.4}


class Small(holdsup.Track):
    epochs, batch_size, run_budget = 5, 16, 100

    def data(self, seed):
        return [(x, x[:, :1].abs()) for x in (torch.randn(rows, 3) for rows in (32, 256, 256))]

    def model(self):
        return nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 1))


def untrained(idea, knobs=KNOBS):
    return TrainState(TrainConfig(Workload(Small()), idea), Trial(knobs, 0, "tuning"))


def weights(state):
    return nn.utils.parameters_to_vector(state.model.parameters())


def by_hand():
    state = untrained(holdsup.Idea())
    optimizer = torch.optim.AdamW(state.model.parameters(), betas=(0.7, 0.9), weight_decay=0.1)
    shares = [1 / 4, 2 / 4, 3 / 4, *(math.cos(math.pi * k / 14) ** 2 for k in range(7))]
    for share, batch in zip(shares, batches(state), strict=True):
        optimizer.param_groups[0]["lr"] = 0.05 * share
        optimizer.zero_grad()
        batch.criterion(state.model(batch.x), batch.y).backward()
        nn.utils.clip_grad_norm_(state.model.parameters(), 0.4)
        optimizer.step()
    return weights(state)


class OwnOptimizer(holdsup.Idea):
    def optimizer(self, model):
        return torch.optim.AdamW(
            model.parameters(), self.lr, self.recipe.betas, 1e-8, self.weight_decay
        )


class WithClosure(holdsup.Idea):
    def step(self, run, batch):
        def closure():
            run.optimizer.zero_grad()
            (loss := self.loss(run.model, batch)).backward()
            return loss

        run.optimizer.step(closure)


class Wrapper(torch.optim.Optimizer):
    """As Lookahead is published: it never calls its parent's `__init__`."""

    def __init__(self, inner):
        self.inner, self.param_groups = inner, inner.param_groups

    def zero_grad(self):
        self.inner.zero_grad()

    def step(self):
        self.inner.step()


class Wrapped(holdsup.Idea):
    def optimizer(self, model):
        return Wrapper(super().optimizer(model))


@pytest.mark.parametrize("idea", [holdsup.Idea, OwnOptimizer, WithClosure, Wrapped])
def test_an_idea_inherits_what_it_does_not_replace(idea):
    run_steps(state := untrained(idea()))
    torch.testing.assert_close(weights(state), by_hand())


@pytest.mark.parametrize("idea", [holdsup.Idea, OwnOptimizer, WithClosure])
def test_every_knob_of_the_recipe_varies_within_a_stack(idea):
    config = TrainConfig(Workload(Small()), idea())
    trials = [Trial(KNOBS | {name: x / 2}, 0, "tuning") for name, x in KNOBS.items()]
    stacked, looped = (train_trials(config, trials, stacked=s) for s in (True, False))
    assert not any(outcome.unstacked for outcome in stacked)
    assert [o.score for o in stacked] == pytest.approx([o.score for o in looped], rel=1e-4)
    assert len({round(o.score, 6) for o in stacked}) == len(trials)


def test_sparse_gradients_are_clipped_too():
    class Sparse(holdsup.Idea):
        def model(self, base):
            return nn.Embedding(2, 1, sparse=True)

        def optimizer(self, model):
            return torch.optim.SGD(model.parameters(), self.lr)

        def loss(self, model, batch):
            return model(torch.tensor([0, 0, 1])).sum()

    state = untrained(Sparse(), KNOBS | {"warmup": 0.0})
    before = weights(state).detach().clone()
    state.start(state.batch(state.data.train))
    state.take_step(0, None)
    assert (weights(state) - before).norm().item() == pytest.approx(0.05 * 0.4, rel=1e-4)


@pytest.mark.parametrize("name", ["beta1", "beta2", "warmup", "clip", "recipe"])
@pytest.mark.parametrize("kind", ["knob", "constant", "set in __init__"])
def test_a_name_of_the_recipe_is_refused_with_the_step_to_take(name, kind):
    members = {
        "knob": {name: holdsup.knob(0.5, low=0.0, high=1.0)},
        "constant": {name: 0.5},
        "set in __init__": {"__init__": lambda self: setattr(self, name, 0.5)},
    }
    with pytest.raises(holdsup.HoldsupError, match=f"Mine defines its own `{name}`") as refusal:
        holdsup.check(type("Mine", (holdsup.Idea,), members[kind]), track=Small, workers=0)
    assert f"Rename yours, for example to `my_{name}`" in str(refusal.value)
    assert name == "recipe" or f"read `self.recipe.{name}`" in str(refusal.value)


def test_a_baseline_or_a_control_may_not_take_a_name_of_the_recipe_either():
    class Clipped(holdsup.Idea):
        clip = 1.0

    class Controlled(holdsup.Idea):
        def controls(self):
            return {"clipped": Clipped}

    for idea, baseline in (holdsup.Idea, Clipped), (Controlled, None):
        with pytest.raises(holdsup.HoldsupError, match="Clipped defines its own `clip`"):
            holdsup.check(idea, baseline=baseline, track=Small, workers=0)


def test_a_tracks_unused_collate_is_taken_for_a_misspelt_hook():
    class Collating(Small):
        def collate(self, items):
            return items

    with pytest.raises(holdsup.HoldsupError, match="Did you mean `collate_batch`"):
        holdsup.check("baseline", track=Collating, workers=0)


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["standard", "plain"])
@pytest.mark.long
def test_an_ideas_own_knob_is_tuned_beside_those_of_the_recipe(recipe, tmp_path):
    class Huber(holdsup.Idea):
        my_clip: float = holdsup.knob(20.0, low=10.0, high=40.0)

        def loss(self, model, batch):
            return (model(batch.x) - batch.y).square().clamp(max=self.my_clip / 100).mean()

    options = {"workers": 0, "progress": False, "store": tmp_path}
    report = holdsup.run(Huber, track=Small, recipe=recipe, **options)
    baseline, idea = (arm.knobs for arm in report.arms[:2])
    assert 10 <= idea["my_clip"] <= 40 and set(idea) == {*baseline, "my_clip"}
    assert set(baseline) == (set(KNOBS) if recipe == "standard" else {"lr", "weight_decay"})
    assert (report.design.revision, report.design.recipe) == (3, recipe)
    assert f"tuned {recipe}" in report.summary or f"the {recipe} baseline" in report.summary


@pytest.mark.slow
@pytest.mark.parametrize(("unit", "start"), [(10.0, 1.0), (0.01, 1e-4)])
def test_clipping_starts_in_the_units_of_the_tracks_gradients(unit, start):
    class Rescaled(Small):
        def criterion(self, prediction, y):
            return (unit * (prediction - y)).square().mean()

    options = RunOptions(holdsup.Idea, track=Rescaled, engine="loop", workers=0)
    with idea_workers(options) as executor:
        arms = preflight_of(options, executor, PreflightOptions("loop")).arms.values()
    for knob in (arm.spec.knobs["clip"] for arm in arms):
        assert (knob.default, knob.low) == pytest.approx((start, start / 1000))


class Hits(Small):
    epochs, lr = 40, 0.05

    def data(self, seed):
        return [(x, x[:, :1]) for x, _ in super().data(seed)]

    def score(self, prediction, y):
        return ((prediction - y).abs() < 0.3).float()[:, 0]


@pytest.mark.parametrize("metric", [None, "closeness", "error"])
@pytest.mark.parametrize("higher", [True, False])
def test_a_tracks_own_score_must_say_which_way_it_improves(metric, higher):
    track = type("Mine", (Hits,), {"metric": metric})
    with pytest.raises(holdsup.HoldsupError, match="Set higher_is_better"):
        holdsup.check("baseline", track=track, workers=0)
    track.higher_is_better = higher
    assert holdsup.check("baseline", track=track, workers=0).warnings == []


@pytest.mark.slow
def test_released_classes_that_the_standard_recipe_does_not_suit():
    class Lookup(holdsup.Track):
        epochs, _start = 1, 100

        def data(self, seed):
            return [(x, x[:, None] / 9) for x in torch.randint(9, (3, 32))]

        def model(self):
            return torch.nn.Embedding(9, 1, sparse=True)

    class Sparse(holdsup.Idea):
        def optimizer(self, model):
            return self._recipe(list(model.parameters()))

        def _recipe(self, weights):
            return torch.optim.SparseAdam(weights, self.lr)

    assert "reached mse" in holdsup.check(Sparse, baseline=Sparse, track=Lookup, workers=0).summary
