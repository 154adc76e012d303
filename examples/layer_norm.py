"""An architecture change."""

from torch import nn

import holdsup


class LayerNorm(holdsup.Idea):
    """Normalise the features that enter the last layer."""

    def model(self, base):
        *body, head = base  # for the tracks whose model is an nn.Sequential
        return nn.Sequential(*body, nn.LayerNorm(head.in_features), head)
