"""What the runners of a user's commands and functions share: every trial is one run."""

import json
import math
import os
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from holdsup._api.knob import defaults
from holdsup._digest import digest
from holdsup._protocol.rules import WALL_TIME
from holdsup._protocol.trial import Outcome, Request, Trial
from holdsup._report import ReportWarning
from holdsup._runtime.bench import Bench
from holdsup._runtime.caching import CachingRunner, Job
from holdsup._runtime.independence import SeedCheck, carried_over
from holdsup._runtime.retries import Retries, TuningCheck
from holdsup._runtime.script import Script
from holdsup._runtime.untracked import is_within
from holdsup._worker.task import Task

REPLAYS = 2
"""How many runs beyond the budget may go to checking stored results: one for each arm."""


class ProgramRunner(CachingRunner):
    def __init__(self, script: Script, bench: Bench, shared: object = None) -> None:
        super().__init__(shared, bench, bench.workers)
        self._script, self._arms = script, {arm.key: arm for arm in script.arms}
        # In a climb, the editor may be reading along, and that line may hold a test score.
        self._has_shown_line = script.rules.protocol.climbs
        self._doubts: dict[str, str] = {}
        self._starts_afresh: set[str] = set()
        self._seeds = SeedCheck(script.criteria.served.higher_is_better, self._score_of)
        self._tuning = TuningCheck()
        self._retries = Retries(
            self._attempt, self._at_defaults, self._gets_one_attempt, self._meter.note
        )
        self._lost: dict[str, list[Outcome]] = {}

    @abstractmethod
    def _identity(self, arm: str, trial: Trial, score: str) -> list[object]:
        """All that decides a run's score."""

    @abstractmethod
    def _task(self, arm: str, trial: Trial, scores: tuple[str, ...], log: Path) -> Task: ...

    @abstractmethod
    def _scope_of(self, arm: str) -> str: ...

    @abstractmethod
    def _attempt(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, Outcome]]:
        """Start each run once. An outcome may have a failure."""

    def jobs(self, request: Request) -> Iterator[Job]:
        arm, criteria = request.arm.key, self._script.criteria
        for position, trial in enumerate(request.trials):
            scores = criteria.names_for(trial.purpose)
            identity = self._identity(arm, trial, scores[0])
            if criteria.further and trial.purpose == "evaluation":
                identity.append(scores[1:])
            if trial.beside is not None:
                (other,) = self._arms.keys() - {arm}
                identity += arm, self._identity(other, replace(trial, knobs=trial.beside), "")
            log = self._store.folder / "logs" / f"{arm}-{trial.seed}-{digest(identity)[:10]}.log"
            task = self._task(arm, trial, scores, log)
            yield Job(arm, [position], [trial], identity, task, [self._scope_of(arm)])

    def train(self, requests: Sequence[Request]) -> list[list[Outcome]]:
        if len(requests) == 2 and requests[0].trials[0].beside is not None:
            self._drop_half_pairs(*requests)
        results = super().train(requests)
        for request, outcomes in zip(requests, results, strict=True):
            if doubt := next((o.doubt for o in outcomes if o.doubt), None):
                self._doubts[request.arm.key] = doubt
            self._tuning.note(request, outcomes)
            self._seeds.require_variation(request, [outcome.score for outcome in outcomes])
        return results

    def require_a_run(self, request: Request) -> None:
        """Make a stored run again. If it fails now, this raises `RunFailed`."""
        self._run_one(next(self.jobs(request)))

    def refuse_failed_tuning(self) -> None:
        self._tuning.refuse_arms_with_one_setting()

    def times(self, baseline: Request, idea: Request, at_least: int) -> list[tuple[float, float]]:
        """The seconds of those pairs of runs that were made together, with more made if need be.

        A baseline's run from yesterday met another load on the machine than the idea's of today.
        """
        pairs = list(zip(self.jobs(baseline), self.jobs(idea), strict=True))
        untimed = [pair for pair in pairs if not self._store.result(self._key_of_times(*pair))]
        wanted = untimed[: max(at_least - len(pairs) + len(untimed), 0)]
        if wanted:
            self._meter.note("Running both programs side by side, to compare their speed")
            for _ in self._run([job for pair in wanted for job in pair]):
                pass
        stored = (self._store.result(self._key_of_times(*pair)) for pair in pairs)
        return [tuple(json.loads(text)) for text in stored if text]

    def warnings(self) -> Iterator[ReportWarning]:
        for message in dict.fromkeys(self._doubts.values()):
            yield ReportWarning(code="qualified_score", message=message)

    def _drop_half_pairs(self, baseline: Request, idea: Request) -> None:
        """If only one run of a timed pair is stored and still holds, both are made again."""
        replays = [self.replay(each) for each in (baseline, idea) if self._needs_replay(each)]
        for pair in zip(self.jobs(baseline), self.jobs(idea), strict=True):
            keys = [*map(self._key, pair)]
            if not (all(replays) and all(map(self._stored, keys, pair))):
                for key in filter(self._store.result, keys):
                    self._store.drop_result(key)

    def _needs_replay(self, request: Request) -> bool:
        """A time differs at every replay, and a pair of times stays valid. A climb claims nothing
        that would be worth the further run."""
        script = self._script
        return script.criteria.served.name != WALL_TIME and not script.rules.protocol.climbs

    def _run(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, list[Outcome]]]:
        ended: dict[tuple[str, int], tuple[Job, float]] = {}
        for job, outcome in self._retries.outcomes(jobs):
            if not outcome.failure:
                self._refuse_carrying_over(job, outcome)
                outcome.rewritten, outcome.folders_written = [], []
                if outcome.line and not self._has_shown_line:
                    self._has_shown_line = True
                    self._meter.note(f"Read {outcome.score:g} from {outcome.line}")
                ended[job.arm, job.positions[0]] = job, outcome.seconds
                if all((arm, job.positions[0]) in ended for arm in self._arms):
                    pair, seconds = zip(
                        *(ended[x, job.positions[0]] for x in self._arms), strict=True
                    )
                    self._store.keep_result(
                        self._key_of_times(*pair), json.dumps(seconds), seconds=0
                    )
            yield job, [outcome]

    def _keep(self, job: Job, outcomes: list[Outcome]) -> list[Outcome]:
        """A failure holds only for this command, as the user may mend its cause before the next."""
        key = self._key(job)
        if not outcomes[0].failure:
            if self._store.result(f"failed {key}"):
                self._store.drop_result(f"failed {key}")
            return super()._keep(job, outcomes)
        self._lost[key] = outcomes
        self._trained.add(key)
        self._store.keep_result(f"failed {key}", "{}", seconds=0)
        return outcomes

    def _stored(self, key: str, job: Job) -> list[Outcome] | None:
        return self._lost.get(key) or super()._stored(key, job)

    def _gets_one_attempt(self, job: Job) -> bool:
        """An edit in a screening does, and so does a run that an earlier command gave up on."""
        is_an_edit = self._script.rules.protocol.screens and job.arm == "idea"
        return is_an_edit or bool(self._store.result(f"failed {self._key(job)}"))

    def _at_defaults(self, job: Job) -> Job:
        arm = self._arms[job.arm]
        (found,) = self.jobs(Request(arm, [replace(job.trials[0], knobs=defaults(arm.knobs))]))
        return found

    def _key_of_times(self, baseline: Job, idea: Job) -> str:
        return digest(["times", self._key(baseline), self._key(idea)])

    def _may_change(self, path: str) -> bool:
        return is_within(Path(path), (x.resolve() for x in self._script.shared))

    def _score_of(self, request: Request) -> float:
        return super().train([request])[0][0].score

    def _refuse_carrying_over(self, job: Job, outcome: Outcome) -> None:
        """Refuse runs that resume from one another's files.

        A file that a run reads and rewrites may be a harmless log or a checkpoint. Repeating the
        run tells them apart: a checkpoint changes the score.
        """
        paths = [path for path in outcome.rewritten if not self._may_change(path)]
        if paths and job.arm not in self._starts_afresh:
            ((_, again),) = self._retries.outcomes([job])
            if again.score != outcome.score and math.isfinite(again.score + outcome.score):
                raise carried_over(self._shown(job.arm, paths[0]))
            self._starts_afresh.add(job.arm)

    def _shown(self, arm: str, path: str) -> str:
        """A path that a run opened, as the user knows it."""
        return os.path.relpath(path)
