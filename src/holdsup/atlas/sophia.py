"""Sophia: divide by the Hessian's diagonal, and clip."""

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.optim import Optimizer

import holdsup
from holdsup.atlas._optimizers import Group, Rule, State, about_optimizer, average

STEP = 0.5  # Wen et al.'s best rate, over their best for AdamW
GAMMA, FLOOR = 0.0125, 1e-7
HESSIAN_EVERY = 10


class Sophia(holdsup.Idea):
    r"""Sophia: divide by the Hessian's diagonal, and clip.

    This is Sophia-H. The update is $\hat m / \max(\gamma h, \epsilon)$, clipped to $\pm 1$. Every
    tenth step, the moving average $h$ takes in $u \odot H u$ for Gaussian noise $u$, whose
    expectation is the Hessian's diagonal. The gradient itself is not clipped.
    """

    track = "text"
    about = about_optimizer("Sophia (arXiv:2305.14342)", "second order")

    def optimizer(self, model: nn.Module) -> Optimizer:
        return _Sophia(model.parameters(), self, betas=self.recipe.betas)

    def step(self, run: holdsup.Run, batch: holdsup.Batch) -> None:
        weights = [weight for weight in run.model.parameters() if weight.requires_grad]
        states, (beta1, beta2) = run.optimizer.state, self.recipe.betas
        if run.step % HESSIAN_EVERY:
            gradients = torch.autograd.grad(self.loss(run.model, batch), weights)
        else:
            with sdpa_kernel(SDPBackend.MATH):  # the fused kernel has no second derivative
                loss = self.loss(run.model, batch)
            gradients = torch.autograd.grad(loss, weights, create_graph=True)
            noise = [torch.randn_like(weight) for weight in weights]
            products = torch.autograd.grad(gradients, weights, noise)
            for weight, u, product in zip(weights, noise, products, strict=True):
                average(states[weight], "hessian", u * product, beta2)
        # Before holdsup clips: that would shrink the momentum and leave the Hessian as it is.
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.grad = gradient.detach()
            average(states[weight], "first", gradient.detach(), beta1)
        run.optimizer.step()


class _Sophia(Rule):
    def direction(self, gradient: Tensor, state: State, group: Group) -> Tensor:
        momentum: Tensor = state["first"] / (1 - group["betas"][0] ** state["step"])
        ratio: Tensor = momentum / (GAMMA * state["hessian"]).clamp(min=FLOOR)
        return STEP * ratio.clamp(-1, 1)
