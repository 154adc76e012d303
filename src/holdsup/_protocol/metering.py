"""A runner that counts a study's runs. Stored ones count too, so a rerun makes the same choices."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TypeVar

from holdsup._protocol.count import Count
from holdsup._protocol.interim import Interim, Watcher
from holdsup._protocol.trial import ArmSpec, Outcome, Request, Runner, Work, carry_out
from holdsup._report import Failures, Spending

_T = TypeVar("_T")


class MeteredRunner:
    def __init__(self, runner: Runner, watcher: Watcher | None = None) -> None:
        self._runner, self._watcher, self.runs = runner, watcher, 0
        self._told: Interim | None = None
        self._spent = Counter[str]()
        self._attempts: dict[str, Counter[str]] = defaultdict(Counter)

    def begin(self, stage: str, trials: int) -> None:
        self._runner.begin(stage, trials)

    def tell(self, interim: Interim) -> None:
        self._told = interim
        if self._watcher:
            self._watcher(interim)

    def train(self, requests: Sequence[Request]) -> list[list[Outcome]]:
        if self._told and self._told.runs != self.runs:
            self.tell(self._told.model_copy(update={"runs": self.runs}))
        self.runs += sum(len(request.trials) for request in requests)
        results = self._runner.train(requests)
        for request, outcomes in zip(requests, results, strict=True):
            finished = [outcome for outcome in outcomes if not outcome.failure]
            self._attempts[request.arm.key].update(
                finished=len(finished),
                passing=sum(outcome.retries for outcome in finished),
                lasting=len(outcomes) - len(finished),
            )
        return results

    def failures(self, arm: ArmSpec) -> Failures | None:
        """None if no run of any arm has failed."""
        has_any = any(each["passing"] or each["lasting"] for each in self._attempts.values())
        return Failures(**self._attempts[arm.key]) if has_any else None

    def count(self, requests: Sequence[Request]) -> list[Count]:
        self.runs += len(requests)
        return self._runner.count(requests)

    def spend(self, purpose: str, work: Work[_T]) -> _T:
        """Carry out `work`, and book its runs under `purpose`, which is a field of `Spending`."""
        before = self.runs
        result = carry_out(work, self)
        self._spent[purpose] += self.runs - before
        return result

    def spending(self, counting: int) -> Spending:
        """`counting` runs counted the FLOPs of the two main arms."""
        spent = self._spent + Counter(counting=counting)
        spent["testing_a_win"] += self.runs - spent.total()
        return Spending(**spent)
