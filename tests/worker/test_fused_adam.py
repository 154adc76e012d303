import pytest
import torch

from holdsup._worker.fused_adam import update_fused
from holdsup._worker.torch_private import before_adam


def trained(make, update, layout):
    torch.manual_seed(0)
    weights = [layout(torch.randn(5, 7)).requires_grad_(), torch.randn(3, 2, requires_grad=True)]
    optimizer = make(weights, 0.1, betas=(0.7, 0.95), weight_decay=0.2)
    with before_adam(update):
        for step in range(8):
            optimizer.zero_grad()
            for weight in weights[: 1 if step == 3 else 2]:  # one misses a step
                weight.grad = torch.randn(weight.shape, dtype=weight.dtype)
            optimizer.step()
    return weights


@pytest.mark.parametrize("make", [torch.optim.Adam, torch.optim.AdamW])
@pytest.mark.parametrize(
    ("layout", "fused_steps"), [(torch.clone, 7), (torch.t, 0), (torch.Tensor.double, 0)]
)
def test_the_fused_update_is_that_of_torch(make, layout, fused_steps):
    was_fused = []

    def update(optimizer, group):
        was_fused.append(update_fused(optimizer, group))
        return was_fused[-1]

    expected = trained(make, lambda *_: False, layout)
    torch.testing.assert_close(trained(make, update, layout), expected)
    assert sum(was_fused) == fused_steps
