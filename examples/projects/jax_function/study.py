"""Do Fourier features help? The arms are functions, so JAX compiles each only once a worker."""

from functools import partial

from model import train

import holdsup

report = holdsup.script(
    baseline=train,
    idea=partial(train, features="fourier"),
    knobs={"lr": "0.03:1e-4:10"},
    metric="val_loss",
    margin="2%",
    budget=40,
)
print(report)
