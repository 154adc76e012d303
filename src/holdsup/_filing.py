"""Filing a study, and what the studies before it say about it."""

from collections.abc import Iterator, Sequence
from itertools import count

from holdsup._protocol.rules import first_seed
from holdsup._report import Caution, Report
from holdsup._store import Store


def file_report(report: Report, store: Store) -> None:
    """Number the attempt, write the card, and keep the report."""
    from holdsup._cards import write_card

    assert report.idea and report.design
    # A failed gate saw no evaluation seed, so mending it costs no attempt.
    earlier = [
        other
        for other in store.reports(report.idea.name)
        if other.comparisons and other.design and other.design.track == report.design.track
    ]
    if report.comparisons:
        report.warnings += _repeats(report, earlier)
    with store.explaining_failure():
        report.card = str(write_card(report, store))
    store.keep_report(report)


def _repeats(report: Report, earlier: Sequence[Report]) -> Iterator[Caution]:
    assert report.idea
    versions = [r.idea.fingerprint for r in earlier if r.idea and _seeds(r) == _seeds(report)]
    versions = list(dict.fromkeys([*versions, report.idea.fingerprint]))
    report.attempt = versions.index(report.idea.fingerprint) + 1
    if len(versions) > 1:
        fresh = "--confirm" if report.kind == "run" else "another --seed"
        yield Caution(
            code="repeat_attempt",
            message=f"this is attempt {report.attempt} of {len(versions)} on the same evaluation "
            f"seeds, and every edit is another chance to be lucky on them. Check it with {fresh}.",
        )
    elsewhere = {
        _seeds(r): r.verdict
        for r in earlier
        if r.idea and r.idea.fingerprint == report.idea.fingerprint and _is_rerun(r, report)
    }
    if others := sorted({v for v in elsewhere.values() if v and v != report.verdict}):
        yield Caution(
            code="other_seeds_disagree",
            message=f"on other study seeds, this same idea came out as {' and '.join(others)}.",
        )


def _seeds(report: Report) -> int | None:
    return first_seed(report.design.seed) if report.design else None


def _is_rerun(one: Report, other: Report) -> bool:
    """Whether two studies ask the same question on different seeds."""
    questions = {
        (r.design.model, r.design.protocol, r.design.margin, r.comparisons[0].baseline)
        for r in (one, other)
        if r.design
    }
    return len(questions) == 1 and _seeds(one) != _seeds(other)


def unused_seed(store: Store) -> int:
    """The first study seed whose trials no stored report has seen.

    An interrupted study has no report yet, so the same command picks the same seed and continues.
    """
    used = {_seeds(report) for report in store.reports()}
    return next(seed for seed in count(1) if first_seed(seed) not in used)
