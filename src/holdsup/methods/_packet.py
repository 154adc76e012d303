"""Two coupled replicas, prepared so that their mean has nothing left along a slow direction."""

import copy
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from holdsup.methods._numerics import lanczos, require_positive, twice_differentiable
from holdsup.methods._weights import Loss, flatten, gradient, read, restoring, trainable, write

_SLOWEST = 0.01  # as a share of the largest curvature; flatter directions are mostly noise
_MOST_HALVINGS = 30


@dataclass(frozen=True)
class Preparation:
    """What `PreparedPacket.prepare` found and did."""

    direction: Tensor
    """The unit vector v, over the trainable parameters in the optimizer's order."""
    curvature: float
    """λ = vᵀHv."""
    residual: float
    """‖Hv − λv‖, which is 0 for a true eigenvector."""
    slope: float
    """vᵀg before the move."""
    shift: float
    """c: the mean moved by −c·v."""


class PreparedPacket:
    """Wraps an optimizer, to train two replicas θ± = m ± a. The model holds the mean m.

    `prepare` finds a slow direction v of curvature λ, takes the Newton step c = vᵀg / λ along it,
    and sets m ← m − c·v and a = c·v. Then each `step` is

        θ± ← optimizer step of θ± − coupling·(θ± − θ∓),

    with an optimizer state for each replica. Until it is prepared or split, the packet is the
    plain optimizer. Schedulers go on the wrapped optimizer. Buffers are shared by the replicas.

    >>> theta, curvature = torch.ones(3, requires_grad=True), torch.tensor([0.1, 1.0, 4.0])
    >>> def loss():
    ...     return (curvature * theta**2).sum() / 2
    >>> packet = PreparedPacket(torch.optim.SGD([theta], lr=0.1))
    >>> round(packet.prepare(loss, clip=None).curvature, 3)
    0.1
    >>> for _ in range(63):
    ...     _ = packet.step(loss)
    >>> bool(loss() < 1e-6)  # plain descent takes 539 steps
    True
    """

    def __init__(self, optimizer: Optimizer, coupling: float = 0.03) -> None:
        if not 0 <= coupling < 1:
            raise ValueError(f"coupling must be at least 0 and below 1, not {coupling}.")
        self.optimizer, self.coupling = optimizer, coupling
        self.offset: Tensor | None = None
        """a, half the difference between the replicas; None while there is only one."""
        self._parameters = trainable(optimizer)
        self._second_state = copy.copy(optimizer.state)

    def prepare(
        self,
        loss: Loss,
        *,
        iterations: int = 20,
        clip: float | None = 0.1,
        direction: Tensor | None = None,
    ) -> Preparation | None:
        """Prepare from the present mean. `loss()` must use the same batch each time.

        v is the Ritz vector, from Lanczos on Hessian-vector products, with the least curvature
        that is at least 1% of the greatest; or `direction`, if given. |c| is held to `clip`·‖m‖,
        and halved until the loss does not rise. With no positive curvature, nothing changes and
        the result is None. If one direction is over 100 times stiffer than all others, v is that.
        """
        require_positive(iterations=iterations, clip=math.inf if clip is None else clip)
        slopes, product = _derivatives(loss, self._parameters)
        if direction is None:
            ritz = lanczos(product, slopes, iterations)
        else:
            ritz = lanczos(product, self._as_weights(direction), 1)
        if ritz is None or ritz.values[-1] <= 0:
            return None
        slow = int((ritz.values < _SLOWEST * ritz.values[-1]).sum())
        v, curvature = ritz.vectors[slow].to(slopes.dtype), float(ritz.values[slow])
        slope, weights = float(v @ slopes), read(self._parameters)
        if slope < 0:  # an eigenvector's sign is arbitrary; this makes c positive
            v, slope = -v, -slope
        limit = math.inf if clip is None else clip * float(weights.norm())
        shift = self._backtrack(loss, v, min(slope / curvature, limit))
        write(self._parameters, weights - shift * v)
        self.split(shift * v)
        return Preparation(v, curvature, float(ritz.residuals[slow]), slope, shift)

    def split(self, offset: Tensor | None = None) -> None:
        """Put the replicas at m ± `offset`, or both at m, without preparing anything."""
        if self.offset is None:
            self._second_state.update(
                {p: copy.deepcopy(s) for p, s in self.optimizer.state.items()}
            )
        self.offset = (
            torch.zeros_like(read(self._parameters)) if offset is None else self._as_weights(offset)
        )

    def step(self, loss: Loss, second_loss: Loss | None = None) -> Tensor:
        """One update; returns the replicas' mean loss. `second_loss` is for another minibatch."""
        if self.offset is None:
            return self._descend(loss)
        with restoring(self._parameters) as mean:
            write(self._parameters, mean + self.offset)
            first = self._descend(loss)
            plus = read(self._parameters)
            write(self._parameters, mean - self.offset)
            with self._second_replica():
                second = self._descend(second_loss or loss)
            minus = read(self._parameters)
        # The coupling cancels from the mean, and so only shrinks the offset.
        write(self._parameters, (plus + minus) / 2)
        self.offset = (plus - minus) / 2 - 2 * self.coupling * self.offset
        return (first + second) / 2

    def remaining(self, loss: Loss, preparation: Preparation) -> float:
        """R = vᵀ∇L(m) / vᵀg: 0 if the slow mode is cancelled, and 1 if it is as it was.

        `loss` is the one that was prepared on. NaN if there was next to nothing to cancel.
        """
        with torch.enable_grad():
            slopes = gradient(loss(), self._parameters)
        if preparation.slope <= torch.finfo(slopes.dtype).eps * float(slopes.norm()):
            return math.nan
        return float(preparation.direction @ slopes) / preparation.slope

    def state_dict(self) -> dict[str, Any]:
        """The offset and both replicas' optimizer states. The mean is in the model's own."""
        with self._second_replica():
            second = self.optimizer.state_dict()
        return {"offset": self.offset, "first": self.optimizer.state_dict(), "second": second}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.offset = None if state["offset"] is None else self._as_weights(state["offset"])
        with self._second_replica():
            self.optimizer.load_state_dict(state["second"])
        self.optimizer.load_state_dict(state["first"])

    def _descend(self, loss: Loss) -> Tensor:
        self.optimizer.zero_grad()
        value = loss()
        value.backward()
        self.optimizer.step()
        return value.detach()

    @contextmanager
    def _second_replica(self) -> Iterator[None]:
        first, self.optimizer.state = self.optimizer.state, self._second_state
        try:
            yield
        finally:
            self._second_state, self.optimizer.state = self.optimizer.state, first

    @torch.no_grad()
    def _backtrack(self, loss: Loss, direction: Tensor, shift: float) -> float:
        before = float(loss())
        with restoring(self._parameters) as weights:
            for _ in range(_MOST_HALVINGS):
                write(self._parameters, weights - shift * direction)
                if float(loss()) <= before:
                    return shift
                shift /= 2
        return 0.0

    def _as_weights(self, vector: Tensor) -> Tensor:
        weights = read(self._parameters)
        if vector.shape != weights.shape:
            raise ValueError(
                f"Expected one value for each of the {len(weights)} trainable weights, "
                f"not shape {tuple(vector.shape)}."
            )
        return vector.detach().to(weights)


def _derivatives(loss: Loss, parameters: list[Tensor]) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """The gradient, and the function that multiplies by the Hessian."""
    with twice_differentiable():
        slopes = gradient(loss(), parameters, create_graph=True)

    def product(vector: Tensor) -> Tensor:
        if not slopes.requires_grad:  # the loss is linear
            return torch.zeros_like(vector)
        return flatten(
            torch.autograd.grad(
                slopes, parameters, vector, retain_graph=True, materialize_grads=True
            )
        )

    return slopes.detach(), product
