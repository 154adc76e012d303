"""What the preflight learns from an idea's optimizer."""

import pytest
import torch

import holdsup
from holdsup._options.ideas import RunOptions
from holdsup._runtime.preflight import preflight_of
from holdsup._runtime.workers import idea_workers
from holdsup._worker.messages import PreflightOptions


def arms_of(idea, **options):
    options = RunOptions(idea, workers=0, progress=False, **options)
    with idea_workers(options) as workers:
        return preflight_of(options, workers, PreflightOptions("loop")).arms


class FixedBetas(holdsup.Idea):
    def optimizer(self, model):
        return torch.optim.AdamW(model.parameters(), self.lr, (0.5, 0.95), weight_decay=0.25)


class Sgd(holdsup.Idea):
    def optimizer(self, model):
        return torch.optim.SGD(model.parameters(), self.lr, weight_decay=self.weight_decay)


class OwnDecay(Sgd):
    weight_decay: float = holdsup.knob(0.05, low=0.01, high=0.1)


class Descent(torch.optim.Optimizer):
    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for weight in group["params"]:
                weight -= group["lr"] * weight.grad


class ByHand(holdsup.Idea):
    def optimizer(self, model):
        return Descent(model.parameters(), {"lr": self.lr})


class DecoupledRAdam(holdsup.Idea):
    def optimizer(self, model):
        return torch.optim.RAdam(
            model.parameters(),
            self.lr,
            self.recipe.betas,
            weight_decay=self.weight_decay,
            decoupled_weight_decay=True,
        )


@pytest.mark.parametrize(
    ("idea", "start", "hard_coded"),
    [
        (FixedBetas, {}, {"weight_decay": 0.25, "beta1": 0.5, "beta2": 0.95}),
        (Sgd, {"clip": 0.1, "weight_decay": 5e-4}, {}),
        (Sgd(weight_decay=0.02), {"clip": 0.1}, {"weight_decay": 0.02}),
        (OwnDecay, {"clip": 0.1}, {}),
        (ByHand, {"clip": 0.1}, {}),
        (DecoupledRAdam, {"clip": 1.0}, {}),
    ],
)
def test_an_optimizers_constants_and_where_its_search_starts(idea, start, hard_coded):
    spec = arms_of(idea)["idea"].spec
    assert (spec.start, spec.hard_coded) == (start, hard_coded)


class Noisy(ByHand):
    @torch.no_grad()
    def before_scoring(self, run):
        for weight in run.model.parameters():
            weight += 0.01 * torch.randn_like(weight)


class WithMask(ByHand):
    def model(self, base):
        base.mask = torch.nn.Parameter(torch.ones(3, dtype=torch.bool), requires_grad=False)
        return base

    def optimizer(self, model):
        return Descent([x for x in model.parameters() if x.requires_grad], {"lr": self.lr})


class DividesByGradient(ByHand):
    def step(self, run, batch):
        super().step(run, batch)
        run.log["scale"].append(1 / next(run.model.parameters()).grad.norm().item())


class Growing(Sgd):
    def model(self, base):
        base.spare = torch.nn.Parameter(torch.zeros(2))
        return base

    def before_scoring(self, run):
        if self.recipe.clip:
            run.model.spare.data = torch.zeros(3)


@pytest.mark.parametrize(
    ("idea", "clip"), [(Noisy, 0.1), (WithMask, 0.1), (Growing, 0.1), (DividesByGradient, 1.0)]
)
def test_the_first_clip_of_an_idea_that_does_more_than_descend(idea, clip):
    assert arms_of(idea)["idea"].spec.start["clip"] == clip


class OnSgd(Sgd):
    pass


class RmsProp(holdsup.Idea):
    def optimizer(self, model):
        return torch.optim.RMSprop(model.parameters(), self.lr)


@pytest.mark.parametrize(("idea", "start"), [(OnSgd, {}), (RmsProp, {"clip": 1.0})])
def test_only_an_idea_with_the_baselines_optimizer_keeps_its_whole_setting(idea, start):
    arms = arms_of(idea, baseline=Sgd)
    assert arms["baseline"].spec.start == {"clip": 0.1, "weight_decay": 5e-4}
    assert arms["idea"].spec.start == start
