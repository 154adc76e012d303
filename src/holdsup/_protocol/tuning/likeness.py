"""Whether an arm is the baseline over again, as an idea is that changes nothing."""

import math

from holdsup._protocol.tuning.log import Log
from holdsup._protocol.tuning.probes import Round
from holdsup._protocol.tuning.space import Knobs, Space


def scores_alike(own: Log, baseline: Log) -> bool:
    """Whether the arms have run the same setting on some seed, and always scored the same there."""
    ties = 0
    for run in own.runs:
        for other in baseline.by_seed.get(run.seed, ()):
            both_diverged = math.isnan(run.loss) and math.isnan(other.loss)
            if other.knobs.items() <= run.knobs.items() and not both_diverged:
                if not own.are_same(run, other):
                    return False
                ties += 1
    return ties > 0


def replays(own: Log, chosen: Knobs, baseline: Log, space: Space) -> Round:
    """The baseline's runs that the arm must match too. `space` is the baseline's.

    An idea may act only at another rate, with another option of a choice, or far along any knob,
    as a new rule for clipping does only where the limit is low.
    """
    free = {space.rate, *(name for name, knob in space.knobs.items() if knob.choices)}
    fixed = [name for name in space.knobs if name not in free]
    runs = [run for run in baseline.runs if all(run.knobs[n] == chosen[n] for n in fixed)]
    runs += [baseline.runs[k] for k in (*baseline.places.argmax(0), *baseline.places.argmin(0))]
    wanted = {(run.seed, *run.knobs.values()): ({**chosen, **run.knobs}, run.seed) for run in runs}
    return [each for each in wanted.values() if not own.has(*each)]
