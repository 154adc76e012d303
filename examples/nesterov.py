"""An optimizer."""

import torch

import holdsup


class Nesterov(holdsup.Idea):
    """Use SGD with Nesterov momentum instead of AdamW."""

    def optimizer(self, model):
        return torch.optim.SGD(
            model.parameters(),
            lr=self.lr,
            momentum=0.9,
            nesterov=True,
            weight_decay=self.weight_decay,
        )
