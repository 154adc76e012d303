import torch

import holdsup


class Line(holdsup.Track):
    epochs, batch_size, lr = 2, 16, 0.08

    def data(self, seed):
        return [(x, 2 * x[:, :1]) for x in (torch.rand(32, 2) for _ in range(3))]

    def model(self):
        return torch.nn.Linear(2, 1)
