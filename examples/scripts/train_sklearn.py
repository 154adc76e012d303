"""A plain scikit-learn script: gradient boosting, optionally on subsamples of the rows."""

import argparse
import json

from sklearn.datasets import make_friedman1
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.metrics import mean_squared_error

parser = argparse.ArgumentParser()
parser.add_argument("--seed", type=int, required=True)
parser.add_argument("--lr", type=float, default=0.1)
parser.add_argument("--subsample", type=float, default=1.0)
options = parser.parse_args()

x, y = make_friedman1(4300, noise=1, random_state=options.seed)
model = GradientBoostingRegressor(
    learning_rate=options.lr, subsample=options.subsample, random_state=options.seed
).fit(x[:300], y[:300])
parts = {"val_mse": slice(300, 2300), "test_mse": slice(2300, None)}
print(
    json.dumps(
        {k: mean_squared_error(y[rows], model.predict(x[rows])) for k, rows in parts.items()}
    )
)
