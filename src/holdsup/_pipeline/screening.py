"""`script --protocol screen`: decide in a few runs whether to keep or discard an edit."""

import math
from collections.abc import Sequence

from holdsup import _stats as stats
from holdsup._errors import HoldsupError
from holdsup._options.budget import Time
from holdsup._options.script import ScriptOptions
from holdsup._pipeline.saving import save_report
from holdsup._protocol import screening
from holdsup._protocol.judge import Question
from holdsup._protocol.rules import SCREEN
from holdsup._protocol.screening import MOST_RUNS, is_kept, sources
from holdsup._protocol.trial import Outcome, RunFailed, at_defaults
from holdsup._report import (
    Arm,
    CheckResult,
    Cost,
    Design,
    JudgedIdea,
    Report,
    ReportWarning,
    Source,
)
from holdsup._runtime.bench import Bench
from holdsup._runtime.programs import REPLAYS, ProgramRunner
from holdsup._runtime.script import Script
from holdsup._store import stored_reports
from holdsup._text import number
from holdsup._view import wording as words
from holdsup._view.screening import screening_sentence
from holdsup._view.warnings import comparison_warnings

_MOST_IN_ALL = 2 * MOST_RUNS + REPLAYS


def night_of(script: Script) -> str:
    """The name shared by a series of screenings (a "night"), which pool their noise estimate."""
    return f"Screening by {script.options.metric}: {script.programs['baseline']}"


def check_limits(options: ScriptOptions) -> None:
    is_small = isinstance(options.limit, int) and options.limit < _MOST_IN_ALL
    if options.max_seeds or is_small or isinstance(options.limit, Time):
        raise HoldsupError(
            f"A screening takes one to {MOST_RUNS} runs of the idea, and at most {_MOST_IN_ALL} "
            "with the baseline's. Drop --budget and --max-seeds; --trial-timeout limits a run."
        )


def preview(script: Script) -> str:
    """What a dry run says."""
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


def judged(script: Script, bench: Bench, runner: ProgramRunner) -> Report:
    """Run a screening, and save and return its report."""
    with bench.meter:
        report = _screened(script, bench.store.reports(night_of(script)), runner)
    report.warnings += runner.warnings()
    report.command = script.command()
    runner.note_reuse()
    save_report(report, bench.store)
    return report


def _screened(script: Script, earlier: Sequence[Report], runner: ProgramRunner) -> Report:
    (baseline, idea), rules = script.arms, script.rules
    baseline_code, idea_code = script.sources.values()
    seeds = [rules.screening_seeds(script.number(arm)) for arm in script.sources]
    noise = screening.noise_of(earlier, but=(baseline_code.fingerprint, idea_code.fingerprint))
    is_higher = script.criteria.main.higher_is_better
    question = Question(
        script.options.metric, is_higher, baseline.name, idea.name, rules.margin, noise=noise
    )
    report = _unjudged(script, baseline_code, idea_code)

    count = screening.baseline_runs(earlier, baseline_code.fingerprint)
    runner.begin("Running the baseline", count)
    (outcomes,) = runner.train([champion := at_defaults(baseline, seeds[0][:count])])
    runner.begin("Screening the idea", 1)
    try:
        comparison, tried = screening.screen(question, outcomes, idea, seeds[1], runner)
        if comparison.effect == "helps":
            # These runs are stored. Asking for them together lets the runner see an ignored seed.
            runner.train([at_defaults(idea, seeds[1][: len(tried)])])
    except RunFailed as failure:
        report.verdict, report.gate = "gate_failed", "failed"
        report.checks = [CheckResult(name="the program gives a score", observed=None, passed=False)]
        report.summary = f"Discard. {str(failure).splitlines()[0]}"
        report.warnings.append(ReportWarning(code="run_failed", message=str(failure)))
    else:
        report.verdict, report.comparisons = comparison.effect, [comparison]
        report.summary, report.runs = screening_sentence(comparison), count + len(tried)
        report.warnings += comparison_warnings(comparison)
        for arm, runs in zip(report.arms, (outcomes, tried), strict=True):
            arm.cost = _cost(runs)
    edit = at_defaults(idea, seeds[1])
    # An edit is kept only if the stored runs of both arms still give their scores.
    if is_kept(report) and not all(map(runner.replay, (champion, edit))):
        return _screened(script, earlier, runner)
    night = [*earlier, report]
    report.fair_command = _whole_night(script, night)
    subject = "all that was kept" if any(map(is_kept, night)) else "this edit, as none was kept yet"
    report.next_step = f"For a fair study of {subject}, on fresh seeds: {report.fair_command}"
    return report


def _unjudged(script: Script, baseline_code: Source, idea_code: Source) -> Report:
    rules = script.rules
    return Report(
        kind="script",
        title=words.commit(idea_code) if idea_code.commit else idea_code.command,
        summary="",
        gate="absent",
        mechanism="absent",
        warnings=[
            ReportWarning(
                code="screen_protocol",
                message=f"a screening is not a fair study. It {SCREEN.caveat}",
            )
        ],
        idea=JudgedIdea(name=night_of(script), fingerprint=idea_code.fingerprint),
        design=Design(
            track=script.track,
            protocol=SCREEN.name,
            revision=SCREEN.revision,
            seed=rules.seed,
            margin=str(rules.margin),
            looks=list(screening.LEVELS),
            tuning_seeds=[],
            tuned_on=None,
        ),
        arms=[
            Arm(name=arm.name, role=arm.role, source=source)
            for arm, source in zip(script.arms, (baseline_code, idea_code), strict=True)
        ],
    )


def _cost(outcomes: Sequence[Outcome]) -> Cost:
    return Cost(seconds=sum(outcome.seconds for outcome in outcomes) / len(outcomes))


def _whole_night(script: Script, night: Sequence[Report]) -> str:
    """The command for a fair study of everything that a series of screenings kept.

    It compares the first baseline with the last kept revision, or with the last edit if none was
    kept.
    """
    start, champion = sources(night[0])[0], sources(night[-1])[1 if is_kept(night[-1]) else 0]
    if champion.fingerprint == start.fingerprint:
        champion = sources(night[-1])[1]
    return script.command(
        idea=champion.command,
        baseline_rev=start.commit and start.commit.hash,
        idea_rev=champion.commit and champion.commit.hash,
        margin="2%" if script.knobs and script.options.margin is None else script.rules.margin,
        protocol=None,
        budget=None,
    )
