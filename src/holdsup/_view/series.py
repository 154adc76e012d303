"""Studies of several ideas, tracks or sizes as one report."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from holdsup._protocol.facts import track_label
from holdsup._protocol.ranking import rank_studies
from holdsup._protocol.trend import trends
from holdsup._report import Rank, Report, ReportWarning, Trend, counted_race, main_of
from holdsup._text import listed, number, plural, spaced
from holdsup._view.comparison import ComparisonView
from holdsup._view.titles import labels, titled


def series(studies: Sequence[Report]) -> Report:
    report = Report(
        kind="series",
        title="",
        summary="",
        studies=list(studies),
        ranking=list(rank_studies(studies)),
        trends=list(trends(studies)),
        runs=sum(study.runs or 0 for study in studies),
        versions=studies[0].versions,
        command=studies[0].command,
        reproduction=studies[0].reproduction,
        created=studies[-1].created,
    )
    for study in studies:
        if (main := counted_race(study)) and study.idea and study.design:
            names = {"idea": study.idea.name, "task": track_label(study.design)}
            report.comparisons.append(main.model_copy(update=names))
    ideas = list(dict.fromkeys(idea for idea, _ in labels(report)))
    tracks = list(dict.fromkeys(study.design.track for study in studies if study.design))
    subject = ideas[0] if len(ideas) == 1 else plural(len(ideas), "idea")
    report.title = f"{subject}, on {listed(tracks, 5)}"
    report.summary = "\n".join(_sentences(titled(report)))
    report.warnings = list(_warnings(report))
    return report


def _sentences(report: Report) -> Iterator[str]:
    told = {index for trend in report.trends for index in trend.studies}
    yield from (_trend(trend, report.studies) for trend in report.trends)
    for track, ranks in groupby(report.ranking, lambda rank: rank.track):
        told |= {rank.study for rank in report.ranking if rank.study is not None}
        yield f"On {track}, best first: {_order(list(ranks))}."
    outcomes: dict[str, list[str]] = {}
    for index, (idea, track) in enumerate(labels(report)):
        if index not in told:
            verdict = spaced(report.studies[index].verdict or "")
            outcomes.setdefault(idea, []).append(f"{verdict} on {track}")
    yield from (f"{idea}: {', '.join(each)}." for idea, each in outcomes.items())
    if any(rank.beats_next is False for rank in report.ranking):
        yield "Neighbours joined by ≈ cannot be told apart."


def _order(ranks: Sequence[Rank]) -> str:
    signs = {True: " > ", False: " ≈ ", None: "; "}
    return "".join(rank.name + signs[rank.beats_next] for rank in ranks).removesuffix("; ")


def _trend(trend: Trend, studies: Sequence[Report]) -> str:
    races = [main for k in trend.studies if (main := main_of(studies[k].comparisons))]
    effects = ", ".join(
        "(diverged)" if c.delta is None else ComparisonView(c).effect for c in races
    )
    return (
        f"{trend.idea}, on {trend.track}: {_course(trend, studies)}. "
        f"From the smallest size up, it changes {races[0].metric} by {effects}."
    )


def _warnings(report: Report) -> Iterator[ReportWarning]:
    """One warning for each code. Each study's own card has all of its messages."""
    messages: dict[str, list[str]] = {}
    for study, (idea, track) in zip(report.studies, labels(report), strict=True):
        for code, warning in {warning.code: warning for warning in study.warnings}.items():
            messages.setdefault(code, []).append(f"{idea} on {track}: {warning.message}")
    for code, (first, *others) in messages.items():
        more = f" This kind of warning is on {plural(len(others), 'more card')}." if others else ""
        yield ReportWarning(code=code, message=first + more)


def _course(found: Trend, studies: Sequence[Report]) -> str:
    """As "the gain grows with size". It speaks of a gain or a harm only where a size shows one."""
    effects = [c.effect for k in found.studies if (c := main_of(studies[k].comparisons))]
    said = _change(found.outcome, effects[0], effects[-1])
    return said if "helps" in effects else f"{said}, and no gain is shown at any size"


def _change(outcome: str, smallest: str, largest: str) -> str:
    match outcome, smallest, largest:
        case "grows", "hurts", "helps":
            return "the harm turns into a gain with size"
        case "grows", "hurts", _:
            return "the harm shrinks with size"
        case "grows", _, "helps":
            return "the gain grows with size"
        case "grows", _, _:
            return "the effect shifts towards the idea with size"
        case "fades", "helps", "hurts":
            return "the gain turns into harm with size"
        case "fades", "helps", _:
            return "the gain fades with size"
        case "fades", _, "hurts":
            return "the harm grows with size"
        case "fades", _, _:
            return "the effect shifts towards the baseline with size"
        case "holds", "helps", "helps":
            return "the gain holds with size"
        case "holds", "hurts", "hurts":
            return "the harm stays the same with size"
        case "holds", _, _:
            return "the effect changes little with size"
    return "the effect shows no clear trend with size"


def trend_in_words(found: Trend, studies: Sequence[Report]) -> str:
    said = _course(found, studies)
    if found.change is None or found.interval is None:
        return f"{said}; the change is unknown, as a size diverged or its tuning was cut short"
    change, low, high = (number(100 * x, 2, signed=True) for x in (found.change, *found.interval))
    return (
        f"{said}; from the smallest size to the largest, the effect moves by {change} percentage "
        f"points (95% interval {low} to {high}; positive favours the idea)"
    )
