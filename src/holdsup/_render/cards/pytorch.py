"""An arm's chosen setting as plain PyTorch, and the call that trains it in holdsup.

A step that the idea overrides is left as `...`, since only the idea's own code is true of it.
"""

from collections.abc import Collection, Iterator, Mapping

from holdsup._api.knob import Value
from holdsup._report import Arm, Report, Reproduction, by_role

_MEANINGS = {
    "lr": "before any schedule",
    "weight_decay": "",
    "beta1": "",
    "beta2": "",
    "warmup": "as a fraction of the steps",
    "clip": "the gradient's largest L2 norm",
}
_OF_ADAMW = {"lr", "weight_decay", "beta1", "beta2"}
_ADAMW = """optimizer = torch.optim.AdamW(
    model.parameters(), lr, betas=(beta1, beta2), weight_decay=weight_decay
)"""
_SCHEDULE = """def share_of_lr(step):  # linear warm-up, then cosine decay to 0
    if step < warmup_steps:
        return (step + 1) / (warmup_steps + 1)
    return (1 + math.cos(math.pi * (step - warmup_steps) / (steps - warmup_steps))) / 2
scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, share_of_lr)"""


def snippets(report: Report) -> dict[str, str]:
    """The idea's and the baseline's code, by role, where the report knows what they read."""
    arms = reversed(by_role(report.arms).values())
    return {arm.role: "\n".join(_lines(arm)) for arm in arms if arm.training and arm.cost}


def training_call(report: Report, found: Reproduction | None, file: str) -> str | None:
    """The line that gives the trained model. `file` is the name of the report's download."""
    arm = by_role(report.arms).get("idea")
    if not (found and found.idea and arm and report.design):
        return None
    track = f", track={found.track!r}" if found.track else ""
    return f"model = holdsup.train({found.idea!r}{track}, setting={file!r})"


def _lines(arm: Arm) -> Iterator[str]:
    assert arm.training and arm.cost
    hooks, steps = arm.training.hooks, arm.cost.steps or 0
    # An idea's own code may read a knob to no effect, which only tuning shows.
    idle = arm.tuning.unread if arm.tuning else []
    needed = () if {"optimizer", "step"} & {*hooks} else _MEANINGS
    values = {k: x for k, x in arm.training.values.items() if k in needed or k not in idle}
    yield "import math, torch\n"
    yield f"steps = {steps}  # one batch each"
    yield f"batch_size = {arm.training.batch_size}  # examples"
    yield from _values(values, steps)
    yield ""
    if "model" in hooks:
        yield "# Here, change your model as its own `model` method does."
    if "optimizer" in hooks:
        yield _own("optimizer = ...", "optimizer")
    elif values.keys() >= _OF_ADAMW:
        yield _ADAMW
    else:
        yield "optimizer = ...  # AdamW, as far as the arm's own code uses it"
    if "scheduler" in hooks:
        yield _own("scheduler = ...", "scheduler")
    elif "warmup" in values:
        yield _SCHEDULE
    yield "\nfor _, (x, y) in zip(range(steps), batches):"
    yield from (f"    {line}" for line in _step(hooks, "clip" in values))
    if "scheduler" in hooks or "warmup" in values:
        yield "    scheduler.step()" + ("  # unless it is None" if "scheduler" in hooks else "")
    if "before_scoring" in hooks:
        yield _own("...", "before_scoring")


def _values(values: Mapping[str, Value], steps: int) -> Iterator[str]:
    for name, meaning in _MEANINGS.items():
        if name in values:
            yield f"{name} = {values[name]!r}" + (f"  # {meaning}" if meaning else "")
        if name == "warmup" and isinstance(share := values.get(name), int | float):
            yield f"warmup_steps = warmup * steps  # {share * steps:.6g} steps"
    if own := {name: value for name, value in values.items() if name not in _MEANINGS}:
        yield f"knobs = {own!r}  # read by its own code"


def _step(hooks: Collection[str], clips: bool) -> Iterator[str]:
    if "step" in hooks:
        yield _own("...", "step") + (
            ", with clipping before each optimizer.step()" if clips else ""
        )
        return
    yield "optimizer.zero_grad()"
    yield _own("loss = ...", "loss") if "loss" in hooks else "loss = criterion(model(x), y)"
    yield "loss.backward()"
    if clips and "optimizer" in hooks:
        yield 'weights = [w for group in optimizer.param_groups for w in group["params"]]'
        yield "torch.nn.utils.clip_grad_norm_(weights, clip)"
    elif clips:
        yield "torch.nn.utils.clip_grad_norm_(model.parameters(), clip)"
    yield "optimizer.step()"


def _own(code: str, hook: str) -> str:
    return f"{code}  # its own `{hook}` method"
