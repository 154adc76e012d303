"""A method that takes over the whole step."""

import torch

import holdsup


class Sam(holdsup.Idea):
    """Sharpness-aware minimisation.

    Update with the gradient at the worst nearby weights, $w + \\rho\\, g / \\lVert g \\rVert$.
    """

    radius: float = holdsup.knob(0.05, low=0.001, high=1.0)

    def step(self, run, batch):
        weights = list(run.model.parameters())
        gradients = torch.autograd.grad(self.loss(run.model, batch), weights)
        scale = self.radius / (torch.nn.utils.get_total_norm(gradients) + 1e-12)
        saved = [weight.detach().clone() for weight in weights]
        with torch.no_grad():
            for weight, gradient in zip(weights, gradients, strict=True):
                weight += scale * gradient
        run.optimizer.zero_grad()
        self.loss(run.model, batch).backward()
        with torch.no_grad():
            for weight, original in zip(weights, saved, strict=True):
                weight.copy_(original)
        run.optimizer.step()
