"""`new`: an idea file to start from."""

import keyword
import re
from pathlib import Path

from holdsup._errors import HoldsupError
from holdsup._files import write_new

_TEMPLATE = '''\
import torch

import holdsup


def penalty(prediction):
    return prediction.square().mean()


class NAME(holdsup.Idea):
    """Penalise large outputs.

    The first line is the title on the idea's card. This is its description, in Markdown with
    maths: the loss gains the term $s \\\\cdot \\\\hat y^2$.
    """

    # Tuned by holdsup, along with `lr`, `weight_decay` and the rest of the recipe.
    strength: float = holdsup.knob(0.01, low=1e-4, high=1.0)

    # Override only what your idea changes: model, loss, optimizer, scheduler or step.
    def loss(self, model, batch):
        prediction = model(batch.x)
        return batch.criterion(prediction, batch.y) + self.strength * penalty(prediction)

    # Toy checks: test the mechanism where theory knows the answer. Add `signature` and `controls`
    # to show that the mechanism is also what causes a gain.
    def toy(self):
        guess = torch.zeros(1, requires_grad=True)
        descent = torch.optim.SGD([guess], lr=0.1)
        for _ in range(200):
            descent.zero_grad()
            ((guess - 1).square().sum() + self.strength * penalty(guess)).backward()
            descent.step()
        yield holdsup.Check(
            "a fit to 1 shrinks to 1/(1 + s)", guess, predicted=1 / (1 + self.strength), rtol=1e-4
        )
'''


def new(name: str | Path) -> Path:
    """Write a working idea to NAME.py, and return its path. No file is ever overwritten.

    >>> holdsup.new("my_idea").name
    'my_idea.py'
    """
    path = Path(f"{str(name).removesuffix('.py')}.py")
    words = re.findall(r"[^\W_]+", path.name.removesuffix(".py"))
    class_name = "".join(word[0].upper() + word[1:] for word in words)
    if not class_name.isidentifier() or keyword.iskeyword(class_name):
        raise HoldsupError(f"{str(name)!r} cannot name an idea. Try a name such as small_outputs.")
    return write_new(path, _TEMPLATE.replace("NAME", class_name))
