"""The runs that an arm is owed, whatever the model says: each knob, tried on both sides.

A probe repeats a run on its seed with one knob moved. So it also shows, exactly, when a knob is
never read.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from holdsup._api.knob import Knob, Value
from holdsup._protocol.tuning.log import Log, Run
from holdsup._protocol.tuning.space import Knobs, Space

Round = list[tuple[Knobs, int]]
"""Settings to try, each with its seed."""

GENTLE = 3  # steps below a rate. A run that fails even there does not fail for its rate.
_STRIDE, _MOST_STRIDES = 3, 12  # the most steps from one probe to the next, and strides in a range
_NEAR = 1.5  # steps
_FINEST = 0.1  # steps
_WIDE_GAP = 2.1  # So many steps before a failure, the best value may still lie in between.
_FEW_SEEDS = 4
_HIGHER_RATES = 4  # On a plateau, the other knobs are tried at so many rates above the first.
_SWEEP = 0.25, 0.5, 0.75, 1


class Probes:
    """The pairs of runs that share a seed, by the knobs in which they differ."""

    def __init__(self, space: Space, log: Log) -> None:
        self._knobs, self._rate, self._log = space.knobs, space.rate, log
        self._pairs: dict[str, list[tuple[Run, Run]]] = defaultdict(list)
        self._matter: set[frozenset[str]] = set()

    def note(self, runs: Iterable[Run]) -> None:
        """Pair each of these new runs with those before it on its seed."""
        for run in runs:
            for other in self._log.by_seed[run.seed]:
                if other is run:
                    break
                moved = [name for name in self._knobs if run.knobs[name] != other.knobs[name]]
                if len(moved) == 1:
                    self._pairs[moved[0]] += (run, other), (other, run)
                if moved and not self._log.are_same(run, other):
                    self._matter.add(frozenset(moved))

    def unread(self, chosen: Knobs) -> set[str]:
        """The knobs that changed no score, alone or together, though tried out to both bounds."""
        silent = {
            name
            for name in self._knobs
            if frozenset([name]) not in self._matter and not list(self._values(name, chosen, 0))
        }
        return silent.difference(*(moved for moved in self._matter if moved <= silent))

    def around(self, setting: Knobs, names: Iterable[str], rise: float) -> Round:
        """The next probes of these knobs, on each side where the loss has not risen by `rise`."""
        probes = [{**setting, n: x} for n in names for x in self._values(n, setting, rise)]
        if not probes:
            return []
        seed = self._log.anchor(setting)
        return [(x, seed) for x in (setting, *probes) if not self._log.has(x, seed)]

    def of_all_knobs(self, chosen: Knobs, rise: float, rate_rise: float) -> Round:
        """First the rate, one run at a time, and then the other knobs together."""
        if round_ := self.around(chosen, [self._rate], rate_rise):
            return round_[:1]
        others = [name for name in self._knobs if name != self._rate]
        if self._has_risen(self._rate, chosen, -1, rate_rise):
            return self.around(chosen, others, rise)
        return self._off_a_plateau(others, rise)

    def _off_a_plateau(self, others: list[str], rise: float) -> Round:
        """If even the lowest rate is no worse, another knob may be why the arm does not learn.

        Mending that knob would not show at a rate that fails too, so the knobs are first followed
        at a gentle rate. That rate may be too low to learn at, as for SGD under AdamW's weight
        decay. So until a run improves, each knob's extremes are tried at higher rates too.
        """
        log, place = self._log, self._knobs[self._rate].place
        first = log.runs[0].knobs
        sweep = [run for run in log.runs if all(run.knobs[n] == first[n] for n in others)]

        def steps(run: Run) -> float:
            return place(run.knobs[self._rate]) - place(first[self._rate])

        gentle = min(sweep, key=lambda run: abs(steps(run) + GENTLE)).knobs
        if round_ := self.around(gentle, others, rise):
            return round_
        sound = [run for run in log.by_seed[log.anchor(gentle)] if log.is_sound(run)]
        # Once another knob has gained more than `rise`, no run of the sweep is near the best.
        best = min((run.loss for run in sound), default=0)
        plateau = [run for run in sweep if run in sound and run.loss <= best + rise]
        higher = sorted((run for run in plateau if steps(run) > 0), key=steps)
        for knobs, seed, _ in higher[:_HIGHER_RATES]:
            moved = ({**knobs, n: value} for n in others for value in _extremes(self._knobs[n]))
            if untried := [each for each in moved if not log.has(each, seed)]:
                return [(each, seed) for each in untried]
        return []

    def towards_a_cliff(self, chosen: Knobs, most: float) -> Round:
        """Halve the gap to a rate that fails, while the loss could fall across it by over `most`.

        It is taken to fall no faster there than it did on the way.
        """
        log, knob = self._log, self._knobs[self._rate]
        here = knob.place(chosen[self._rate])
        is_near = np.array([self._is_near(run.knobs, chosen) for run in log.runs])
        rates = log.places[:, 0]
        failed = rates[is_near & log.failed_for_their_setting()]
        if not (failed > here).any():
            return []
        cliff = failed[failed > here].min()
        brink = rates[is_near & log.sound & (rates < cliff)].max(initial=here)
        falls = [
            (low.loss - high.loss) / steps
            for low, high in self._pairs_for(self._rate, chosen)
            if high.knobs == chosen
            and (steps := here - knob.place(low.knobs[self._rate])) > 0
            and low.loss > high.loss
        ]
        probe = {**chosen, self._rate: knob.at((brink + cliff) / 2)}, log.anchor(chosen)
        is_open = cliff - brink > _FINEST and min(falls, default=0) * (cliff - brink) > most
        return [probe] if is_open and not log.has(*probe) else []

    def behind_switches(self, own: Iterable[str], unread: Iterable[str]) -> Round:
        """Try the unread ones of an idea's `own` knobs again, with each of the others moved.

        For example, a `strength` may be read only if `enabled` is true.
        """
        far = [name for name in unread if name in own]
        switched: dict[object, Run] = {}
        for run in self._log.sound_runs() if far else ():
            for name in (name for name in own if name not in far):
                if (value := run.knobs[name]) != self._knobs[name].default:
                    switched.setdefault((name, value) if self._knobs[name].choices else name, run)
        moves = [{name: _out(self._knobs[name], share) for name in far} for share in _SWEEP]
        moves = [move for index, move in enumerate(moves) if move not in moves[:index]]
        wanted = (({**run.knobs, **move}, run.seed) for run in switched.values() for move in moves)
        return [each for each in wanted if not self._log.has(*each)]

    def of_barren_seeds(self, chosen: Knobs) -> Round:
        """To learn whether a seed fails at any setting, try the chosen one, then a safe one."""
        log, knob = self._log, self._knobs[self._rate]
        if not (barren := log.barren_seeds()):
            return []
        gentle = knob.place(chosen[self._rate]) - GENTLE
        first = next((run.knobs for run in log.sound_runs()), chosen)
        safe, checks = {**first, self._rate: knob.at(gentle)}, []
        for seed in barren:
            like_safe = (
                x for x, *_ in log.by_seed[seed] if {**x, self._rate: safe[self._rate]} == safe
            )
            if all(knob.place(x[self._rate]) > gentle + 1 for x in like_safe):
                checks += [(x, seed) for x in (chosen, safe) if not log.has(x, seed)][:1]
        if not checks and len(barren) == len(set(log.seeds)) == 1:
            return [(chosen, barren[0] + 1)]
        return checks

    def _values(self, name: str, setting: Knobs, rise: float) -> Iterator[Value]:
        knob = self._knobs[name]
        tried = {setting[name], *(run.knobs[name] for run, _ in self._pairs_for(name, setting))}
        if knob.choices is not None:
            yield from (choice for choice in dict.fromkeys(knob.choices) if choice not in tried)
            return
        assert knob.low is not None and knob.high is not None
        here = knob.place(setting[name])
        stride = max(_STRIDE, (knob.place(knob.high) - knob.place(knob.low)) / _MOST_STRIDES)
        for side, bound in (1, knob.high), (-1, knob.low):
            if self._has_risen(name, setting, side, rise):
                continue
            out = {value: side * (knob.place(value) - here) for value in tried}
            if failures := [out[x] for x in self._failed_values(name, setting) if out[x] > 0]:
                brink = max(steps for steps in out.values() if steps < min(failures))
                if (value := knob.at(here + side * (brink + min(failures)) / 2)) not in tried:
                    yield value
            elif side * (knob.place(bound) - here) > (furthest := max(out.values())) + _FINEST:
                steps = max(1, min(3 * furthest, furthest + stride))
                while (value := knob.at(here + side * steps)) in tried:
                    steps *= 1.5  # a whole number has not moved yet
                yield value

    def _failed_values(self, name: str, setting: Knobs) -> set[Value]:
        """The values at which a run failed, while one that differed only in this knob did not."""
        pairs, is_sound = self._pairs_for(name, setting), self._log.is_sound
        return {far.knobs[name] for far, near in pairs if is_sound(near) and not is_sound(far)}

    def _has_risen(self, name: str, setting: Knobs, side: int, rise: float) -> bool:
        """Whether moving this knob away from `setting` has cost `rise`, or soon made a run fail."""
        place, log = self._knobs[name].place, self._log
        # Where all runs diverge, nothing is to be hoped of a still higher rate.
        is_hopeless = (name, side) == (self._rate, 1) and not log.sound.any()
        for far, near in self._pairs_for(name, setting):
            inner = max(side * place(x[name]) for x in (near.knobs, setting))
            if (steps := side * place(far.knobs[name]) - inner) <= 0:
                continue
            if log.is_sound(far) and far.loss > near.loss + rise:
                return True
            if is_hopeless or (log.is_sound(near) and not log.is_sound(far) and steps < _WIDE_GAP):
                return True
        return False

    def _pairs_for(self, name: str, setting: Knobs) -> list[tuple[Run, Run]]:
        """The best rate moves with the other knobs. Until the model has the runs to know how, the
        rate is probed anew when they have moved."""
        pairs = self._pairs[name]
        if name != self._rate or len(self._log.by_seed) > _FEW_SEEDS:
            return pairs
        if self._log.sound.any():  # Two failures may have had another cause than the rate.
            pairs = [pair for pair in pairs if any(map(self._log.is_sound, pair))]
        return [pair for pair in pairs if self._is_near(pair[0].knobs, setting)]

    def _is_near(self, one: Knobs, other: Knobs) -> bool:
        return all(
            abs(knob.place(one[name]) - knob.place(other[name])) < (1 if knob.choices else _NEAR)
            for name, knob in self._knobs.items()
            if name != self._rate
        )


def _extremes(knob: Knob) -> Sequence[Value]:
    """Both bounds, or every option of a choice."""
    return knob.choices or [end for end in (knob.low, knob.high) if end is not None]


def _out(knob: Knob, share: float) -> Value:
    """The value that lies this share of the way from the default to the further end."""
    start = knob.place(knob.default)
    end = max(_extremes(knob), key=lambda value: abs(knob.place(value) - start))
    return end if knob.choices or share == 1 else knob.at(start + share * (knob.place(end) - start))
