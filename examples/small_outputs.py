"""A loss term."""

import holdsup


class SmallOutputs(holdsup.Idea):
    """Penalise large outputs."""

    strength: float = holdsup.knob(0.01, low=1e-4, high=1.0)

    def loss(self, model, batch):
        prediction = model(batch.x)
        return batch.criterion(prediction, batch.y) + self.strength * prediction.square().mean()
