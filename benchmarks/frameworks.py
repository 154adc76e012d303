"""Does `compare` read the scores that real training frameworks write?

    pip install transformers accelerate lightning stable-baselines3
    python benchmarks/frameworks.py [FOLDER]   # the runs are kept in FOLDER, if it is given

Two arms are trained on six seeds with each framework, which makes eight folders: Trainer's
checkpoints, its TensorBoard logs, and both; Lightning's CSV, TensorBoard and printed table; and
Stable-Baselines3's logger and monitors. In each, `compare` must find the arms, the seeds and
exactly the scores that the framework returned.
"""

import contextlib
import io
import logging
import sys
import tempfile
import warnings
from importlib.metadata import version
from itertools import product
from pathlib import Path

import numpy as np
import torch
from common import Results, table

import holdsup

RATES = {"baseline": 1e-3, "faster": 1e-2}
SEEDS = range(6)
TOLERANCE = 1e-6  # TensorBoard stores float32, and Stable-Baselines3's monitor 6 decimals


def rows(seed):
    x = torch.randn(96, 4, generator=torch.Generator().manual_seed(seed))
    pairs = [{"x": row, "labels": row.sum()[None]} for row in x]
    return pairs[:64], pairs[64:]


def trainer(root, arm, seed):
    from transformers import Trainer, TrainingArguments, set_seed

    class Model(torch.nn.Linear):
        def forward(self, x, labels):
            return {"loss": (super().forward(x) - labels).square().mean()}

    # Three layouts: only checkpoints (the default), only TensorBoard logs in a folder whose name
    # does not give the seed, and both.
    for folder, saves, logs in (
        (root / "trainer" / arm / f"seed_{seed}", "steps", "none"),
        (root / "trainer-tensorboard" / f"{arm}-{seed + 1}", "no", "tensorboard"),
        (root / "trainer-both" / f"{arm}-seed{seed}", "steps", "tensorboard"),
    ):
        set_seed(seed)
        arguments = TrainingArguments(
            folder,
            seed=seed,
            learning_rate=RATES[arm],
            max_steps=12,
            eval_strategy="steps",
            eval_steps=4,
            save_strategy=saves,
            save_steps=4,
            report_to=logs,
            disable_tqdm=True,
            use_cpu=True,
        )
        train, validation = rows(seed)
        run = Trainer(Model(4, 1), arguments, train_dataset=train, eval_dataset=validation)
        run.train()
        yield folder.relative_to(root).parts[0], "eval_loss", run.evaluate()["eval_loss"]


def lightning(root, arm, seed):
    import lightning as pl
    from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger

    class Model(pl.LightningModule):
        def __init__(self, method, seed):
            super().__init__()
            self.save_hyperparameters()
            self.layer = torch.nn.Linear(4, 1)

        def training_step(self, batch, index, name="train_loss"):
            loss = (self.layer(batch["x"]) - batch["labels"]).square().mean()
            self.log(name, loss)
            return loss

        def validation_step(self, batch, index):
            self.training_step(batch, index, "val_loss")

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), RATES[self.hparams.method])

    pl.seed_everything(seed)
    # The TensorBoard logger puts both arms in one folder, so only hparams.yaml tells them apart.
    loggers = CSVLogger(root / "lightning", arm), TensorBoardLogger(root / "lightning-tensorboard")
    quiet = {"enable_progress_bar": False, "enable_model_summary": False}
    run = pl.Trainer(
        max_epochs=3, logger=loggers, log_every_n_steps=2, enable_checkpointing=False, **quiet
    )
    model = Model(arm, seed)
    train, validation = (torch.utils.data.DataLoader(each, 8) for each in rows(seed))
    run.fit(model, train, validation)
    score = run.callback_metrics["val_loss"].item()
    yield "lightning", "val_loss", score
    yield "lightning-tensorboard", "val_loss", score

    run = pl.Trainer(logger=False, **quiet)
    log = root / "lightning-printed" / arm / f"seed{seed}.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("w", encoding="utf-8") as file, contextlib.redirect_stdout(file):
        (returned,) = run.validate(model, validation)
    yield "lightning-printed", "val_loss", returned["val_loss"]


def stable_baselines(root, arm, seed):
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.logger import configure

    name = f"{arm}/seed_{seed}"
    env = make_vec_env("CartPole-v1", 2, seed, monitor_dir=str(root / "sb3-monitor" / name))
    model = PPO("MlpPolicy", env, RATES[arm], n_steps=64, n_epochs=2, seed=seed, device="cpu")
    model.set_logger(configure(str(root / "sb3" / name), ["csv", "tensorboard"]))
    model.learn(512)
    env.close()
    score = np.mean([episode["r"] for episode in model.ep_info_buffer])
    yield "sb3", "rollout/ep_rew_mean", score
    yield "sb3-monitor", "rollout/ep_rew_mean", score


def main(root):
    results = Results(__file__)
    torch.set_num_threads(1)
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    returned = {}
    with contextlib.redirect_stdout(io.StringIO()):
        for train, arm, seed in product((trainer, lightning, stable_baselines), RATES, SEEDS):
            for folder, metric, score in train(root, arm, seed):
                returned.setdefault((folder, metric), []).append(score)

    lines, is_right = [], True
    for (folder, metric), scores in returned.items():
        report = holdsup.compare(root / folder, metric=metric)
        (c,) = report.comparisons
        error = np.abs(np.array(c.baseline_scores + c.idea_scores) / scores - 1).max()
        is_right &= (c.baseline, c.idea, c.seeds) == (*RATES, [*SEEDS]) and error < TOLERANCE
        codes = ", ".join(warning.code for warning in report.warnings)
        lines.append([folder, len(scores), f"{error:.0e}", c.effect, codes])
    header = "Folder", "Runs", "Largest relative error", "Effect", "Warnings"
    versions = (f"{p} {version(p)}" for p in ("transformers", "lightning", "stable-baselines3"))
    paragraphs = table(header, lines), f"With {', '.join(versions)}."
    results.publish("Scores read from each folder", *paragraphs, is_full=is_right)
    if not is_right:
        raise SystemExit("compare did not read what the frameworks returned.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
