"""What every tuner shares: an arm's tried settings, and how they rank. Also the simplest tuner."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from statistics import fmean

from holdsup._api.knob import Value
from holdsup._protocol.trial import ArmSpec, Plan, StudySpec, Trial, ask
from holdsup._report import Caution, Setting

Point = tuple[Value, ...]
"""One value for each of an arm's knobs."""
Scores = Sequence[float | None]
"""None is a run that diverged."""


def finite_mean(scores: Scores) -> float | None:
    finite = [score for score in scores if score is not None]
    return fmean(finite) if finite else None


def rank(scores: Scores, higher_is_better: bool) -> tuple[int, float]:
    """Lowest for the best setting: fewer divergences first, then the better mean."""
    return scores.count(None), (-1 if higher_is_better else 1) * (finite_mean(scores) or 0)


def divergences(baseline: Scores, idea: Scores, most: int) -> tuple[int, int]:
    """Of two chosen settings, on up to `most` tuning seeds that both have run."""
    seeds = min(most, len(baseline), len(idea))
    return baseline[:seeds].count(None), idea[:seeds].count(None)


class Tuner(ABC):
    def __init__(self, arm: ArmSpec, spec: StudySpec) -> None:
        self.arm, self._spec, self._protocol = arm, spec, spec.rules.protocol
        self._knobs = list(arm.knobs.values())
        self._scores: dict[Point, list[float | None]] = {}

    @abstractmethod
    def expected_trials(self) -> int: ...

    @abstractmethod
    def tune(self) -> Plan[None]: ...

    def match(self, idea: "Tuner") -> Plan[None]:
        """Make up for whatever more the idea was tuned."""
        yield from ()

    def neighbours(self) -> list[dict[str, Value]]:
        """The settings beside the chosen one."""
        return []

    def test_stability(self) -> Plan[None]:
        """Run the chosen setting on further tuning seeds, where a rare divergence may show."""
        if self._scores:
            yield from self._try([self._winner()], self._protocol.stability_seeds)

    @property
    def chosen(self) -> dict[str, Value]:
        return self._named(self._winner()) if self._scores else {}

    @property
    def chosen_scores(self) -> Scores:
        return self._scores[self._winner()] if self._scores else []

    def __len__(self) -> int:
        return len(self._scores)

    def settings(self) -> list[Setting]:
        return [
            Setting(knobs=self._named(point), scores=scores, mean=finite_mean(scores))
            for point, scores in self._scores.items()
        ]

    def cautions(self) -> Iterator[Caution]:
        for axis, name in enumerate(self.chosen):
            if self._has_no_effect(axis):
                message = (
                    f"{self.arm.name} scored the same for every {name}. Is that knob ever read?"
                )
                yield Caution(code="knob_unused", message=message)

    def _has_no_effect(self, axis: int) -> bool:
        lines: dict[Point, list[Scores]] = {}
        for point, scores in self._scores.items():
            others = (*point[:axis], *point[axis + 1 :])
            lines.setdefault(others, []).append(tuple(scores[: self._protocol.scan_seeds]))
        varied = [line for line in lines.values() if len(line) > 1]
        return bool(varied) and all(len({*line}) == 1 and None not in line[0] for line in varied)

    def _try(self, points: Iterable[Point], seeds: int | None = None) -> Plan[None]:
        """Bring each point up to so many tuning seeds; by default, those of a scan."""
        first = self._spec.rules.tuning_seeds.start
        last = first + (self._protocol.scan_seeds if seeds is None else seeds)
        wanted = [
            (point, seed)
            for point in dict.fromkeys(points)
            for seed in range(first + len(self._scores.get(point, ())), last)
        ]
        on_test = self._protocol.tunes_on == "test"
        trials = [
            Trial(self._named(p), s, "evaluation" if on_test else "tuning") for p, s in wanted
        ]
        for (point, _), outcome in zip(wanted, (yield from ask(self.arm, trials)), strict=True):
            score = outcome.score if math.isfinite(outcome.score) else None
            self._scores.setdefault(point, []).append(score)

    def _ranked(self, points: Iterable[Point], seeds: int | None = None) -> list[Point]:
        """Best first. A tie keeps the earlier."""
        seeds, higher = seeds or self._protocol.scan_seeds, self._spec.tuning_higher_is_better
        return sorted(points, key=lambda point: rank(self._scores[point][:seeds], higher))

    def _winner(self) -> Point:
        seeds = max(map(len, self._scores.values()))
        return self._ranked((p for p, s in self._scores.items() if len(s) == seeds), seeds)[0]

    def _named(self, point: Point) -> dict[str, Value]:
        return dict(zip(self.arm.knobs, point, strict=True))


class GridTuner(Tuner):
    """A few learning rates and no weight decay, with the other knobs at their defaults."""

    def expected_trials(self) -> int:
        return self._protocol.scan_seeds * len(self._grid())

    def tune(self) -> Plan[None]:
        yield from self._try(self._grid() if self._knobs else ())

    def _grid(self) -> list[Point]:
        fixed = {"lr": self._spec.grid_rates, "weight_decay": [0.0]}
        return list(product(*(fixed.get(name, [k.default]) for name, k in self.arm.knobs.items())))
