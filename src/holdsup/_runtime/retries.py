"""Tells a failure that passes, such as a full GPU, from one that comes with a run's setting."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from holdsup._api.knob import setting_text
from holdsup._protocol.trial import Failure, Outcome, RunFailed
from holdsup._runtime.caching import Job
from holdsup._text import printable

# A run is tried until so many failures in a row would come by chance less often than this.
_UNLIKELY = 2e-4
# Before its first run, an arm is believed to fail as if this many attempts had failed and finished.
_PRIOR = 0.5, 10
_MOST_ATTEMPTS = 20
_OUTAGE = 3  # After so many runs in a row that never finish, the machine may be to blame.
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
    _lost_in_a_row: int = 0

    def outcomes(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, Outcome]]:
        """Each job's last outcome. One that still has a failure counts as a divergence.

        Raises `RunFailed` if a failure that lasts cannot be put down to the tuner's choice.
        """
        for job, outcome in self._tried(jobs):
            if failure := outcome.failure:
                self._blame_the_setting(job, failure)
            yield job, outcome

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
        self._last_finished[job.arm], self._lost_in_a_row = job, 0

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

    def _blame_the_setting(self, job: Job, failure: Failure) -> None:
        if self._is_at_defaults(job):
            raise RunFailed(failure.message)
        if failure.kind != "nan":
            self._lost_in_a_row += 1
            if job.arm not in self._last_finished:
                self._require(self.at_defaults(job), "")
            elif self._lost_in_a_row >= _OUTAGE:
                self._require(self._last_finished[job.arm], _NOT_THE_SETTING)
        setting = setting_text(job.trials[0].knobs)
        self.tell(f"{_in_a_line(failure)} So the {job.arm} counts as diverging at {setting}.")

    def _require(self, job: Job, explanation: str) -> None:
        ((_, outcome),) = self._tried([job])
        if outcome.failure:
            raise RunFailed(outcome.failure.message + explanation)


def _in_a_line(failure: Failure) -> str:
    line = failure.message.partition("\n")[0].rstrip(".")
    return printable(f"{line} ({failure.cause})." if failure.cause else f"{line}.")
