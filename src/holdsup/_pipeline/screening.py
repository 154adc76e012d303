"""`script --protocol screen` and `climb`: decide in a few runs whether to keep an edit."""

import math
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from holdsup import _stats as stats
from holdsup._data.goals import is_of_the_test_set
from holdsup._digest import digest
from holdsup._errors import HoldsupError
from holdsup._history.nights import Night, ordinal_of
from holdsup._options.budget import Time
from holdsup._options.script import ScriptOptions
from holdsup._pipeline.saving import save_report
from holdsup._protocol import screening
from holdsup._protocol.judge import Question, judge
from holdsup._protocol.scores import finite
from holdsup._protocol.screening import MOST_RUNS, START_RUNS, Champion, is_kept, sources
from holdsup._protocol.trial import Outcome, Request, RunFailed, at_defaults
from holdsup._report import Arm, CheckResult, Cost, Design, Edit, JudgedIdea, Report, ReportWarning
from holdsup._runtime.bench import Bench
from holdsup._runtime.programs import REPLAYS, ProgramRunner
from holdsup._runtime.script import Script
from holdsup._runtime.temporary import without_local_paths
from holdsup._sources import commits
from holdsup._sources.repository import Repository
from holdsup._store import stored_reports
from holdsup._text import clip, listed, number
from holdsup._view import wording as words
from holdsup._view.screening import climbing_sentence, screening_sentence
from holdsup._view.warnings import comparison_warnings
from holdsup._worker.output import exception_in

_MOST_IN_ALL = 2 * MOST_RUNS + REPLAYS
_GIVES_A_SCORE = "the program gives a score"
_FAILURES_IN_A_ROW = 3  # After so many, the machine may be at fault, and not the edits.


def night_of(script: Script) -> str:
    """The name shared by a series of edits (a "night"), which pool what they show of the noise."""
    kind = "Climbing" if script.rules.protocol.climbs else "Screening"
    return f"{kind} by {script.options.metric}: {script.programs['baseline']}"


def check_limits(options: ScriptOptions) -> None:
    is_small = isinstance(options.limit, int) and options.limit < _MOST_IN_ALL
    if options.max_seeds or is_small or isinstance(options.limit, Time):
        raise HoldsupError(
            f"--protocol {options.protocol} takes a few runs, and at most {_MOST_IN_ALL}. Drop "
            "--budget and --max-seeds; --trial-timeout limits a run."
        )


def preview(script: Script) -> str:
    """What a dry run says."""
    if script.rules.protocol.climbs:
        return f"Expect one run of the idea, and {START_RUNS} of a new baseline."
    earlier = stored_reports(script.options.store, night_of(script))
    runs = f"Expect 1 to {MOST_RUNS} runs of the idea, and {MOST_RUNS} of a new baseline."
    if (noise := screening.noise_of(earlier)).df < MOST_RUNS - 1:
        return f"{runs} The noise is not known yet."
    errors = stats.detectable_errors(noise.df, screening.LEVELS[MOST_RUNS])
    gain = number(errors * noise.sd * math.sqrt(2 / MOST_RUNS), 2)
    return (
        f"{runs} At the pooled noise, the smallest gain that it would keep four times in five is "
        f"about {gain} in {script.options.metric}, beyond any margin."
    )


def judged(
    script: Script,
    bench: Bench,
    runner: ProgramRunner,
    ordinal: int | None = None,
    fault: str | None = None,
) -> Report:
    """Keep or discard an edit, and save and return its report.

    `loop` gives the `ordinal` of its night, and any `fault` that it has already found in the edit.
    """
    name = night_of(script)
    earlier = [x for x in bench.store.reports(name) if ordinal_of(x) == ordinal]
    step = (_Climb if script.rules.protocol.climbs else _Screening)(script, runner, earlier, fault)
    with bench.meter:
        report = step.report()
    assert report.edit
    report.edit.night, night = ordinal, Night(name, ordinal, [*earlier, report])
    report.warnings += runner.warnings()
    report.command, report.fair_command = script.command(), _fair_command(script, night)
    subject = "all that was kept" if night.kept else "this edit"
    report.next_step = f"For a fair study of {subject}, on fresh seeds: {report.fair_command}"
    step.save(report, bench)
    return report


def run_the_start(script: Script, runner: ProgramRunner) -> float:
    """Run a climb's baseline before any edit is made. Returns the score that edits meet."""
    script.protected_changes()  # A mistyped path shows now.
    runner.begin("Measuring the score before any edit", START_RUNS)
    (outcomes,) = runner.train([_on_the_nights_seeds(script, 0, START_RUNS)])
    screening.require_finite(outcomes)
    return float(finite([outcome.score for outcome in outcomes])[0])


@dataclass
class _Step(ABC):
    script: Script
    runner: ProgramRunner
    earlier: Sequence[Report]
    fault: str | None

    @abstractmethod
    def run_baseline(self) -> list[Outcome]: ...

    @abstractmethod
    def decide(self, report: Report, baseline: Sequence[Outcome]) -> None:
        """Run the edit, and write into `report` what becomes of it."""

    @abstractmethod
    def save(self, report: Report, bench: Bench) -> None: ...

    def report(self) -> Report:
        report = _unjudged(self.script)
        screening.require_finite(baseline := self.run_baseline())
        if touched := self.script.protected_changes():
            names = listed([os.path.relpath(path) for path in touched], 5)
            _fail(report, "protected files stay as they are", f"It changes the protected {names}.")
        elif self.fault:
            _fail(report, "the edit can be merged", self.fault)
        else:
            self.runner.begin("Running the edit", 0)
            self.decide(report, baseline)
        return report

    def question(self) -> Question:
        script, (baseline, idea) = self.script, self.script.arms
        is_higher = script.criteria.main.higher_is_better
        return Question(
            script.options.metric, is_higher, baseline.name, idea.name, script.rules.margin
        )


class _Screening(_Step):
    def report(self) -> Report:
        report = super().report()
        # An edit is kept only if the stored runs of both arms still give their scores.
        if is_kept(report) and not all(map(self.runner.replay, self._requests())):
            return self.report()
        return report

    def _requests(self) -> tuple[Request, Request]:
        script, (baseline, idea) = self.script, self.script.arms
        seeds = [script.rules.screening_seeds(script.number(arm)) for arm in script.sources]
        count = screening.baseline_runs(self.earlier, script.sources["baseline"].fingerprint)
        return at_defaults(baseline, seeds[0][:count]), at_defaults(idea, seeds[1])

    def run_baseline(self) -> list[Outcome]:
        request, _ = self._requests()
        self.runner.begin("Running the baseline", len(request.trials))
        return self.runner.train([request])[0]

    def decide(self, report: Report, baseline: Sequence[Outcome]) -> None:
        script, idea = self.script, self.script.arms[1]
        seeds = script.rules.screening_seeds(script.number("idea"))
        noise = screening.noise_of(self.earlier, but=[x.fingerprint for x in sources(report)])
        question = replace(self.question(), noise=noise)
        try:
            c, tried = screening.screen(question, baseline, idea, seeds, self.runner)
            if c.effect == "helps":
                # These runs are stored. Asked for together, they show the runner an ignored seed.
                self.runner.train([at_defaults(idea, seeds[: len(tried)])])
        except RunFailed as failure:
            _fail(report, _GIVES_A_SCORE, str(failure).splitlines()[0])
            report.warnings.append(ReportWarning(code="run_failed", message=str(failure)))
            return
        report.verdict, report.comparisons, report.summary = c.effect, [c], screening_sentence(c)
        report.warnings += comparison_warnings(c)
        _add_costs(report, baseline, tried)

    def save(self, report: Report, bench: Bench) -> None:
        self.runner.note_reuse()
        save_report(report, bench.store)


class _Climb(_Step):
    def report(self) -> Report:
        # A repeated step, as after a kill, must not count its own run as an earlier one.
        if self.earlier and sources(self.earlier[-1]) == tuple(self.script.sources.values()):
            self.earlier = self.earlier[:-1]
        return super().report()

    def run_baseline(self) -> list[Outcome]:
        ((first,),) = self.runner.train([_on_the_nights_seeds(self.script, 0)])
        source, is_higher = self.script.sources["baseline"], self.question().higher_is_better
        if screening.is_champion(self.earlier, source, first.score, is_higher):
            return [first]
        return self.runner.train([_on_the_nights_seeds(self.script, 0, START_RUNS)])[0]

    def decide(self, report: Report, baseline: Sequence[Outcome]) -> None:
        try:
            (tried,) = self.runner.train([_on_the_nights_seeds(self.script, 1)])
        except HoldsupError as error:
            latest = self.earlier[1 - _FAILURES_IN_A_ROW :]
            if sum(step.gate == "failed" for step in latest) == _FAILURES_IN_A_ROW - 1:
                self.runner.require_a_run(_on_the_nights_seeds(self.script, 0))
            # The rest of the message quotes the run's output, which may hold a test score.
            first, _, output = str(error).partition("\n")
            _fail(report, _GIVES_A_SCORE, _withheld(f"{first} {exception_in(output)}".strip()))
            return
        scores = ([outcome.score for outcome in runs] for runs in (baseline, tried))
        c = judge(replace(self.question(), paired=False), *scores)
        known = screening.champion_of(self.earlier) if len(baseline) == 1 else None
        keeps, chance = (known or Champion.at_the_start(c)).weigh(c)
        report.verdict, report.comparisons = "kept" if keeps else "discarded", [c]
        report.summary = climbing_sentence(c, chance, is_kept=keeps)
        assert report.edit
        report.edit.chance = chance
        _add_costs(report, baseline, tried)

    def save(self, report: Report, bench: Bench) -> None:
        """A step has no card of its own. The night's page shows it."""
        bench.store.keep_report(report)


def _on_the_nights_seeds(script: Script, arm: int, runs: int = 1) -> Request:
    return at_defaults(script.arms[arm], script.rules.screening_seeds(0)[:runs])


def _withheld(message: str) -> str:
    """An error that mentions the test set loses its decimal numbers, which may be scores."""
    return re.sub(r"\d*\.\d+", "…", message) if is_of_the_test_set(message) else message


def _fail(report: Report, check: str, why: str) -> None:
    report.verdict, report.gate = "gate_failed", "failed"
    report.checks = [CheckResult(name=check, observed=None, passed=False)]
    assert report.edit
    report.edit.failure = without_local_paths(why, Path.cwd())
    report.summary = f"Discard. {report.edit.failure}"


def _add_costs(report: Report, *runs: Sequence[Outcome]) -> None:
    report.runs = sum(map(len, runs))
    for arm, outcomes in zip(report.arms, runs, strict=True):
        arm.cost = Cost(seconds=sum(outcome.seconds for outcome in outcomes) / len(outcomes))


def _unjudged(script: Script) -> Report:
    rules, protocol, (before, after) = script.rules, script.rules.protocol, script.sources.values()
    edit = Edit()
    if before.commit:
        repository, end = Repository.around(Path.cwd()), after.commit.hash if after.commit else None
        edit.diff = commits.diff(repository, before.commit.hash, end)
        edit.reason = clip(commits.body_of(repository, end), 2000) if end else ""
    message = f"this is not a fair study. It {protocol.caveat}"
    return Report(
        kind="script",
        title=words.commit(after) if after.commit else after.command,
        summary="",
        gate="absent",
        mechanism="absent",
        warnings=[ReportWarning(code=f"{protocol.name}_protocol", message=message)],
        # Two commits with the same files are two edits, and neither replaces the other's report.
        idea=JudgedIdea(name=night_of(script), fingerprint=digest(after.model_dump())),
        design=Design(
            track=script.track,
            protocol=protocol.name,
            revision=protocol.revision,
            seed=rules.seed,
            margin=str(rules.margin),
            looks=list(range(1, protocol.most_pairs + 1)),
            tuning_seeds=[],
            tuned_on=None,
        ),
        arms=[Arm(name=x.name, role=x.role, source=script.sources[x.role]) for x in script.arms],
        edit=edit,
    )


def _fair_command(script: Script, night: Night) -> str:
    """The study of the last champion against the start, or of the last edit if none was kept."""
    start, champion = night.start, night.champion
    if champion.fingerprint == start.fingerprint:
        champion = sources(night.edits[-1])[1]
    return script.command(
        idea=champion.command,
        baseline_rev=start.commit and start.commit.hash,
        idea_rev=champion.commit and champion.commit.hash,
        margin="2%" if script.knobs and script.options.margin is None else script.rules.margin,
        protocol=None,
        protect=None,
        budget=None,
    )
