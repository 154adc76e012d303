"""Importing this pays for torch's first optimizer, which takes seconds that no trial should."""

import torch

torch.optim.SGD([torch.zeros(1, requires_grad=True)])
