"""An agent's frozen code on one benchmark, as the subject of a study."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from holdsup._agent.benchmark import Benchmark
from holdsup._agent.cheat_checks import cheat_warnings
from holdsup._agent.freezing import read_claim
from holdsup._agent.isolation import IsolatedRunner, IsolatedWorkers
from holdsup._agent.leads import Lead
from holdsup._pipeline.ideas import IdeaSubject, as_planned
from holdsup._pipeline.subject import Plan
from holdsup._protocol.study import StudyResult
from holdsup._protocol.trial import StudySpec
from holdsup._protocol.verdict import agrees
from holdsup._report import JudgedIdea, Report, ReportWarning
from holdsup._view.conclusion import decide
from holdsup._worker.messages import Setup


@dataclass(kw_only=True)
class Candidate(IdeaSubject):
    lead: Lead
    benchmark: Benchmark
    workers: IsolatedWorkers
    checked: Setup
    """The setup after a full training run, so it lists every file that the code reads."""
    is_claimed: bool
    """Whether the agent was told of this benchmark, so that its claim is about this study."""

    @property
    def idea(self) -> JudgedIdea:
        return super().idea.model_copy(update={"name": self.lead.hypothesis.name})

    @cached_property
    def runner(self) -> IsolatedRunner:
        return IsolatedRunner(self.preflight, self.bench, self.workers)

    def report(self, plan: Plan, spec: StudySpec, result: StudyResult) -> Report:
        report = super().report(plan, spec, result)
        self.bench.meter.note("Examining the agent's code")
        setup = replace(self.checked, size=self.preflight.setup.size)
        trusted, timeout = self.benchmark.files, self.options.trial_timeout
        report.warnings += cheat_warnings(report, setup, trusted, self.workers, timeout)
        report.warnings += self.workers.warnings
        decide(report)
        self._attribute(report)
        paths = {n: _shown(getattr(self.options, n)) for n in ("idea", "track", "baseline")}
        report.command = as_planned(self.options, plan).changed(**paths).command()
        return report

    def _attribute(self, report: Report) -> None:
        """Fill in the report's text from the hypothesis. Only the claim comes from the agent."""
        hypothesis, attempt = self.lead.hypothesis, self.lead.attempt
        assert report.idea and attempt
        report.kind, report.title = "implement", hypothesis.title
        report.idea.about = hypothesis.about
        claim, problem = read_claim(attempt.code)
        if claim and self.is_claimed:
            report.claim, claim.agrees = claim, agrees(claim.worked, report.verdict)
        if problem and self.is_claimed:
            message = f"{problem}. That file holds only its opinion, so the verdict stands."
            report.warnings.append(ReportWarning(code="claim_incomplete", message=message))
        report.warnings += [*attempt.warnings, *self._history()]

    def _history(self) -> Iterator[ReportWarning]:
        # An attempt that never got a seed saw no result, so it was no chance to be lucky.
        if raced := [a.verdict or "no verdict" for a in self.lead.others if a.seed is not None]:
            yield ReportWarning(
                code="earlier_attempts",
                message=f"this hypothesis was raced before ({', '.join(raced)}), and every "
                "attempt is another chance to be lucky.",
            )
        if repeats := self.lead.hypothesis.repeats:
            message = f"the hypothesis resembles the stored {repeats!r}."
            yield ReportWarning(code="repeat_hypothesis", message=message)


def _shown(path: object) -> str:
    """A path relative to the current folder if it lies there, because a card may be published."""
    return str(path).removeprefix(f"{Path.cwd()}{os.sep}")
