"""Boosted trees on a table whose target is partly linear."""

import argparse

import numpy as np
import xgboost


def train(seed, learning_rate, max_depth, linear_start=False):
    random = np.random.default_rng(seed)
    x = random.normal(size=(5000, 8))
    y = x.sum(axis=1) + np.abs(x[:, 0]) + 0.7 * random.normal(size=len(x))
    if linear_start:  # The trees then fit only what a linear model leaves.
        y -= x @ np.linalg.lstsq(x[:1000], y[:1000])[0]
    params = {"learning_rate": learning_rate, "max_depth": max_depth, "seed": seed, "nthread": 1}
    model = xgboost.train(params, xgboost.DMatrix(x[:1000], y[:1000]), num_boost_round=60)
    return float(np.mean((model.predict(xgboost.DMatrix(x[1000:])) - y[1000:]) ** 2))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--learning-rate", type=float, default=0.3)
    parser.add_argument("--max-depth", type=int, default=6)
    parser.add_argument("--linear-start", action="store_true")
    print(f"val_mse: {train(**vars(parser.parse_args()))}")
