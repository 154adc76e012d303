"""A batch of hypotheses: which were judged, which go on, and which need an agent."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from holdsup._agent.calling import Agent
from holdsup._agent.hypothesis import Hypothesis, read_hypothesis
from holdsup._agent.judging import Proceedings
from holdsup._agent.ledger import Attempt, Ledger
from holdsup._agent.race import Race, settings_for
from holdsup._bench.settings import Settings
from holdsup._digest import digest
from holdsup._errors import HoldsupError
from holdsup._executors import Executor
from holdsup._progress import Meter
from holdsup._report import Report
from holdsup._store import Store

_A = TypeVar("_A")
_B = TypeVar("_B")


@dataclass(frozen=True)
class _Case:
    hypothesis: Hypothesis
    race: Race
    question: str


class Batch:
    def __init__(
        self, agent: Agent, options: Settings, again: bool, store: Store, clean: Executor
    ) -> None:
        self._agent, self._options, self._again = agent, options, again
        self._store, self._ledger, self._clean = store, Ledger(store.folder), clean
        self._races: dict[Settings, Race] = {}
        self._attempts: dict[str, list[Attempt]] = {}
        self._reports: dict[str, Report] = {}

    def outcomes(self, paths: Sequence[Path]) -> Iterator[tuple[Path, Report | HoldsupError]]:
        # All is read now, so that no agent can edit a later hypothesis or plant a result for it.
        cases = [(path, self._or_error(self._open, path)) for path in paths]
        for number, (path, case) in enumerate(cases, 1):
            if isinstance(case, HoldsupError):
                yield path, case
            else:
                Meter(self._options.progress).note(f"{path} ({number} of {len(cases)})")
                yield path, self._or_error(self._decide, case)

    def _or_error(self, action: Callable[[_A], _B], argument: _A) -> _B | HoldsupError:
        try:
            with self._store.explaining_failure():
                return action(argument)
        except HoldsupError as error:
            return error

    def _open(self, path: Path) -> _Case:
        hypothesis = read_hypothesis(path.expanduser())
        settings = settings_for(hypothesis, path.expanduser().parent, self._options)
        if settings not in self._races:
            self._races[settings] = Race.rehearsed(settings, self._clean)
        race, name = self._races[settings], hypothesis.name
        question = digest([hypothesis.markdown(), race.fingerprint, self._agent.words])
        case = _Case(hypothesis, race, question)
        self._attempts[name] = self._ledger.attempts(name)
        judged = self._last(case, "judged")
        if judged and not self._again and not self._last(case, "judging"):
            self._reports[question] = judged.report()
        return case

    def _last(self, case: _Case, state: str) -> Attempt | None:
        attempts = reversed(self._attempts[case.hypothesis.name])
        return next((a for a in attempts if (a.question, a.state) == (case.question, state)), None)

    def _decide(self, case: _Case) -> Report:
        if case.question in self._reports:
            Meter(self._options.progress).note("Judged before. --again makes a new attempt")
            return self._reports[case.question]
        attempt = self._last(case, "judging") or self._new_attempt(case)
        earlier = [other for other in self._attempts[case.hypothesis.name] if other is not attempt]
        proceedings = Proceedings(
            case.hypothesis, case.race, self._agent, attempt, earlier, self._store, self._clean
        )
        self._reports[case.question] = proceedings.verdict()
        return self._reports[case.question]

    def _new_attempt(self, case: _Case) -> Attempt:
        folder = self._ledger.new_attempt(case.hypothesis.name)
        (folder / "hypothesis.md").write_text(case.hypothesis.markdown(), encoding="utf-8")
        attempt = Attempt(folder=folder, question=case.question, agent=list(self._agent.words))
        self._attempts[case.hypothesis.name].append(attempt)
        return attempt
