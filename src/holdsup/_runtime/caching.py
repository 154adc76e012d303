"""A runner that trains nothing twice: it joins a study to the store and to an executor."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from pydantic import ConfigDict, TypeAdapter

from holdsup._digest import digest
from holdsup._errors import HoldsupError
from holdsup._protocol.trial import Outcome, Request
from holdsup._runtime.executors import Executor
from holdsup._runtime.progress import Meter
from holdsup._store import Store
from holdsup._worker.task import Task

_OUTCOMES = TypeAdapter(list[Outcome], config=ConfigDict(arbitrary_types_allowed=True))


@dataclass(frozen=True)
class Job:
    """Trials that are trained, and stored, together."""

    positions: Sequence[int]
    """Which trials of the request these are."""
    identity: object
    """Plain data: all that decides the outcomes, and no runtime option."""
    task: Task


class CachingRunner(ABC):
    def __init__(self, shared: object, store: Store, executor: Executor, meter: Meter) -> None:
        self._shared, self._store, self._executor, self._meter = shared, store, executor, meter
        self.reused = 0

    @abstractmethod
    def jobs(self, request: Request) -> Iterator[Job]:
        """Split a request, without regard to the store or the executor."""

    def begin(self, stage: str, trials: int) -> None:
        self._meter.begin(stage, trials)

    def train(self, requests: Sequence[Request]) -> list[list[Outcome]]:
        keyed = [[(digest(job.identity), job) for job in self.jobs(r)] for r in requests]
        jobs = dict(pair for pairs in keyed for pair in pairs)
        done = {k: found for k, job in jobs.items() if (found := self._stored(k, job))}
        # The largest first, so that no worker starts on one when the others are about to finish.
        missing = sorted((k for k in jobs if k not in done), key=lambda k: -len(jobs[k].positions))
        to_train = sum(len(jobs[key].positions) for key in missing)
        self.reused += sum(len(jobs[key].positions) for key in done)
        self._meter.expect(to_train, sum(len(request.trials) for request in requests) - to_train)
        for index, outcomes in self._executor.run(self._shared, [jobs[k].task for k in missing]):
            key = missing[index]
            self._store.keep_result(key, json.dumps(outcomes, default=vars))
            done[key] = self._stored(key, jobs[key]) or outcomes  # another command may be first
            self._meter.advance(len(outcomes))
        return [_in_order(pairs, done) for pairs in keyed]

    def _stored(self, key: str, job: Job) -> list[Outcome] | None:
        if (text := self._store.result(key)) is None:
            return None
        with suppress(ValueError, HoldsupError):
            if len(outcomes := _OUTCOMES.validate_python(json.loads(text))) == len(job.positions):
                return outcomes
        self._meter.note("A stored trial is damaged, and is trained again")
        self._store.drop_result(key)
        return None


def _in_order(jobs: Sequence[tuple[str, Job]], done: dict[str, list[Outcome]]) -> list[Outcome]:
    placed = {p: o for key, job in jobs for p, o in zip(job.positions, done[key], strict=True)}
    return [placed[position] for position in sorted(placed)]
