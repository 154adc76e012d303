"""A plain PyTorch script, with optional weight averaging. It knows nothing of holdsup."""

import argparse

import torch
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--seed", type=int, required=True)
parser.add_argument("--lr", type=float, default=0.05)
parser.add_argument("--ema", type=float, default=0.0)
options = parser.parse_args()
torch.manual_seed(options.seed)


def draw(rows):
    x = torch.randn(rows, 4)
    return x, (x[:, :1] * x[:, 1:2]).sin() + x[:, 2:3] + 0.3 * torch.randn(rows, 1)


validation, test = draw(2000), draw(2000)
model = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 1))
weights = list(model.parameters())
averages = [weight.detach().clone() for weight in weights]
for _ in range(400):
    x, y = draw(16)
    gradients = torch.autograd.grad(nn.functional.mse_loss(model(x), y), weights)
    with torch.no_grad():
        for weight, gradient, average in zip(weights, gradients, averages, strict=True):
            weight -= options.lr * gradient
            average.lerp_(weight, 1 - options.ema)

with torch.no_grad():
    for weight, average in zip(weights, averages, strict=True):
        weight.copy_(average)
    for name, (x, y) in {"val_loss": validation, "test_loss": test}.items():
        print(f"{name}={nn.functional.mse_loss(model(x), y).item()}")
