"""Linear regression by SGD, configured by Hydra."""

import logging
import math

import hydra
import numpy as np


def train(cfg):
    random = np.random.default_rng(cfg.seed)
    scales = np.geomspace(1, 0.2, 40)
    truth, weights = random.normal(size=40), np.zeros(40)

    def draw(rows):
        x = random.normal(size=(rows, 40)) * scales
        return x, x @ truth + 0.5 * random.normal(size=rows)

    x_val, y_val = draw(4000)
    for step in range(cfg.steps):
        x, y = draw(4)
        decay = (1 + math.cos(math.pi * step / cfg.steps)) / 2
        rate = cfg.optim.lr * (decay if cfg.optim.schedule == "cosine" else 1)
        weights -= rate * x.T @ (x @ weights - y) / len(y)
        if np.abs(weights).max() > 1e6:
            raise FloatingPointError("training has diverged")
    return float(np.mean((x_val @ weights - y_val) ** 2))


@hydra.main(config_path=".", config_name="config", version_base=None)
def main(cfg):
    logging.getLogger(__name__).info("val_loss=%f", train(cfg))


if __name__ == "__main__":
    main()
