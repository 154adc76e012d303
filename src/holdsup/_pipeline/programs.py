"""Two programs, as the subject of a study."""

import math
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from holdsup._data.goals import is_same_score
from holdsup._errors import HoldsupError
from holdsup._options.budget import Time
from holdsup._pipeline.subject import Plan, Subject
from holdsup._protocol.budget import PROGRAM_BUDGET, budget_of
from holdsup._protocol.study import StudyResult
from holdsup._protocol.trial import Request, StudySpec, Trial, at_defaults
from holdsup._report import Design, JudgedIdea, Report, ReportWarning
from holdsup._runtime.bench import Bench
from holdsup._runtime.commands import CommandRunner
from holdsup._runtime.executors import cores
from holdsup._runtime.functions import FunctionRunner
from holdsup._runtime.independence import stale_copy
from holdsup._runtime.programs import REPLAYS, ProgramRunner
from holdsup._runtime.script import Script
from holdsup._store import stored_reports
from holdsup._view.conclusion import conclude, design_of

_MOST_PROBES = 3
_FEWEST_TIMED_PAIRS = 3
_ASSUMED_SECONDS = 60.0


@dataclass
class ProgramSubject(Subject):
    script: Script
    bench: Bench

    @property
    def track(self) -> str:
        return self.script.track

    @property
    def idea(self) -> JudgedIdea:
        source = self.script.sources["idea"]
        return JudgedIdea(name=source.command, fingerprint=source.fingerprint)

    @property
    def baseline(self) -> str:
        return self.script.sources["baseline"].command

    @cached_property
    def runner(self) -> ProgramRunner:
        return (FunctionRunner if self.script.functions else CommandRunner)(self.script, self.bench)

    def spec(self, plan: Plan) -> StudySpec:
        script, (baseline, idea) = self.script, self.script.arms
        served, tuned_on = script.criteria.served, script.criteria.tuned_on
        budget = budget_of(plan.runs, plan.pairs, default=PROGRAM_BUDGET)
        return StudySpec(
            baseline=baseline,
            idea=idea,
            rules=replace(script.rules, margin=served.margin, max_seeds=budget.pairs),
            budget=budget,
            metric=served.name,
            higher_is_better=served.higher_is_better,
            tuning_higher_is_better=tuned_on.higher_is_better,
            reserved_runs=REPLAYS,
            tunes_on_metric=is_same_score(tuned_on.name, served.name),
            asks_no_worse=script.options.no_worse,
            further=script.criteria.further,
        )

    def seconds_a_run(self) -> float:
        """A dry run starts no program, so it goes by the last study, or guesses."""
        options = self.script.options
        if options.dry_run:
            assert isinstance(options.limit, Time)
            return self.last_seconds or min(_ASSUMED_SECONDS, options.limit.seconds / 100)
        self.runner.begin("Measuring how long a run takes, to plan the budget", 2)
        seeds = self.script.rules.evaluation_seeds[:1]
        timed = self.runner.train([at_defaults(arm, seeds) for arm in self.script.arms])
        return max(outcome.seconds for (outcome,) in timed)

    @cached_property
    def last_seconds(self) -> float | None:
        """How long a run took in the last stored study of this program."""
        for report in reversed(stored_reports(self.script.options.store)):
            if report.design and report.design.track == self.track:
                return max((arm.cost.seconds for arm in report.arms if arm.cost), default=None)
        return None

    def parallel_runs(self) -> int:
        options = self.script.options
        if options.parallel_runs is not None:
            return options.parallel_runs
        return 1 if options.cluster else cores()

    def design(self, spec: StudySpec, result: StudyResult) -> Design:
        tuned_on = self.script.criteria.tuned_on.name if self.script.tunes else None
        return design_of(spec, result, self.track, tuned_on)

    def report(self, plan: Plan, spec: StudySpec, result: StudyResult) -> Report:
        script = self.script
        self.runner.refuse_failed_tuning()
        for arm in result.arms:
            arm.source = script.sources[arm.role]
        if not spec.is_timed:  # Otherwise the user's own margin says how much slower is too slow.
            self._add_times(spec, result)
        self._refuse_a_stale_cache(spec, result)
        design = self.design(spec, result)
        report = conclude("script", self.idea, design, [], result)
        if design.tuned_on is None:
            message = "no knob was given, so nothing was tuned. Tuning could change the verdict."
            report.warnings.append(ReportWarning(code="not_tuned", message=message))
        elif design.tuned_on == spec.metric:
            message = (
                f"settings were chosen on {spec.metric} itself. They may overfit a fixed set of "
                "examples. To avoid that, judge on a test score, and give --tune-on."
            )
            report.warnings.append(ReportWarning(code="tuned_on_metric", message=message))
        report.warnings += self.runner.warnings()
        report.command = self.command(plan)
        return report

    def command(self, plan: Plan) -> str:
        return self.script.command(budget=plan.runs)

    def _add_times(self, spec: StudySpec, result: StudyResult) -> None:
        """Record the times of runs made side by side. Only a win depends on them, so only a win
        is worth making more such runs."""
        main = result.comparisons[0]
        seeds = spec.rules.evaluation_seeds[: main.n_idea]
        baseline, idea = (
            Request(arm, [Trial(tuned.knobs, seed, "evaluation") for seed in seeds])
            for arm, tuned in zip(self.script.arms, result.arms, strict=True)
        )
        fewest = _FEWEST_TIMED_PAIRS if main.effect == "helps" else 0
        pairs = self.runner.times(baseline, idea, at_least=fewest)
        for side, arm in enumerate(result.arms):
            assert arm.cost
            arm.cost.paired_seconds = [pair[side] for pair in pairs]

    def _refuse_a_stale_cache(self, spec: StudySpec, result: StudyResult) -> None:
        """Different code that scores exactly alike may have read a cache that other code filled.

        To find out, the idea runs once without each untracked path that it read. If the path is
        real data, that run fails. If it is a stale cache, the run gives another score.
        """
        if not isinstance(self.runner, CommandRunner):
            return
        (main,), (_, idea) = [c for c in result.comparisons if c.metric == spec.metric], result.arms
        codes = {arm.source.fingerprint for arm in result.arms if arm.source}
        if main.baseline_scores != main.idea_scores or len(codes) == 1:
            return
        first = Trial(idea.knobs, self.script.rules.evaluation_seeds[0], "evaluation")
        inputs = self.runner.untracked_inputs("idea")
        for name in sorted({x.relative_to(Path.cwd()).parts[0] for x in inputs})[:_MOST_PROBES]:
            score = self._score_without(Path(name), first)
            if math.isfinite(score) and score != main.idea_scores[0]:
                raise stale_copy(name)

    def _score_without(self, path: Path, trial: Trial) -> float:
        """The idea's score in a checkout that lacks `path`, or NaN if that run fails."""
        options = replace(
            self.script.options,
            baseline_rev=self.script.options.baseline_rev or "HEAD",
            exclude=[*self.script.excluded, path],
            progress=False,
        )
        with ExitStack() as cleanup:
            try:
                probe = CommandRunner(Script(options), Bench(options, self.bench.workers, cleanup))
                ((outcome,),) = probe.train([Request(self.script.arms[1], [trial])])
            except HoldsupError:
                return math.nan
        return outcome.score
