"""The lab for ideas: which trials share a stack, and what goes into their key."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from holdsup._bench.survey import Order, Stacking, Survey
from holdsup._executors import Executor, Task
from holdsup._lab import Job, StoredLab
from holdsup._progress import Meter
from holdsup._protocol.trial import Outcome, Request, Trial
from holdsup._report import ArmRole
from holdsup._store import Store

# A baseline this small keeps its weights even unasked, for a later idea's signature to use.
_SMALL_MODEL = 50_000


class IdeaLab(StoredLab):
    def __init__(
        self, survey: Survey, store: Store, executor: Executor, meter: Meter, timeout: float | None
    ) -> None:
        super().__init__(survey.setup, store, executor, meter)
        self._survey, self._timeout = survey, timeout
        self._unstacked: dict[str, str] = {}

    def engine_of(self, name: str, role: ArmRole) -> tuple[bool, str | None]:
        """Whether an arm was stacked throughout, and if not, why."""
        facts = self._survey.arms[self._index(name, role)]
        reason = facts.loop_reason or self._unstacked.get(name)
        return facts.stacking is not None and reason is None, reason

    def _index(self, name: str, role: ArmRole) -> int:
        return 0 if role == "equal_cost" else [arm.name for arm in self._survey.arms].index(name)

    def train(self, requests: Sequence[Request]) -> list[list[Outcome]]:
        results = super().train(requests)
        for request, outcomes in zip(requests, results, strict=True):
            if reason := next((o.unstacked for o in outcomes if o.unstacked), None):
                self._unstacked[request.arm.name] = f"in some rounds {reason}"
        return results

    def jobs(self, request: Request) -> Iterator[Job]:
        arm, survey = request.arm, self._survey
        index = self._index(arm.name, arm.role)
        facts = survey.arms[index]
        keep_weights = arm.role == "baseline" and request.trials[0].purpose == "evaluation"
        keep_weights &= facts.parameters <= _SMALL_MODEL or survey.arms[1].has_signature
        for positions in _groups(request.trials, facts.stacking):
            trials = [request.trials[position] for position in positions]
            order = Order(index, trials, facts.stacking is not None, arm.stretch, keep_weights)
            # Regrouping a stack can move scores in their last digits, so it is all in the key.
            identity = [
                survey.setup.software,
                survey.setup.device,
                survey.setup.classic,
                survey.track.fingerprint,
                facts.fingerprint,
                survey.arms[0].fingerprint if any(trial.partner for trial in trials) else None,
                replace(order, arm=0),
            ]
            label = f"A trial of {arm.name} (seed {trials[0].seed}, {dict(trials[0].knobs)})"
            yield Job(
                positions,
                identity,
                Task("holdsup._training.jobs:train", order, label, self._timeout),
            )


def _groups(trials: Sequence[Trial], stacking: Stacking | None) -> Iterator[list[int]]:
    """The positions of the trials that share a stack."""
    if stacking is None:
        yield from ([position] for position in range(len(trials)))
        return
    alike = defaultdict(list)
    for position, trial in enumerate(trials):
        alike[repr([trial.knobs[name] for name in stacking.shared_knobs])].append(position)
    for positions in alike.values():
        size = math.ceil(len(positions) / math.ceil(len(positions) / stacking.size))
        yield from (positions[start : start + size] for start in range(0, len(positions), size))
