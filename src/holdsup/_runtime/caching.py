"""A runner that trains nothing twice: it joins a study to the store and to an executor."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import ConfigDict, TypeAdapter

from holdsup._digest import digest
from holdsup._errors import HoldsupError
from holdsup._protocol.count import Count
from holdsup._protocol.trial import Outcome, Request, Trial
from holdsup._runtime.bench import Bench
from holdsup._runtime.deadline import Deadline
from holdsup._runtime.executors import Executor
from holdsup._runtime.freshness import Scope
from holdsup._text import plural
from holdsup._worker.task import Task

_T = TypeVar("_T")
_OUTCOMES = TypeAdapter(list[Outcome], config=ConfigDict(arbitrary_types_allowed=True))
_VARIES = "varies"
# A stored score has changed if it lies this many times further from a replay than two replays lie
# from each other. Noise alone does that once in 370.
_JITTER = 200
# By chance, eight replays all land on the same side of their stored scores once in 128.
_MOST_REPLAYS = 8


@dataclass(frozen=True)
class Job:
    """Trials that are trained, and stored, together."""

    arm: str
    positions: Sequence[int]
    """Which trials of the request these are."""
    trials: Sequence[Trial]
    identity: object
    """Plain data: all that decides the outcomes, and no runtime option."""
    task: Task
    scopes: Sequence[str]
    """The names of the scopes, such as the track's, whose files the job depends on."""


class CachingRunner(ABC):
    def __init__(self, shared: object, bench: Bench, executor: Executor) -> None:
        self._shared, self._executor = shared, executor
        self._store, self._meter, self._fresh = bench.store, bench.meter, bench.options.fresh
        self.deadline = Deadline()
        self._scopes: dict[str, Scope] = {}
        self._trained, self._vouched_for = bench.trained, bench.vouched_for
        self._reused: dict[str, int] = {}

    @abstractmethod
    def jobs(self, request: Request) -> Iterator[Job]:
        """Split a request into jobs, whatever is stored and however many workers there are."""

    def begin(self, stage: str, trials: int) -> None:
        self._meter.begin(stage, trials)

    def train(self, requests: Sequence[Request]) -> list[list[Outcome]]:
        for request in filter(self._needs_replay, requests):
            self.replay(request)
        keyed = [[(self._key(job), job) for job in self.jobs(r)] for r in requests]
        jobs = dict(pair for pairs in keyed for pair in pairs)
        done = {k: found for k, job in jobs.items() if (found := self._stored(k, job))}
        missing = sorted((key for key in jobs if key not in done), key=lambda k: _turn(jobs[k]))
        to_train = sum(len(jobs[key].positions) for key in missing)
        self._reused |= {key: len(jobs[key].positions) for key in done.keys() - self._trained}
        self._meter.expect(to_train, sum(len(request.trials) for request in requests) - to_train)
        for job, outcomes in self._run([jobs[key] for key in missing]):
            done[self._key(job)] = self._keep(job, outcomes)
            self._meter.advance(len(outcomes))
            self.deadline.enforce()
        if missing:
            self._check_inputs()
        return [_in_order(pairs, done) for pairs in keyed]

    def count(self, requests: Sequence[Request]) -> list[Count]:
        raise NotImplementedError("Only an idea's FLOPs can be counted.")

    def replay(self, request: Request) -> bool:
        """Make stored trials again, before any of their scope is used. Returns whether they hold.

        One replay settles it for code that repeats its scores. Of code that does not, more are
        made until one lands above its stored score and one below, as noise alone would have it.
        """
        stored = self._unchecked(request)
        if not stored:
            return True
        name, again, sides = stored[0][0].scopes[-1], [], set[bool]()
        scope = self._scope(name)
        self._meter.note(f"Repeating one stored run of {request.arm.name}, to check its score")
        for job, old in stored[:_MOST_REPLAYS]:
            shift = _shift(new := self._run_one(job), old)
            new[0].seconds = old[0].seconds  # Keep the time that a plan was made from.
            again.append((job, new))
            sides.add(shift > 0)
            if not shift or len(sides) > 1:
                if not new[0].failure:
                    self._note(job, new[0])
                scope.note_replay(_VARIES if len(again) > 1 else "repeats")
                self._vouched_for.add(name)
                return True
            may_repeat = len(again) == 1 and scope.replayed != _VARIES
            is_exact = may_repeat and abs(shift) > _JITTER * abs(_shift(self._run_one(job), new))
            if is_exact or len(again) == _MOST_REPLAYS:
                self._meter.note("The score has changed, so its stored runs will be trained again")
                scope.renew()
                break
        # The replays replace the stored runs. If they were too few to tell, the next request
        # is replayed too.
        for job, new in again:
            self._store.drop_result(self._key(job))
            self._keep(job, new)
        return False

    def note_reuse(self) -> None:
        if reused := sum(self._reused.values()):
            self._meter.note(f"{plural(reused, 'run')} came from the store. --fresh trains anew.")

    def _needs_replay(self, request: Request) -> bool:
        return True

    def _unchecked(self, request: Request) -> list[tuple[Job, list[Outcome]]]:
        """The request's jobs that an earlier command stored. Small, finite ones come first."""
        jobs = (job for job in self.jobs(request) if job.scopes[-1] not in self._vouched_for)
        earlier = (job for job in jobs if self._key(job) not in self._trained)
        stored = [(job, old) for job in earlier if (old := self._stored(self._key(job), job))]
        return sorted(stored, key=lambda x: (not math.isfinite(x[1][0].score), len(x[1])))

    def _check_inputs(self) -> None:
        for path in (path for scope in self._scopes.values() for path in scope.changed()):
            if not self._may_change(path):
                raise self._changed(path)

    def _may_change(self, path: str) -> bool:
        return False

    def _changed(self, path: str) -> HoldsupError:
        return HoldsupError(
            f"{path} changed during the study, so its runs did not all read the same. If you "
            "changed it, repeat the command. If the runs write it, give each its own file."
        )

    def _run_one(self, job: Job) -> list[Outcome]:
        ((_, outcomes),) = self._run([job])
        return list(outcomes)

    def _scope(self, name: str) -> Scope:
        if name not in self._scopes:
            self._scopes[name] = Scope(name, self._store, self._meter.note, self._fresh)
        return self._scopes[name]

    def _key(self, job: Job) -> str:
        generations = [self._scope(name).generation for name in job.scopes]
        return digest([job.identity, generations] if any(generations) else job.identity)

    def _run(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, Any]]:
        """Each job as it ends, with what its task returned: a list of outcomes, or a count."""
        for index, result in self._executor.run(self._shared, [job.task for job in jobs]):
            yield jobs[index], result

    def _note(self, job: Job, outcome: Outcome) -> None:
        for name, opened in zip(job.scopes, outcome.opened, strict=True):
            self._scope(name).note(opened)

    def _keep(self, job: Job, outcomes: list[Outcome]) -> list[Outcome]:
        self._note(job, outcomes[0])
        key, outcomes[0].opened = self._key(job), []
        seconds = sum(outcome.seconds for outcome in outcomes)
        self._store.keep_result(key, json.dumps(outcomes, default=vars), seconds)
        self._trained.add(key)
        return self._stored(key, job) or outcomes  # Another command may have stored it first.

    def _stored(self, key: str, job: Job) -> list[Outcome] | None:
        def parse(text: bytes) -> list[Outcome]:
            outcomes = _OUTCOMES.validate_python(json.loads(text))
            if len(outcomes) != len(job.positions):
                raise ValueError("the job has another number of trials")
            return outcomes

        return self._read(key, parse)

    def _read(self, key: str, parse: Callable[[bytes], _T]) -> _T | None:
        """The result that is stored under `key`. A damaged one is dropped."""
        if (text := self._store.result(key)) is None:
            return None
        with suppress(ValueError, HoldsupError):
            return parse(text)
        self._meter.note("A stored run is damaged, so it will be trained again")
        self._store.drop_result(key)
        return None


def _turn(job: Job) -> tuple[int, int, int]:
    """The largest go first, so that no worker starts on one when the others are about to finish.

    The arms take turns, and take turns at going first, so that they meet the same load.
    """
    return -len(job.positions), job.positions[0], (job.trials[0].seed + (job.arm == "idea")) % 2


def _in_order(jobs: Sequence[tuple[str, Job]], done: dict[str, list[Outcome]]) -> list[Outcome]:
    placed = {p: o for key, job in jobs for p, o in zip(job.positions, done[key], strict=True)}
    return [placed[position] for position in sorted(placed)]


def _shift(new: Sequence[Outcome], old: Sequence[Outcome]) -> float:
    """The largest change of a score. It is infinite if only one of the two runs diverged."""
    scores = ([x.score if math.isfinite(x.score) else math.inf for x in xs] for xs in (new, old))
    return max((a - b if a != b else 0.0 for a, b in zip(*scores, strict=True)), key=abs)
