"""The fair tuner: scan each ladder, extend past its edge, refine by half steps, hold a run-off."""

from collections.abc import Iterator
from itertools import islice

from holdsup._api.knob import WEIGHT_DECAY, Knob, Value
from holdsup._protocol.trial import Plan
from holdsup._protocol.tuning import Point, Tuner
from holdsup._report import Caution

HALF_STEP, STEP = 1, 2  # in positions on a knob's ladder
_REACH = 3  # steps that a scan takes to each side, and an extension past the edge
_SHORT_LADDER = 17  # positions; a ladder no longer than this is scanned from end to end
_MOST_CLIMBS = 12
_FINALISTS = 3


class LadderTuner(Tuner):
    _cut_short = False

    def expected_trials(self) -> int:
        if not (knobs := self._knobs):
            return 0
        # A range takes a scan, two half steps, and two more steps for each other knob that moves.
        per_range = 2 * _REACH + 2 + 2 * min(len(knobs) - 1, 1)
        settings = 1 + sum(len(k.ladder) - 1 if k.choices else per_range for k in knobs)
        scan, runoff = self._protocol.scan_seeds, self._protocol.runoff_seeds
        return settings * scan + min(settings, _FINALISTS) * (runoff - scan)

    def tune(self) -> Plan[None]:
        if not self._knobs:
            return
        start = tuple(knob.default for knob in self._knobs)
        # The first knob, the learning rate, matters most: the others are scanned at its best.
        yield from self._try([start, *self._line(start, 0)])
        if all(score is None for score in self._scores[self._leader()]):
            yield from self._try(self._line(start, 0, reach=len(self._knobs[0].ladder)))
        yield from self._scan_other_knobs()
        yield from self._climb()
        yield from self._try(self._around(self._leader(), HALF_STEP))
        yield from self._run_off()

    def match(self, idea: Tuner) -> Plan[None]:
        """Give this arm the idea's chosen values too, and at least as many settings as it had."""
        if not self._knobs:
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

    def neighbours(self) -> list[dict[str, Value]]:
        """The settings half a step from the chosen one."""
        if not self._scores:
            return []
        own = self._winner()
        return [self._named(point) for point in self._around(own, HALF_STEP) if point != own]

    def _scan_other_knobs(self) -> Plan[None]:
        centre = self._leader()
        lines = [self._line(centre, axis) for axis in range(1, len(self._knobs))]
        yield from self._try(point for line in lines for point in line)
        best = [self._ranked([centre, *line])[0][axis] for axis, line in enumerate(lines, 1)]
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
        seeds = self._protocol.runoff_seeds
        yield from self._try([*self._ranked(self._scores)[:_FINALISTS], *guests], seeds)
        for _ in range(_MOST_CLIMBS):  # more seeds may have moved the best to an edge
            if not (beyond := self._past_edges(self._winner(), 1)):
                return
            yield from self._try(beyond, seeds)
        self._cut_short = True

    def _leader(self) -> Point:
        return self._ranked(self._scores)[0]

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
        yield from super().cautions()
        for axis, (name, value) in enumerate(self.chosen.items()):
            if _is_at_edge(self._knobs[axis], value) and not self._has_no_effect(axis):
                edge = f"the best {name} of {arm}, {value}, is at the edge of its range."
                yield Caution(code="knob_at_edge", message=f"{edge} A better one may lie beyond.")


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
