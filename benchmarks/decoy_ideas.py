"""Ideas known to be worth nothing, and one known to be worth something."""

import torch
from torch import nn

import holdsup


class Nothing(holdsup.Idea):
    pass


class RandomDraws(holdsup.Idea):
    def loss(self, model, batch):
        return super().loss(model, batch) + 0 * torch.randn(())


class _Disguised(holdsup.Idea):
    rate, decay = 1.0, 1.0

    def optimizer(self, model):
        return torch.optim.AdamW(
            model.parameters(), lr=self.rate * self.lr, weight_decay=self.decay * self.weight_decay
        )


class Rate119(_Disguised):
    rate = 1.19


class Rate141(_Disguised):
    rate = 1.41


class Rate168(_Disguised):
    rate = 1.68


class Rate238(_Disguised):
    rate = 2.38


class Decay(_Disguised):
    decay = 23.0  # between the half steps, and far enough to move the default


class TwoUpdates(holdsup.Idea):
    def step(self, run, batch):
        super().step(run, batch)
        super().step(run, batch)


class UnreadKnobs(holdsup.Idea):
    first: float = holdsup.knob(0.1, low=0.001, high=1.0)
    second: float = holdsup.knob(0.5, low=0.0, high=1.0)
    third: int = holdsup.knob(4, low=1, high=16)


class Silu(holdsup.Idea):
    """A real gain on `tabular`."""

    def model(self, base):
        return nn.Sequential(*(nn.SiLU() if isinstance(m, nn.ReLU) else m for m in base))


class BlowsUp(holdsup.Idea):
    def model(self, base):
        if torch.rand(()) < 0.1:
            nn.init.constant_(next(base.parameters()), torch.nan)
        return base


class Twin(holdsup.Idea):
    """Sees the even columns of a table whose odd columns are just as informative."""

    first = 0

    def model(self, base):
        base[0].register_forward_pre_hook(lambda _, x: x[0] * (torch.arange(10) % 2 == self.first))
        return base


class OtherTwin(Twin):
    first = 1
