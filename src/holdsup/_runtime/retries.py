"""Tells a failure that passes, such as a full GPU, from one that comes with a run's setting.

Every run of a user's program goes through here, so a study sees only scores and divergences.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from holdsup._api.knob import setting_text
from holdsup._protocol.trial import Failure, Outcome, Request, RunFailed
from holdsup._runtime.caching import Job
from holdsup._text import printable

# A run is tried until so many failures in a row would come by chance less often than this.
_UNLIKELY = 2e-4
# Before its first run, an arm is believed to fail as if this many attempts had failed and finished.
_PRIOR = 0.5, 10
_MOST_ATTEMPTS = 20
_NOT_THE_SETTING = (
    "\nThis very run finished earlier, so its setting is not the cause. Mend the cause, and repeat "
    "the command: the finished runs are kept."
)


def attempts_needed(passing: int, finished: int) -> int:
    """After how many failures in a row chance is no likely cause, given an arm's earlier attempts.

    Its rate of failure has a beta distribution.
    """
    failed, total, chance = passing + _PRIOR[0], passing + finished + sum(_PRIOR), 1.0
    for attempt in range(_MOST_ATTEMPTS):
        chance *= (failed + attempt) / (total + attempt)
        if chance < _UNLIKELY:
            return attempt + 1
    return _MOST_ATTEMPTS


@dataclass
class Retries:
    attempt: Callable[[Sequence[Job]], Iterator[tuple[Job, Outcome]]]
    at_defaults: Callable[[Job], Job]
    """The same run at the user's own defaults."""
    gets_one_attempt: Callable[[Job], bool]
    tell: Callable[[str], None]
    _passing: Counter[str] = field(default_factory=Counter)
    _finished: Counter[str] = field(default_factory=Counter)
    _last_finished: dict[str, Job] = field(default_factory=dict)

    def outcomes(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, Outcome]]:
        """Each job's last outcome. One that still has a failure counts as a divergence.

        Raises `RunFailed` if a failure that lasts cannot be put down to the tuner's choice.
        """
        suspects = {}
        for job, outcome in self._tried(jobs):
            if not (failure := outcome.failure):
                yield job, outcome
            elif self._is_at_defaults(job):
                raise RunFailed(failure.message)
            elif failure.kind == "nan" or self.gets_one_attempt(job):
                yield self._told(job, outcome)
            else:
                suspects[id(job)] = job, outcome.retries + 1
        if not suspects:
            return
        # The machine may have been down, or the program broken. So a run counts as diverged only
        # if it fails right after another has finished.
        for job in {job.arm: job for job, _ in suspects.values()}.values():
            self._require_a_finished_run(job)
        for job, outcome in self.attempt([job for job, _ in suspects.values()]):
            outcome.retries = suspects[id(job)][1]
            if not outcome.failure:
                self._note_finished(job, outcome)
            yield self._told(job, outcome)

    def _tried(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, Outcome]]:
        failures, waiting = Counter[int](), list[Job]()
        while jobs:
            lost, again = [], []
            for job, outcome in self.attempt(jobs):
                outcome.retries = failures[id(job)]
                if not outcome.failure:
                    self._note_finished(job, outcome)
                    yield job, outcome
                elif outcome.retries + 1 < self._attempts_for(job, outcome.failure):
                    failures[id(job)] += 1
                    again.append(job)
                    self.tell(f"{_in_a_line(outcome.failure)} Trying it again.")
                else:
                    lost.append((job, outcome))
            yield from lost
            waiting = again + waiting
            # If an arm is simply broken, one of its runs will show that.
            is_unproven = waiting and waiting[0].arm not in self._last_finished
            jobs, waiting = (waiting[:1], waiting[1:]) if is_unproven else (waiting, [])

    def _note_finished(self, job: Job, outcome: Outcome) -> None:
        self._finished[job.arm] += 1
        self._passing[job.arm] += outcome.retries
        self._last_finished[job.arm] = job

    def _attempts_for(self, job: Job, failure: Failure) -> int:
        # A run that ends in NaN is not repeated either. And a score that no run has ever given
        # probably has another name, which should not take several whole runs to find out.
        is_no_chance = failure.kind == "nan" and not self._is_at_defaults(job)
        is_no_chance |= failure.kind == "no_score" and job.arm not in self._last_finished
        if is_no_chance or self.gets_one_attempt(job):
            return 1
        return attempts_needed(self._passing[job.arm], self._finished[job.arm])

    def _is_at_defaults(self, job: Job) -> bool:
        return job.trials[0].knobs == self.at_defaults(job).trials[0].knobs

    def _require_a_finished_run(self, like: Job) -> None:
        earlier = self._last_finished.get(like.arm)
        ((_, outcome),) = self._tried([earlier or self.at_defaults(like)])
        if outcome.failure:
            raise RunFailed(outcome.failure.message + (_NOT_THE_SETTING if earlier else ""))

    def _told(self, job: Job, outcome: Outcome) -> tuple[Job, Outcome]:
        if outcome.failure:
            setting = setting_text(job.trials[0].knobs)
            self.tell(
                f"{_in_a_line(outcome.failure)} So the {job.arm} counts as diverging at {setting}."
            )
        return job, outcome


class TuningCheck:
    """Refuses an arm that crashes at every value of a range but one, as it was not tuned."""

    def __init__(self) -> None:
        self._finished: dict[str, set[str]] = defaultdict(set)
        self._crashes: dict[str, dict[str, Failure]] = defaultdict(dict)

    def note(self, request: Request, outcomes: Sequence[Outcome]) -> None:
        arm = request.arm
        for trial, outcome in zip(request.trials, outcomes, strict=True):
            setting = setting_text(
                {k: x for k, x in trial.knobs.items() if not arm.knobs[k].choices}
            )
            if not outcome.failure:
                self._finished[arm.key].add(setting)
            elif outcome.failure.kind != "nan":
                self._crashes[arm.key][setting] = outcome.failure

    def refuse_arms_with_one_setting(self) -> None:
        for arm, crashes in self._crashes.items():
            if len(finished := self._finished[arm]) == 1 and len(crashes.keys() - finished) > 1:
                raise RunFailed(
                    f"There is no verdict: the {arm} failed at every setting but {min(finished)}, "
                    f"so it could not be tuned.\n{[*crashes.values()][-1].message}"
                )


def _in_a_line(failure: Failure) -> str:
    line = failure.message.partition("\n")[0].rstrip(".")
    return printable(f"{line} ({failure.cause})." if failure.cause else f"{line}.")
