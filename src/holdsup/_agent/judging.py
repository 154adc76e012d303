"""The steps from a hypothesis to a verdict: write the code, draw the seed, and make a study.

Each step is written to the ledger as it ends, which is all there is to resuming. `implement` takes
the steps for one hypothesis after another, and `research` takes each step for all of them.
"""

import secrets
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import count

from holdsup._agent.benchmark import Benchmark
from holdsup._agent.calling import Agent
from holdsup._agent.candidate import Candidate
from holdsup._agent.freezing import verify
from holdsup._agent.hypothesis import Hypothesis
from holdsup._agent.isolation import IsolatedWorkers
from holdsup._agent.leads import Lead
from holdsup._agent.ledger import AgentLedger, Attempt
from holdsup._agent.writing import failing, is_the_disks, write_round
from holdsup._errors import HoldsupError
from holdsup._history.attempts import unused_seed
from holdsup._options.ideas import RunOptions
from holdsup._pipeline.conducting import conducted
from holdsup._pipeline.planning import plan_for
from holdsup._pipeline.saving import save_report
from holdsup._pipeline.subject import Plan
from holdsup._report import Report, ReportWarning
from holdsup._runtime.bench import Bench
from holdsup._runtime.preflight import preflight_of
from holdsup._text import plural
from holdsup._worker.messages import Preflight, PreflightOptions

_SEED_GIVEN = "the study's seed was given with --seed, so the agent could have known it."
_MOST_ERROR = 10_000  # characters


class DoesNotRun(HoldsupError):
    """An agent's code failed to load or to train on a benchmark, before any study began."""


class Judge:
    """Takes hypotheses to verdicts. The workers of `bench` never load an agent's code."""

    def __init__(self, agent: Agent, bench: Bench, sandbox: bool) -> None:
        self.agent, self.bench, self._sandbox = agent, bench, sandbox
        self.ledger = AgentLedger(bench.store.folder)
        self._attempts: dict[str, list[Attempt]] = {}

    def lead(self, hypothesis: Hypothesis, question: str) -> Lead:
        """Load a hypothesis's earlier attempts from the ledger.

        Call this for every hypothesis before the agent first runs, so that the agent cannot plant a
        result.
        """
        if hypothesis.name not in self._attempts:
            self._attempts[hypothesis.name] = self.ledger.attempts(hypothesis.name)
        return Lead(hypothesis, question, self._attempts[hypothesis.name])

    def write(self, lead: Lead, benchmark: Benchmark) -> None:
        """Have the agent write the code, and repair it until it runs."""
        self.bench.store.reports()  # Fail on a damaged store now, before an agent call is wasted.
        attempt = self.ledger.new_attempt(lead.hypothesis, lead.question, self.agent.words)
        lead.attempts.append(attempt)
        with failing(attempt):
            problem = None
            for _ in range(1 + self.agent.repairs):
                problem = write_round(
                    self.agent, lead.hypothesis, benchmark, attempt, problem, self.bench
                )
                if not (problem := problem or self._problem(attempt, benchmark)):
                    attempt.state, lead.attempt = "frozen", attempt
                    attempt.save()
                    return
                (attempt.round / "error.txt").write_text(problem, encoding="utf-8")
            repairs = plural(self.agent.repairs, "repair")
            raise HoldsupError(
                f"The code in {attempt.code} does not run after {repairs}: {problem}"
            )

    def draw_seed(self, leads: Sequence[Lead], given: int | None = None) -> None:
        """Give one secret seed to all the code that has none yet.

        The seed is saved before any trial runs, so that interrupting a study cannot buy another.
        """
        frozen = [lead.attempt for lead in leads if lead.attempt and lead.attempt.seed is None]
        if not frozen:
            return
        secret = (secrets.randbelow(2**31) for _ in count())
        seed = unused_seed(secret, self.bench.store.reports()) if given is None else given
        # The agent may have planted trials for this seed.
        shutil.rmtree(self.ledger.trials(seed), ignore_errors=True)
        for attempt in frozen:
            if given is not None:
                attempt.warnings.append(ReportWarning(code="seed_given", message=_SEED_GIVEN))
            attempt.seed, attempt.state = seed, "judging"
            attempt.save()

    def study(
        self,
        lead: Lead,
        benchmark: Benchmark,
        key: str,
        plan: Plan | None = None,
        below: Report | None = None,
        is_claimed: bool = True,
    ) -> Report:
        """Judge the code, save the report in the store, and keep it in the ledger under `key`.

        Without a `plan`, the command's budget makes one. `below` is the study at the size below.
        """
        attempt = lead.attempt
        assert attempt and attempt.seed is not None
        options = _options(attempt, benchmark)
        benchmark.verify()
        with ExitStack() as cleanup:
            workers = cleanup.enter_context(self._workers(attempt, benchmark))
            checked = self._check(attempt, benchmark, workers)
            # The trials have a store of their own, which was empty when the seed was drawn.
            trials = replace(options, store=self.ledger.trials(attempt.seed))
            candidate = Candidate(
                options,
                Bench(
                    trials, workers, cleanup, hides_test_scores=True, reports_store=self.bench.store
                ),
                below=below,
                lead=lead,
                benchmark=benchmark,
                workers=workers,
                checked=checked.setup,
                is_claimed=is_claimed,
            )
            report = conducted(candidate, plan or plan_for([candidate]))
        benchmark.verify()
        verify(attempt.code, attempt.files)
        save_report(report, self.bench.store)
        attempt.keep(key, report)
        if is_claimed:
            attempt.close(report)
        lead.kept[key] = report
        return report

    def forget_trials(self, leads: Sequence[Lead]) -> None:
        for lead in leads:
            if lead.attempt and lead.attempt.seed is not None:
                shutil.rmtree(self.ledger.trials(lead.attempt.seed), ignore_errors=True)

    def _problem(self, attempt: Attempt, benchmark: Benchmark) -> str | None:
        """Why new code does not run. Its workers end here, before any seed is drawn."""
        self.bench.meter.note("Checking that the agent's code runs")
        with self._workers(attempt, benchmark) as workers:
            try:
                self._check(attempt, benchmark, workers)
            except (HoldsupError, RuntimeError) as error:
                return _without_paths(error, attempt)
        return None

    def _check(self, attempt: Attempt, benchmark: Benchmark, workers: IsolatedWorkers) -> Preflight:
        """Run what `holdsup check` runs. A failed toy check is a result, and raises nothing."""
        verify(attempt.code, attempt.files)
        wanted = PreflightOptions(full_rehearsal=True)
        try:
            preflight = preflight_of(_options(attempt, benchmark), workers, wanted)
        except HoldsupError as error:
            if is_the_disks(error):
                raise
            raise DoesNotRun(_without_paths(error, attempt)) from None
        verify(attempt.code, attempt.files)
        return preflight

    def _workers(self, attempt: Attempt, benchmark: Benchmark) -> IsolatedWorkers:
        return IsolatedWorkers(benchmark, attempt.code, self.bench.workers, self._sandbox)


def _without_paths(error: Exception, attempt: Attempt) -> str:
    return str(error).replace(f"{attempt.code}/", "")[:_MOST_ERROR]


def _options(attempt: Attempt, benchmark: Benchmark) -> RunOptions:
    return replace(benchmark.options, idea=attempt.code / "idea.py", seed=attempt.seed or 0)
