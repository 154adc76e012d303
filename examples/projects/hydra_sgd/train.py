"""Linear regression by SGD, configured by Hydra."""

import logging

import hydra
import numpy as np


def train(cfg):
    random = np.random.default_rng(cfg.seed)
    truth, weights = random.choice([-1, 1], size=40), np.zeros(40)
    units = 1 if cfg.data.standardize else np.geomspace(1, 0.03, 40)

    def draw(rows):
        x = random.normal(size=(rows, 40))
        return x * units, x @ truth + 3 * random.normal(size=rows)

    x_val, y_val = draw(4000)
    for step in range(cfg.steps):
        x, y = draw(8)
        rate = cfg.optim.lr * (1 - step / cfg.steps)
        weights -= rate * x.T @ (x @ weights - y) / len(y)
        if np.abs(weights).max() > 1e6:
            raise FloatingPointError("training has diverged")
    return float(np.mean((x_val @ weights - y_val) ** 2))


@hydra.main(config_path=".", config_name="config", version_base=None)
def main(cfg):
    logging.getLogger(__name__).info("val_loss=%f", train(cfg))


if __name__ == "__main__":
    main()
