"""The runner for ideas: which trials share a stack, and what goes into their key."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pydantic import TypeAdapter

from holdsup._protocol.count import Count
from holdsup._protocol.trial import Outcome, Request, Trial, arm_key
from holdsup._report import Arm
from holdsup._runtime.bench import Bench
from holdsup._runtime.caching import CachingRunner, Job
from holdsup._worker.messages import Preflight, Stacking, TrialGroup
from holdsup._worker.task import Task

_COUNT = TypeAdapter(Count)


class IdeaRunner(CachingRunner):
    def __init__(self, preflight: Preflight, bench: Bench) -> None:
        super().__init__(preflight.setup, bench, bench.trainers)
        self._preflight, self._timeout = preflight, bench.options.trial_timeout
        self._unstacked: dict[str, str] = {}

    def note_engine(self, arm: Arm) -> None:
        """Write into an arm's record whether it was stacked throughout, and if not, why."""
        facts = self._preflight.arms[arm_key(arm.role, arm.name)]
        arm.engine_reason = facts.loop_reason or self._unstacked.get(arm.name)
        arm.engine = "stacked" if facts.stacking and not arm.engine_reason else "loop"

    def train(self, requests: Sequence[Request]) -> list[list[Outcome]]:
        results = super().train(requests)
        for request, outcomes in zip(requests, results, strict=True):
            if reason := next((o.unstacked for o in outcomes if o.unstacked), None):
                self._unstacked[request.arm.name] = f"in some rounds {reason}"
        return results

    def count(self, requests: Sequence[Request]) -> list[Count]:
        jobs = [_as_count(job) for request in requests for job in self.jobs(request)]
        counts = {key: self._read(key, _COUNT.validate_json) for key in map(self._key, jobs)}
        self._reused |= {key: 1 for key in counts if counts[key] and key not in self._trained}
        for job, count in self._counted([job for job in jobs if not counts[self._key(job)]]):
            counts[key := self._key(job)] = count
            self._store.keep_result(key, _COUNT.dump_json(count).decode())
            self._trained.add(key)
        return [found for job in jobs if (found := counts[self._key(job)])]

    def _counted(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, Count]]:
        return self._run(jobs)

    def jobs(self, request: Request) -> Iterator[Job]:
        arm, preflight = request.arm, self._preflight
        facts, baseline = preflight.arms[arm.key], preflight.arms["baseline"]
        # A control is defined in the idea's file, so it depends on the same files as the idea.
        track, code = preflight.track, baseline if facts is baseline else preflight.arms["idea"]
        scopes = track.fingerprint.syntax, track.fingerprint.syntax + code.trial_key
        for positions in _groups(request.trials, facts.stacking):
            trials = [request.trials[position] for position in positions]
            group = TrialGroup(arm.key, trials, facts.stacking is not None, arm.step_multiplier)
            # Regrouping a stack can change a score's last digits, so the key names all its trials.
            identity = [
                (preflight.setup.software, preflight.setup.device, preflight.setup.constant_rate),
                (preflight.track.fingerprint.syntax, facts.trial_key),
                baseline.fingerprint.syntax if any(trial.partner for trial in trials) else None,
                (group.stacked, group.step_multiplier),
                [(t.knobs, t.seed, t.purpose, t.partner, t.keep_weights) for t in trials],
            ]
            label = f"A trial of {arm.name} (seed {trials[0].seed}, {dict(trials[0].knobs)})"
            task = Task("holdsup._worker.training:train", group, label, self._timeout)
            yield Job(arm.key, positions, trials, identity, task, scopes)


def _as_count(job: Job) -> Job:
    task = replace(job.task, function="holdsup._worker.training:count")
    return replace(job, identity=["count", job.identity], task=task)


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
