"""A linear model, trained by Hugging Face's Trainer. It takes Trainer's own flags."""

import torch
from transformers import HfArgumentParser, Trainer, TrainingArguments, set_seed

DEFAULTS = {
    "per_device_train_batch_size": 4,
    "per_device_eval_batch_size": 2000,
    "num_train_epochs": 1,
    "eval_strategy": "epoch",
    "report_to": "none",
    "use_cpu": True,
}


class Regression(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(16, 1)

    def forward(self, x, labels):
        return {"loss": (self.linear(x)[:, 0] - labels).square().mean()}


def train(flags=None):
    parser = HfArgumentParser(TrainingArguments)
    parser.set_defaults(**DEFAULTS)
    (arguments,) = parser.parse_args_into_dataclasses(flags)
    set_seed(arguments.seed)
    x = torch.randn(2600, 16)
    y = x.sum(dim=1) + torch.randn(2600)
    y[:600:20] += 40 * torch.randn(30).sign()  # One training label in twenty is far off.
    rows = [{"x": each, "labels": label} for each, label in zip(x, y, strict=True)]
    trainer = Trainer(Regression(), arguments, train_dataset=rows[:600], eval_dataset=rows[600:])
    trainer.train()
    return trainer


if __name__ == "__main__":
    train()
