"""Boosted trees on a table whose target rises with every column."""

import argparse

import numpy as np
import xgboost


def train(seed, learning_rate, max_depth, monotone=False):
    random = np.random.default_rng(seed)
    x = random.uniform(size=(4500, 5))
    y = 4 * x[:, 0] * x[:, 1] + 2 * x[:, 2] ** 2 + x[:, 3] * x[:, 4]
    y += 0.4 * random.normal(size=len(y))
    params = {"learning_rate": learning_rate, "max_depth": max_depth, "seed": seed, "nthread": 1}
    if monotone:
        params["monotone_constraints"] = "(1,1,1,1,1)"
    model = xgboost.train(params, xgboost.DMatrix(x[:500], y[:500]), num_boost_round=100)
    return float(np.mean((model.predict(xgboost.DMatrix(x[500:])) - y[500:]) ** 2))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--learning-rate", type=float, default=0.3)
    parser.add_argument("--max-depth", type=int, default=6)
    parser.add_argument("--monotone", action="store_true")
    print(f"val_mse: {train(**vars(parser.parse_args()))}")
