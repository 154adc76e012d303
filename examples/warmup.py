"""A schedule."""

from torch.optim.lr_scheduler import LambdaLR

import holdsup


class Warmup(holdsup.Idea):
    """Raise the learning rate linearly, then lower it linearly."""

    share: float = holdsup.knob(0.1, low=0.02, high=0.64, factor=2)

    def scheduler(self, optimizer, steps):
        peak = self.share * steps
        return LambdaLR(
            optimizer, lambda k: min((k + 1) / (peak + 1), (steps - k) / (steps - peak))
        )
