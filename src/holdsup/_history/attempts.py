"""What an idea's earlier studies say about a new one."""

from collections.abc import Iterable, Iterator, Sequence

from holdsup._legacy.reports import migrated
from holdsup._protocol.facts import baseline_of, track_label
from holdsup._protocol.rules import first_seed
from holdsup._report import Comparison, Report, ReportWarning, main_of


def number_attempt(report: Report, history: Sequence[Report]) -> Iterator[ReportWarning]:
    """Set `report.attempt`, and warn if the idea has had several tries on the same seeds.

    A study that failed its gate saw no evaluation seed, so it does not count as an attempt.
    """
    assert report.design
    if not report.comparisons:
        return
    track = track_label(report.design)
    studies = [
        r
        for r in (*history, report)
        if r.comparisons and r.design and track_label(r.design) == track
    ]
    versions = _versions(studies)
    here = [v for v, r in zip(versions, studies, strict=True) if _seeds(r) == _seeds(report)]
    attempts = list(dict.fromkeys(here))
    report.attempt = attempts.index(versions[-1]) + 1
    if len(attempts) > 1:
        fresh = "--confirm" if report.kind == "run" else "another --seed"
        yield ReportWarning(
            code="repeat_attempt",
            message=f"this is attempt {report.attempt} of {len(attempts)} on the same evaluation "
            f"seeds, and every edit is another chance to be lucky on them. Check it with {fresh}.",
        )
    elsewhere = {
        _seeds(r): r.verdict
        for version, r in zip(versions, studies, strict=True)
        if version == versions[-1] and _question(r) == _question(report)
    }
    if others := sorted({v for v in elsewhere.values() if v and v != report.verdict}):
        yield ReportWarning(
            code="other_seeds_disagree",
            message=f"with another --seed, the same idea came out as {' and '.join(others)}.",
        )


def continues(later: Report, earlier: Report) -> bool:
    """Whether `later` is the study `earlier` with more runs, whichever of them was run first."""
    before, after = main_of(earlier.comparisons), main_of(later.comparisons)
    if not (before and after and all(key(earlier) == key(later) for key in (_seeds, _question))):
        return False
    if _begins_with(after, before) or _begins_with(before, after):
        return before.n_idea < after.n_idea
    # Before revision 3, a larger budget tuned afresh, and so made a new study.
    is_longer = (earlier.runs or 0, before.n_idea) < (later.runs or 0, after.n_idea)
    return is_longer and before.revision >= 3


def _begins_with(whole: Comparison, start: Comparison) -> bool:
    """Whether `whole` has all the pairs of `start`, and more."""
    pairs = start.n_idea
    first = whole.baseline_scores[:pairs], whole.idea_scores[:pairs]
    return pairs < whole.n_idea and first == (start.baseline_scores, start.idea_scores)


def have_one_code(one: Report, other: Report) -> bool:
    """Whether two studies ran the same code, apart from comments and layout."""
    if not ((a := one.idea) and (b := other.idea)):
        return False
    return a.fingerprint == b.fingerprint or (a.syntax is not None and a.syntax == b.syntax)


def _versions(studies: Sequence[Report]) -> list[int]:
    """Number each study's version of the idea, so that studies of the same code share a number."""
    versions: list[int] = []
    known: dict[str | None, int] = {}  # the version for each fingerprint and syntax hash
    for number, study in enumerate(studies):
        marks = [study.idea.fingerprint, study.idea.syntax] if study.idea else []
        versions.append(min((known[mark] for mark in marks if mark in known), default=number))
        known |= {mark: versions[-1] for mark in marks if mark is not None}
    return versions


def _seeds(report: Report) -> int | None:
    return first_seed(report.design.seed) if report.design else None


def _question(report: Report) -> object:
    if not (design := report.design):
        return None
    return (
        design.model,
        design.data,
        design.protocol,
        design.revision,
        design.recipe,
        design.margin,
        design.guards,
        baseline_of(migrated(report)),
        (main := main_of(report.comparisons)) and (main.metric, main.asks_no_worse),
    )


def unused_seed(candidates: Iterable[int], history: Sequence[Report]) -> int:
    """The first study seed whose trials neither a stored report nor the default seed has seen."""
    used = {first_seed(0), *map(_seeds, history)}
    return next(seed for seed in candidates if first_seed(seed) not in used)
