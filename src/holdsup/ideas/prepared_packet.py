"""Train two coupled replicas whose mean starts with its slowest mode cancelled."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.utils import parameters_to_vector

import holdsup
from holdsup import Check
from holdsup.ideas._shared import double, precise_model, precise_rows, reference, trainable
from holdsup.methods import PreparedPacket

PROBE_ROWS = 512


class Unprepared(holdsup.Idea):
    """Two replicas on separate batches, pulled together and averaged, with no preparation."""

    coupling: ClassVar[float] = 0.03
    preparations: ClassVar[tuple[float, ...]] = (0.4, 0.6, 0.8)
    """As shares of the run: of 500 steps, a warm-up of 200 and then one every 100."""

    def step(self, run: holdsup.Run, batch: holdsup.Batch) -> None:
        if run.step == 0:
            self.packet = PreparedPacket(run.optimizer, self.coupling)
        if any(run.step == int(share * run.steps) for share in self.preparations):
            x, y = run.train.x[:PROBE_ROWS], run.train.y[:PROBE_ROWS]
            probe = holdsup.Batch(x, y, run.train.criterion)
            self.prepare(run, partial(self.loss, run.model, probe))
        self.packet.step(
            lambda: self.loss(run.model, batch),
            lambda: self.loss(run.model, run.sample(len(batch.x))),
        )

    def prepare(self, run: holdsup.Run, probe: Callable[[], Tensor]) -> None:
        self.packet.split()


class Packet(Unprepared):
    r"""Train two coupled replicas whose mean starts with its slowest mode cancelled.

    After a warm-up, Lanczos finds a direction $v$ of low curvature $\lambda$. The mean takes the
    Newton step $c = v^\top g / \lambda$ along it and splits into replicas $m \pm cv$, which train
    on separate batches and are pulled together. The mean is what is scored. As in the strong
    Mpemba effect, a start with no slow component should relax sooner.
    """

    track = "tabular-raw"
    about = holdsup.About(
        tags=["optimizer", "second order", "replicas"],
        formulas=[
            r"m = \theta - cv, \quad \theta_\pm = m \pm cv, \quad c = v^\top g / \lambda",
            r"\theta_\pm \leftarrow \theta_\pm - \eta \nabla L(\theta_\pm)"
            r" - \kappa (\theta_\pm - \theta_\mp)",
        ],
        prediction="A quadratic model gives the loss's drop, and how fast the slow mode refills.",
        limitations=[
            "The first report gave only κ = 0.03. The rest is a reconstruction.",
            "The coupling cancels out of the mean, so nothing keeps the slow mode empty.",
        ],
    )

    def prepare(self, run: holdsup.Run, probe: Callable[[], Tensor]) -> None:
        if not run.log["warmed up"]:
            run.log["warmed up"].append({k: x.clone() for k, x in run.model.state_dict().items()})
        if preparation := self.packet.prepare(probe):
            run.log["preparation"].append(preparation)

    def toy(self) -> Iterator[Check]:
        yield from _quadratic_checks()
        yield from _refill_checks()

    def signature(self, trained: holdsup.Trained) -> Iterator[Check]:
        """Replays the run's first preparation, then 20 steps of full-batch gradient descent."""
        model, batch = precise_model(trained.model), precise_rows(trained.train, PROBE_ROWS)
        model.load_state_dict(trained.log["warmed up"][0])
        with torch.enable_grad(), sdpa_kernel(SDPBackend.MATH):
            drop, error = _replay(model, partial(self.loss, model, batch), self.coupling)
        yield Check("preparation's loss drop over the predicted drop", drop, 1, rtol=0.1)
        yield Check("refill of the slow mode: largest error", error, at_most=0.005)

    def controls(self) -> dict[str, type[holdsup.Idea]]:
        return {"unprepared replicas": Unprepared, "random direction": RandomDirection}


class RandomDirection(Unprepared):
    """The same preparation, along a random direction."""

    def prepare(self, run: holdsup.Run, probe: Callable[[], Tensor]) -> None:
        weights = parameters_to_vector(trainable(run.model))
        direction = torch.empty_like(weights).normal_(generator=run.generator)
        if not self.packet.prepare(probe, direction=direction):
            self.packet.split()


def _replay(model: nn.Module, loss: Callable[[], Tensor], coupling: float) -> tuple[float, float]:
    """The loss's drop over the predicted one, and the largest error in the predicted R_t."""
    parameters = trainable(model)
    optimizer = torch.optim.SGD(parameters)
    packet, before = PreparedPacket(optimizer, coupling), loss().item()
    if not (found := packet.prepare(loss)) or not found.shift:
        return math.nan, math.nan
    predicted_drop = found.shift * found.slope - found.curvature * found.shift**2 / 2
    drop = (before - loss().item()) / predicted_drop

    def flat(parts: tuple[Tensor, ...]) -> Tensor:
        return torch.cat([part.flatten() for part in parts])

    def gradient_at(weights: Tensor, create_graph: bool = False) -> Tensor:
        nn.utils.vector_to_parameters(weights.clone(), parameters)
        return flat(torch.autograd.grad(loss(), parameters, create_graph=create_graph))

    mean, offset = parameters_to_vector(parameters).detach(), found.shift * found.direction
    replicas = (gradient_at(mean + offset) + gradient_at(mean - offset)) / 2
    frozen = gradient_at(mean, create_graph=True)

    def hessian(vector: Tensor) -> Tensor:
        return flat(torch.autograd.grad(frozen, parameters, vector, retain_graph=True))

    stiffest = frozen.detach()
    for _ in range(20):
        stiffest = hessian(stiffest / stiffest.norm())
    rate = min(0.05, 1 / float(stiffest.norm()))  # descent diverges beyond 2 / λ_max

    q, bias, predicted = frozen.detach(), replicas - frozen.detach(), []
    for t in range(20):
        q = q - rate * hessian(q + bias * (1 - rate * found.curvature - 2 * coupling) ** (2 * t))
        predicted.append(float(found.direction @ q) / found.slope)
    optimizer.param_groups[0]["lr"], errors = rate, []
    for expected in predicted:
        packet.step(loss)
        errors.append(packet.remaining(loss, found) - expected)
    return drop, float(double(errors).abs().max())


def _quadratic_checks() -> Iterator[Check]:
    curvature = double([0.1, 1, 4])

    def descend(prepared: bool) -> Iterator[tuple[float, float, float]]:
        """The loss, |a| and |R| at each step."""
        theta = double([1, 1, 1], requires_grad=True)
        packet = PreparedPacket(torch.optim.SGD([theta], lr=0.1))

        def loss() -> Tensor:
            return theta.square() @ curvature / 2

        found = packet.prepare(loss, clip=None) if prepared else None
        for _ in range(100 if prepared else 600):
            offset = 0.0 if packet.offset is None else float(packet.offset.norm())
            yield loss().item(), offset, abs(packet.remaining(loss, found)) if found else math.nan
            packet.step(loss)

    losses, offsets, remaining = double(list(descend(prepared=True))).T
    plain = double(list(descend(prepared=False)))[:, 0]
    yield Check("prepared: loss of the mean (0, 1, 1)", losses[0], 2.5, atol=1e-9)
    yield Check("prepared: half-difference", offsets[0], 1, atol=1e-9)
    yield Check("prepared: largest |R|", remaining.max(), at_most=1e-9)
    yield reference("prepared: loss at step 50", losses[50], "1.32807e-5")
    yield reference("prepared: half-difference at step 50", offsets[50], "0.026555")
    yield reference("unprepared: loss at step 50", plain[50], "0.0183149")
    yield Check("prepared: steps to a loss of 1e-6", (losses >= 1e-6).sum(), 63, atol=0)
    yield Check("unprepared: steps to a loss of 1e-6", (plain >= 1e-6).sum(), 539, atol=0)


def _refill_checks() -> Iterator[Check]:
    """Two things that refill a cancelled mode: gradient noise, and a cubic term."""
    copies, generator = torch.zeros(20_000, requires_grad=True), torch.Generator().manual_seed(0)
    packet = PreparedPacket(torch.optim.SGD([copies], lr=0.1))
    packet.split()
    for _ in range(300):
        packet.step(lambda: copies @ (0.05 * copies + torch.randn(20_000, generator=generator)))
    yield Check("gradient noise: variance of the slow mode", copies.var(), 0.251256, rtol=0.05)

    x = double([0], requires_grad=True)
    packet = PreparedPacket(torch.optim.SGD([x], lr=0.1))
    packet.split(double([1]))
    packet.step(lambda: (0.05 * x**2 + x**3 / 30).sum())
    yield Check("cubic term: the mean after one step", x, -0.01, atol=1e-12)
