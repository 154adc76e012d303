"""A lab that trains nothing twice: it joins a study to the store and to an executor."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from holdsup._check import Check
from holdsup._digest import digest
from holdsup._executors import Executor, Task
from holdsup._progress import Meter
from holdsup._protocol.trial import Outcome, Request
from holdsup._store import Store


@dataclass(frozen=True)
class Job:
    """Trials that are trained, and stored, together."""

    positions: Sequence[int]
    """Which trials of the request these are."""
    identity: object
    """Plain data: all that decides the outcomes, and no runtime option."""
    task: Task


class StoredLab(ABC):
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
        texts = {key: text for key in jobs if (text := self._store.result(key)) is not None}
        # The largest first, so that no worker starts on one when the others are about to finish.
        missing = sorted((k for k in jobs if k not in texts), key=lambda k: -len(jobs[k].positions))
        to_train = sum(len(jobs[key].positions) for key in missing)
        self.reused += sum(len(jobs[key].positions) for key in texts)
        self._meter.expect(to_train, sum(len(request.trials) for request in requests) - to_train)
        for index, outcomes in self._executor.run(self._shared, [jobs[k].task for k in missing]):
            key = missing[index]
            texts[key] = self._store.keep_result(key, json.dumps(outcomes, default=vars))
            self._meter.advance(len(outcomes))
        return [_in_order(pairs, texts) for pairs in keyed]


def _in_order(jobs: Sequence[tuple[str, Job]], texts: dict[str, str]) -> list[Outcome]:
    outcomes = {
        position: Outcome(**{**fields, "checks": [Check(**check) for check in fields["checks"]]})
        for key, job in jobs
        for position, fields in zip(job.positions, json.loads(texts[key]), strict=True)
    }
    return [outcomes[position] for position in sorted(outcomes)]
