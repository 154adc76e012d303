"""A study before it is run: its plan, and what `--dry-run` says of that."""

import math
from collections.abc import Iterator, Sequence

from holdsup import _stats as stats
from holdsup._errors import HoldsupError
from holdsup._options.budget import Time
from holdsup._pipeline.subject import Plan, Subject
from holdsup._protocol.budget import fewest_runs
from holdsup._protocol.facts import track_label
from holdsup._protocol.judge import counted_scores
from holdsup._protocol.study import StudyResult
from holdsup._protocol.trial import StudySpec
from holdsup._report import Report, main_of
from holdsup._store import stored_reports
from holdsup._text import number
from holdsup._view import wording as words


def plan_for(subjects: Sequence[Subject], at_least: int = 0) -> Plan:
    """Turn --budget into a plan. A time, such as 8h, buys every study the same number of runs."""
    bench = subjects[0].bench
    limit, pairs = bench.options.limit, bench.options.max_seeds
    if not isinstance(limit, Time):
        return Plan(limit, pairs)
    seconds = sum(subject.seconds_a_run() for subject in subjects)
    workers = max(subject.parallel_runs() for subject in subjects)
    runs = max(limit.runs(seconds, workers), at_least)
    origin = f"At {number(seconds, 2)} s a run, {limit} is a budget of {runs:,} runs."
    plan = Plan(runs, pairs, origin=origin)
    try:
        for subject in subjects:
            subject.spec(plan)
    except HoldsupError as error:
        raise HoldsupError(f"{origin} {error}") from None
    bench.meter.note(origin)
    return plan


def preview(subjects: Sequence[Subject], plan: Plan) -> Iterator[str]:
    """The sentences of a dry run."""
    earlier = stored_reports(subjects[0].bench.options.store)
    for subject in subjects:
        spec = subject.spec(plan)
        track = track_label(subject.design(spec, StudyResult()))
        if len(subjects) > 1:
            yield f"{spec.idea.name} on {track}:"
        yield from _runs_to_expect(spec)
        yield _smallest_gain(spec, track, earlier)


def _runs_to_expect(spec: StudySpec) -> Iterator[str]:
    fewest, most = fewest_runs(spec), spec.budget.runs
    if fewest > most:
        yield (
            f"Trying a higher and a lower value of each knob takes about {fewest} runs, so a "
            f"budget of {most} gives an estimate, and probably no verdict."
        )
    else:
        yield f"At best, a verdict takes about {fewest} runs. The budget allows {most:,}."


def _smallest_gain(spec: StudySpec, track: str, earlier: Sequence[Report]) -> str:
    for report in reversed(earlier):
        c = main_of(report.comparisons)
        if not (
            c
            and c.mde
            and report.design
            and (track_label(report.design), c.metric) == (track, spec.metric)
        ):
            continue
        baseline, idea = counted_scores(c)
        sd = stats.spread(idea - baseline) if c.paired else math.sqrt(2) * stats.spread(baseline)
        pairs = min(spec.rules.looks[-1], max(spec.budget.runs // 3, spec.rules.looks[0]))
        errors = stats.detectable_errors(pairs - 1, spec.rules.level(pairs))
        gain = spec.rules.margin.at(float(baseline.mean())) + errors * sd / math.sqrt(pairs)
        return (
            "At the noise that the last such study measured, a gain of about "
            f"{words.amount(gain, c, signed=False)} has an 80% chance of being found, "
            "if tuning finishes."
        )
    return "The seed noise is not yet measured, so the smallest detectable gain is unknown."
