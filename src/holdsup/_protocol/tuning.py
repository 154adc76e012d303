"""Tuning: search each ladder, extend past its edge, refine by half steps, then hold a run-off."""

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from statistics import fmean

from holdsup._knob import WEIGHT_DECAY, Knob, Value
from holdsup._protocol.rules import FINALISTS, RUNOFF_SEEDS, SCREENING_SEEDS, STABILITY_SEEDS, Rules
from holdsup._protocol.trial import Contender, Plan, Trial, ask
from holdsup._report import Caution, Setting

Point = tuple[Value, ...]
"""One value for each of an arm's knobs."""

HALF_STEP, STEP = 1, 2  # in positions on a knob's ladder
_REACH = 3  # steps that a scan takes to each side, and an extension past the edge
_SHORT_LADDER = 17  # positions; a ladder no longer than this is scanned from end to end
_MOST_CLIMBS = 12


class Sweep:
    """The settings tried for one arm, and the search that picks the next ones."""

    def __init__(self, arm: Contender, rules: Rules, higher_is_better: bool) -> None:
        self.arm = arm
        self.rules = rules
        self._sign = -1 if higher_is_better else 1
        self._knobs = list(arm.knobs.values())
        self._scores: dict[Point, list[float]] = {}
        self._cut_short = False

    @property
    def chosen(self) -> dict[str, Value]:
        return self._named(self._winner()) if self._scores else {}

    @property
    def seeds_run(self) -> int:
        """On how many tuning seeds the chosen setting has run. The classic protocol has none."""
        return max(map(len, self._scores.values()), default=0) if self.rules.fair else 0

    def diverged(self, seeds: int) -> int:
        """How often the chosen setting diverged on the first so many tuning seeds."""
        return self._rank(self._winner(), seeds)[0] if seeds else 0

    def neighbours(self) -> list[dict[str, Value]]:
        """The settings half a step from the chosen one."""
        if not (self._scores and self.rules.fair):
            return []
        own = self._winner()
        return [self._named(point) for point in self._around(own, HALF_STEP) if point != own]

    def __len__(self) -> int:
        return len(self._scores)

    def settings(self) -> list[Setting]:
        return [
            Setting(knobs=self._named(point), scores=list(scores), mean=_finite_mean(scores))
            for point, scores in self._scores.items()
        ]

    def tune(self) -> Plan[None]:
        if not self._knobs:
            return
        start = tuple(knob.default for knob in self._knobs)
        # The first knob, the learning rate, matters most: the others are scanned at its best.
        yield from self._try([start, *self._line(start, 0)])
        if not self.rules.fair:
            return
        if self._rank(self._leader(), SCREENING_SEEDS)[0] == SCREENING_SEEDS:  # all diverged
            yield from self._try(self._line(start, 0, reach=len(self._knobs[0].ladder)))
        yield from self._scan_other_knobs()
        yield from self._climb()
        yield from self._try(self._around(self._leader(), HALF_STEP))
        yield from self._run_off()

    def match(self, idea: "Sweep") -> Plan[None]:
        """Give this arm the idea's chosen values too, and at least as many settings as it had."""
        if not (self._knobs and self.rules.fair):
            return
        own = self._winner()
        borrowed = tuple(
            idea.chosen[name] if name in idea.chosen and _admits(knob, idea.chosen[name]) else value
            for (name, knob), value in zip(self.arm.knobs.items(), own, strict=True)
        )
        known = {*self._scores, borrowed}
        untried = (point for point in self._outwards(own) if point not in known)
        yield from self._try(islice(untried, max(0, len(idea) - len(known))))
        yield from self._run_off(borrowed)

    def test_stability(self) -> Plan[None]:
        """Run the chosen setting on further tuning seeds, where a rare divergence may show."""
        if self._scores and self.rules.fair:
            yield from self._try([self._winner()], STABILITY_SEEDS)

    def _scan_other_knobs(self) -> Plan[None]:
        centre = self._leader()
        lines = [self._line(centre, axis) for axis in range(1, len(self._knobs))]
        yield from self._try(point for line in lines for point in line)
        best = [self._best([centre, *line])[axis] for axis, line in enumerate(lines, 1)]
        combined = (centre[0], *best)
        yield from self._try([combined, *self._around(combined, STEP)])

    def _climb(self) -> Plan[None]:
        """Step towards better settings until no neighbour of the best is untried."""
        for _ in range(_MOST_CLIMBS):
            leader = self._leader()
            nearby = [*self._around(leader, STEP), *self._past_edges(leader, _REACH)]
            if all(point in self._scores for point in nearby):
                return
            yield from self._try(nearby)
        self._cut_short = True

    def _run_off(self, *guests: Point) -> Plan[None]:
        finalists = sorted(self._scores, key=lambda point: self._rank(point, SCREENING_SEEDS))
        yield from self._try([*finalists[:FINALISTS], *guests], RUNOFF_SEEDS)
        for _ in range(_MOST_CLIMBS):  # more seeds may have moved the best to an edge
            if not (beyond := self._past_edges(self._winner(), 1)):
                return
            yield from self._try(beyond, RUNOFF_SEEDS)
        self._cut_short = True

    def _try(self, points: Iterable[Point], seeds: int = SCREENING_SEEDS) -> Plan[None]:
        first = self.rules.tuning_seeds.start
        wanted = [
            (point, seed)
            for point in dict.fromkeys(points)
            for seed in range(first + len(self._scores.get(point, ())), first + seeds)
        ]
        # The classic protocol tunes on the very runs that it then reports.
        fair = self.rules.fair
        trials = [Trial(self._named(p), s, "tuning" if fair else "evaluation") for p, s in wanted]
        outcomes = yield from ask(self.arm, trials)
        for (point, _), outcome in zip(wanted, outcomes, strict=True):
            self._scores.setdefault(point, []).append(outcome.score)

    def _rank(self, point: Point, seeds: int) -> tuple[int, float]:
        """Fewer divergences first, then the better mean."""
        scores = self._scores[point][:seeds]
        mean = _finite_mean(scores)
        return sum(not math.isfinite(x) for x in scores), 0 if mean is None else self._sign * mean

    def _best(self, points: Iterable[Point], seeds: int = SCREENING_SEEDS) -> Point:
        return min(points, key=lambda point: self._rank(point, seeds))  # a tie keeps the earlier

    def _leader(self) -> Point:
        return self._best(self._scores)

    def _winner(self) -> Point:
        seeds = max(map(len, self._scores.values()))
        return self._best((p for p, scores in self._scores.items() if len(scores) == seeds), seeds)

    def _named(self, point: Point) -> dict[str, Value]:
        return dict(zip(self.arm.knobs, point, strict=True))

    def _moved(self, point: Point, axis: int, by: int) -> Point:
        knob = self._knobs[axis]
        position = min(max(_position(knob, point[axis]) + by, 0), len(knob.ladder) - 1)
        return (*point[:axis], knob.ladder[position], *point[axis + 1 :])

    def _line(self, point: Point, axis: int, reach: int = _REACH) -> list[Point]:
        knob = self._knobs[axis]
        if knob.choices is not None:
            return [(*point[:axis], choice, *point[axis + 1 :]) for choice in knob.ladder]
        if len(knob.ladder) <= _SHORT_LADDER:
            reach = len(knob.ladder)
        return [self._moved(point, axis, STEP * k) for k in range(-reach, reach + 1)]

    def _ranges(self) -> list[int]:
        return [axis for axis, knob in enumerate(self._knobs) if knob.choices is None]

    def _around(self, point: Point, by: int) -> list[Point]:
        return [self._moved(point, axis, side * by) for axis in self._ranges() for side in (-1, 1)]

    def _past_edges(self, point: Point, steps: int) -> list[Point]:
        """Further rungs, on each side where nothing beyond `point` has been tried."""
        beyond = [
            self._moved(point, axis, side * STEP * k)
            for axis in self._ranges()
            for side, edge in ((-1, min), (1, max))
            if point[axis] == edge(tried[axis] for tried in self._scores)
            for k in range(1, steps + 1)
        ]
        return [other for other in beyond if other not in self._scores]

    def _outwards(self, centre: Point) -> Iterator[Point]:
        """Every setting on the ladders, nearest to `centre` first."""
        queue, seen = [centre], {centre}
        for point in queue:
            yield point
            for axis in range(len(self._knobs)):
                for near in (self._moved(point, axis, side * HALF_STEP) for side in (-1, 1)):
                    if near not in seen:
                        seen.add(near)
                        queue.append(near)

    def cautions(self) -> Iterator[Caution]:
        arm = self.arm.name
        if self._cut_short:
            message = f"{arm} was still improving when its tuning budget ran out."
            yield Caution(code="knob_at_edge", message=message)
        for axis, (name, value) in enumerate(self.chosen.items()):
            knob = self._knobs[axis]
            if self._has_no_effect(axis):
                message = f"{arm} scored the same for every {name}. Is that knob ever read?"
                yield Caution(code="knob_unused", message=message)
            elif _is_at_edge(knob, value):
                message = f"the best {name} of {arm}, {value}, is at the edge of its range."
                yield Caution(
                    code="knob_at_edge", message=message + " A better one may lie beyond."
                )

    def _has_no_effect(self, axis: int) -> bool:
        lines: dict[Point, list[tuple[float, ...]]] = {}
        for point, scores in self._scores.items():
            others = (*point[:axis], *point[axis + 1 :])
            lines.setdefault(others, []).append(tuple(scores[:SCREENING_SEEDS]))
        varied = [line for line in lines.values() if len(line) > 1]
        return bool(varied) and all(len(set(line)) == 1 for line in varied)


def expected_trials(knobs: Mapping[str, Knob], rules: Rules) -> int:
    """About how many trials it takes to tune these knobs."""
    if not knobs:
        return 0
    if not rules.fair:
        return SCREENING_SEEDS * len(next(iter(knobs.values())).ladder)
    # A range takes a scan, two half steps, and two more steps for each other knob that moves.
    per_range = 2 * _REACH + 2 + 2 * min(len(knobs) - 1, 1)
    settings = 1 + sum(len(k.ladder) - 1 if k.choices else per_range for k in knobs.values())
    return settings * SCREENING_SEEDS + min(settings, FINALISTS) * (RUNOFF_SEEDS - SCREENING_SEEDS)


def _finite_mean(scores: list[float]) -> float | None:
    finite = [score for score in scores if math.isfinite(score)]
    return fmean(finite) if finite else None


def _position(knob: Knob, value: Value) -> int:
    """Where `value` stands on the ladder; a borrowed value may lie between two positions."""
    if value in knob.ladder:
        return knob.ladder.index(value)
    return min(range(len(knob.ladder)), key=lambda i: abs(float(knob.ladder[i]) - float(value)))


def _admits(knob: Knob, value: Value) -> bool:
    if knob.choices is not None:
        return value in knob.choices
    low, high = float(knob.ladder[0]), float(knob.ladder[-1])
    return type(value) is type(knob.ladder[0]) and low <= float(value) <= high


def _is_at_edge(knob: Knob, value: Value) -> bool:
    if knob.choices is not None:
        return False
    if value == knob.ladder[0]:  # nothing lies beyond zero, and the least decay is as good as none
        return value != 0 and knob != WEIGHT_DECAY
    return value == knob.ladder[-1]
