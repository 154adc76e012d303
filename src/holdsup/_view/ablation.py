"""An ablation in words: a row for each part, and the sentences around that table."""

from collections.abc import Iterator

from holdsup._protocol.judge import gain_of
from holdsup._report import Ablation, Comparison, Interaction, Part, Report, main_of
from holdsup._text import clip, listed, plural
from holdsup._view import wording as words
from holdsup._view.comparison import ComparisonView

UNTESTED = "untested"


def part_rows(report: Report) -> Iterator[dict[str, str | None]]:
    """Effects are shares of the study's own baseline, so that they compare with the whole's."""
    main, ablation = main_of(report.comparisons), report.ablation
    if not (main and ablation and len(ablation.parts) > 1):
        return
    for part in ablation.parts:
        c = part.comparison
        ends = ComparisonView(c).ends if c else ()
        is_shared = c and c.delta is not None and c.effect == main.effect == "helps"
        yield {
            "Part": ("· " if part.group else "") + clip(part.name, 80) + _mark(part),
            "Outcome": c.effect if c else UNTESTED,
            "Effect": words.amount(c.delta, main) if c and c.delta is not None else None,
            "Interval": ComparisonView(main).span_of(ends) or None,
            "Share": f"{gain_of(c) / gain_of(main):.0%}" if c and is_shared else None,
            "Pairs": f"{c.n_idea:,}" if c else None,
        }


def _mark(part: Part) -> str:
    return " *" if part.as_added and part.comparison else ""


def about_parts(report: Report) -> Iterator[tuple[str, str]]:
    """Labelled lines on what the table shows, and on what follows from it."""
    if not ((main := main_of(report.comparisons)) and (ablation := report.ablation)):
        return
    yield "Parts", _how(ablation, has_shares=any(row["Share"] for row in part_rows(report)))
    if any(map(_mark, ablation.parts)):
        yield "*", "Later commits need this one, so it was tested against its parent commit."
    for part in ablation.parts:
        if part.failure:
            yield "Untested", f"The runs without {part.name} failed. {part.failure}"
    if ablation.interaction:
        yield "Together", _together(ablation.interaction, main)
    if lean := ablation.lean:
        view = ComparisonView(lean.comparison)
        dropped = listed([commit[:7] for commit in lean.dropped])
        yield (
            "Lean branch",
            f"{lean.name} is the full change without {dropped}, which showed no gain. "
            f"Against the full change, {view.runs} rule out that {view.worsening}.",
        )


def _how(ablation: Ablation, has_shares: bool) -> str:
    parts = ablation.parts
    if len(parts) < 2:
        return f"With {plural(len(parts), 'part')}, there is nothing to take apart."
    tested = sum(part.comparison is not None for part in parts)
    if not tested:
        return "Too few runs were left to measure what each part adds."
    share = " Share is how much of the gain is lost without it." if has_shares else ""
    return (
        f"Each row compares the full change with a version that lacks that part.{share} "
        f"{tested} of {len(parts)} rows were tested, in {plural(ablation.runs, 'further run')}, "
        "with intervals corrected for multiple tests."
    )


def _together(found: Interaction, main: Comparison) -> str:
    low, high = sorted(end if main.higher_is_better else -end for end in found.interval)
    if low > 0:
        finding = "The two ideas gain more together than the sum of their own gains"
    elif high < 0:
        finding = "The two gains overlap, and do not add up"
    elif max(-low, high) <= main.margin:
        finding = "The two gains add up, to within the margin"
    else:
        finding = "The two gains may well add up"
    return (
        f"{finding}. Their joint effect minus the sum of their separate effects is "
        f"{words.amount(found.delta, main)} ({ComparisonView(main).span_of(found.interval)})."
    )
