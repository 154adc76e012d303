"""The peer to beat: a plain serial PyTorch script. Run alone, it does the classic 40 trainings.

    python benchmarks/plain_loop.py TRACK

It borrows only the track's data and model from holdsup.
"""

import pkgutil
import sys

import torch
from torch.nn import functional as F

from holdsup._tracks import HOMES
from holdsup._worker.workload import Workload


def workload_of(name):
    return Workload(pkgutil.resolve_name(HOMES[name])())


def train(workload, seed, lr, strength=0.0, cosine=True):
    (x, y), model = workload.splits(seed).train, workload.base_model(seed)
    criterion = F.mse_loss if y.is_floating_point() else F.cross_entropy
    optimizer = torch.optim.AdamW(model.parameters(), lr=lr)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, workload.steps(seed))
    for _ in range(workload.track.epochs):
        for rows in torch.randperm(len(x)).split(workload.track.batch_size):
            optimizer.zero_grad()
            prediction = model(x[rows])
            loss = criterion(prediction, y[rows])
            (loss + strength * prediction.square().mean() if strength else loss).backward()
            optimizer.step()
            if cosine:
                schedule.step()
    with torch.no_grad():
        x, y = workload.splits(seed).validation
        return criterion(model(x), y).item()


if __name__ == "__main__":
    torch.set_num_threads(1)  # the fastest setting for models this small
    workload = workload_of(sys.argv[1])
    for strength in (0.0, 0.01):
        sweep = {
            lr: sum(train(workload, seed, lr, strength, cosine=False) for seed in range(4))
            for lr in (0.0015, 0.003, 0.006)
        }
        best = min(sweep, key=sweep.get)
        print([train(workload, seed, best, strength, cosine=False) for seed in range(8)])
