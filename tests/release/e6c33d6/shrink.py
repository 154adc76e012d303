import holdsup


class Shrink(holdsup.Idea):
    """Penalise large outputs."""

    def loss(self, model, batch):
        return super().loss(model, batch) + model(batch.x).square().mean()

    def toy(self):
        yield holdsup.Check("a fit to 1 shrinks by half", 1 / (1 + 1), predicted=0.5, atol=0)
