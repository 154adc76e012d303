"""A surface around one setting, in terms of knobs and scores."""

from collections.abc import Collection

import numpy as np

from holdsup._api.knob import Knob, Value
from holdsup._protocol.surface import CLEAR, Warp, line, robust_surface
from holdsup._protocol.tuning import Knobs, Tried, sample
from holdsup._report import KnobCurve
from holdsup._stats import Floats


class Fit:
    def __init__(
        self,
        knobs: dict[str, Knob],
        setting: Knobs,
        widths: dict[str, float],
        tried: list[Tried],
        sign: int,
    ) -> None:
        self._knobs, self._setting, self._widths = knobs, setting, widths
        self._tried, self._sign = tried, sign
        losses = sign * np.array([trial.score for trial in tried])
        self._warp = Warp(losses)
        self._points = np.transpose([self.places(n, [t.knobs[n] for t in tried]) for n in knobs])
        self.centre = np.concatenate([self.places(name, [setting[name]]) for name in knobs])
        choices = {axis: len(k.choices) for axis, k in enumerate(knobs.values()) if k.choices}
        seeds = [trial.seed for trial in tried]
        self.surface = robust_surface(self._points, self._warp(losses), seeds, choices)

    def places(self, name: str, values: list[Value]) -> Floats:
        knob = self._knobs[name]
        known = {value: knob.place(value) for value in {*values}}
        places = np.array([known[value] for value in values], dtype=float)
        if knob.choices is not None:
            return places
        return np.asarray((places - knob.place(self._setting[name])) / self._widths[name])

    def options(self, name: str, reach: float, grain: int = 16) -> list[Value]:
        """A knob's values within so many widths, the present one first."""
        knob, here = self._knobs[name], self._setting[name]
        if knob.choices is not None:
            return list(dict.fromkeys([here, *knob.choices]))
        offsets = [k / grain * reach * self._widths[name] for k in range(-grain, grain + 1) if k]
        return list(dict.fromkeys([here, *(knob.at(knob.place(here) + x) for x in offsets)]))

    def score_and_regret(
        self, held: Collection[str], beaten: Collection[tuple[str, Value]], point: Floats
    ) -> tuple[float, float]:
        candidates = [
            self.places(
                name,
                [x for x in self.options(name, name not in held) if (name, x) not in beaten],
            )
            for name in self._knobs
        ]
        height = self.surface(point[None])[0]
        loss, best = self._warp.back([height, height - self.surface.regret(point, candidates)])
        return float(self._sign * loss), float(loss - best)

    def matters(self, name: str, reach: float) -> bool:
        """Whether the score is clearly worse at some value within so many widths."""
        axis, places = list(self._knobs).index(name), self.places(name, self.options(name, reach))
        gains, errors = self.surface.gains(self.centre, line(self.centre, axis, places))
        return bool((gains < -CLEAR * errors).any())

    def curve(self, name: str) -> KnobCurve:
        axis, knob = list(self._knobs).index(name), self._knobs[name]

        def scores(
            values: list[Value], residuals: Floats | float = 0.0
        ) -> list[tuple[Value, float | None]]:
            heights = self.surface(line(self.centre, axis, self.places(name, values))) + residuals
            return list(zip(values, (self._sign * self._warp.back(heights)).tolist(), strict=True))

        near = np.flatnonzero(self.surface.nearness > 0.3)
        shown = near[sample(len(near))]
        residuals = np.where(self.surface.lost, np.nan, self.surface.residuals)[shown]
        return KnobCurve(
            knob=name,
            fitted=scores(sorted(self.options(name, 2, grain=8), key=knob.place)),
            trials=scores([self._tried[k].knobs[name] for k in shown], residuals),
        )
