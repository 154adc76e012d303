"""A report's comparisons as a table for a paper. Users' names stay text in either language."""

import math
import re
import unicodedata
from collections.abc import Callable

from holdsup._protocol.facts import track_label
from holdsup._protocol.multiple_comparisons import scores_of
from holdsup._render.caveats import caveats, require_effect
from holdsup._report import Comparison, Report
from holdsup._stats import Floats, spread
from holdsup._text import number, plural, spaced
from holdsup._view import details
from holdsup._view import wording as words
from holdsup._view.comparison import (
    ComparisonView,
    tests_used,
    undecided_notes,
    views,
)
from holdsup._view.titles import labels, titled

_MARKDOWN_SPECIALS = re.compile(r"([\\`*_\[\]<>|~&$#!@:^{}])")
_SIGNS = {"±": r"\pm", "−": "-", "×": r"\times", "≈": r"\approx", "≤": r"\le", "≥": r"\ge"}
_SIGNS |= {"·": r"\cdot", "∞": r"\infty", "→": r"\to", "↑": r"\uparrow", "↓": r"\downarrow"}
# Unicode's names for these three letters are not LaTeX's.
_SIGNS |= {"µ": r"\mu", "λ": r"\lambda", "Λ": r"\Lambda"}
_GREEK = {
    letter: "\\"
    + (str.title if letter.isupper() else str.lower)(unicodedata.name(letter).split()[-1])
    for letter in "αβγδεζηθικμνξπρστυφχψωΓΔΘΞΠΣΦΨΩ"
}
_LEFT_ALIGNED = ("task", "metric", "arm", "rival", "outcome")
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # Bare, these would be read as options of the line break that ends the row above.
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
    }
    | {sign: f"${maths}$" for sign, maths in (_SIGNS | _GREEK).items()}
)
# The characters that pdfTeX cannot be relied on to typeset.
_FOREIGN = re.compile(r"[^ -~À-ÏÑ-Ýß-ïñ-ýÿ–—‘’“”…]+")
# TeX would join these pairs into one sign, so that "--flag" began with a dash.
_LIGATURES = re.compile(r"-(?=-)|[!?](?=[`‘])")
_UNPRINTABLE = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")


def markdown(report: Report) -> str:
    cells, left_aligned = _cells(report)
    header, *rows = (map(_as_markdown, row) for row in cells)
    rule = ["---" if left else "--:" for left in left_aligned]
    lines = [f"| {' | '.join(row)} |" for row in (header, rule, *rows)]
    return "\n".join([*lines, "", _as_markdown(_caption(report))])


def latex(report: Report) -> str:
    cells, left_aligned = _cells(report)
    header, *rows = (" & ".join(map(_as_latex, row)) + r" \\" for row in cells)
    columns = "".join("l" if left else "r" for left in left_aligned)
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs}. With graphicx, it shrinks to fit the line.",
            r"\begin{table}",
            r"\centering\small\setlength{\tabcolsep}{4pt}\providecommand{\resizebox}[3]{#3}",
            rf"\caption{{{_as_latex(_caption(report))}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{columns}}}",
            r"\toprule",
            header,
            r"\midrule",
            *rows,
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table}",
        ]
    )


LANGUAGES = {"markdown": markdown, "latex": latex}


def _as_markdown(text: str) -> str:
    return _MARKDOWN_SPECIALS.sub(r"\\\1", _UNPRINTABLE.sub(" ", text))


def _as_latex(text: str) -> str:
    def guarded(foreign: re.Match[str]) -> str:
        """Keep the text for XeTeX and LuaTeX, and give pdfTeX the nearest ASCII."""
        letters = (unicodedata.normalize("NFKD", letter) for letter in foreign[0])
        plain = "".join(re.sub(r"(?a)\W|_", "", parts) or "?" for parts in letters)
        return rf"\ifdefined\Umathcode{{}}{foreign[0]}\else{{}}{plain}\fi{{}}"

    text = _UNPRINTABLE.sub(" ", text).translate(_LATEX)
    return _FOREIGN.sub(guarded, _LIGATURES.sub(r"\g<0>{}", text))


def _cells(report: Report) -> tuple[list[list[str]], list[bool]]:
    """The header and the rows, and which columns are left-aligned.

    What all rows share stands in the header or the caption, and what they do not, in each row.
    """
    require_effect(report, "table")
    shown, first = views(titled(report)), report.comparisons[0]
    rivals = len({view.c.baseline for view in shown}) > 1
    metrics = len({_metric(view) for view in shown}) > 1
    levels = len({view.confidence for view in shown}) > 1
    titles = {
        "task": first.task is not None and ("Track" if report.studies else "Task"),
        "metric": metrics and "Metric",
        "arm": "Arm",
        "rival": rivals and "Against",
        "runs": "Runs",
        "baseline_score": "Rival's score" if rivals else first.baseline,
        "idea_score": "Arm's score",
        "delta": "Difference",
        "interval": "Interval" if levels else f"{shown[0].confidence} interval",
        "level": levels and "Confidence",
        "p": "p",
        "outcome": "Verdict" if report.studies else "Effect",
    }
    header = {column: title for column, title in titles.items() if isinstance(title, str)}
    verdicts = {k: study.verdict for k, study in zip(labels(report), report.studies, strict=True)}
    rows = [_row(view, verdicts.get((view.c.idea, view.c.task or ""))) for view in shown]
    cells = [[row[column] for column in header] for row in (header, *rows)]
    return cells, [column in _LEFT_ALIGNED for column in header]


def _metric(view: ComparisonView) -> str:
    return f"{view.c.metric} ({view.direction})"


def _row(view: ComparisonView, verdict: str | None) -> dict[str, str]:
    c, show = view.c, _rounding(view.c)

    def score(values: Floats, mean: float | None) -> str:
        if mean is None or len(values) < 2:
            return show(mean)
        return f"{show(mean)} ± {show(spread(values))}"

    baseline, idea = scores_of(c)
    return {
        "task": c.task or "",
        "metric": f"{view.score} {'↑' if c.higher_is_better else '↓'}",
        "arm": c.idea,
        "rival": view.rival,
        "runs": f"{c.n_idea} {'tasks' if c.over_tasks else 'pairs'}"
        if c.paired
        else f"{c.n_idea} vs {c.n_baseline}",
        "baseline_score": score(baseline, c.baseline_mean),
        "idea_score": score(idea, c.idea_mean),
        "delta": ("+" if (c.delta or 0) > 0 else "") + show(c.delta),
        "interval": " to ".join(map(show, c.interval)) if c.interval else "n/a",
        "level": view.confidence,
        "p": number(c.p_adjusted, 2),
        "outcome": spaced(verdict) if verdict else view.outcome,
    }


def _rounding(c: Comparison) -> Callable[[float | None], str]:
    """Round a row's figures alike: to two digits of the interval's half-width."""
    width = (c.interval[1] - c.interval[0]) / 2 if c.interval else 0
    unit = width or abs(c.delta or 0) or abs(c.baseline_mean or 0) / 100 or 1
    decimals = 1 - math.floor(math.log10(unit))

    def show(value: float | None) -> str:
        if value is None or not -6 < decimals < 8:
            return re.sub("^-", "−", number(value))
        return f"{value:z.{max(decimals, 0)}f}".replace("-", "−")

    return show


def _caption(report: Report) -> str:
    comparisons, shown = report.comparisons, views(report)
    metrics, rivals = {_metric(view) for view in shown}, {c.baseline for c in comparisons}
    metric = metrics.pop() if len(metrics) == 1 else "each metric (an arrow points to better)"
    rival = rivals.pop() if len(rivals) == 1 else "its rival"
    parts = [f"Mean ± standard deviation of {metric}, and each arm's difference from {rival}."]
    if report.reading:
        parts.append(f"The data are {report.reading}.")
    if tests := tests_used(shown):
        parts.append(f"p is two-sided ({tests}){_correction(report)}.")
    if any(c.asks_no_worse for c in comparisons):
        each = dict.fromkeys(f"{view.margin} for {view.c.metric}" for view in shown)
        parts.append(f"The margin is {', '.join(each)}. No worse means that no loss exceeds it.")
    elif margins := dict.fromkeys(view.margin for view in shown if view.c.margin):
        if len(margins) > 1 and len(sizes := {c.margin for c in comparisons} - {0}) == 1:
            margins = {number(sizes.pop(), 6): None}  # only its share of each baseline differs
        has_control = any(c.role == "control" for c in comparisons)
        exempt = " (not against a control)" if has_control else ""
        parts.append(f"An effect must clear a margin of {', '.join(margins)}{exempt}.")
    parts += undecided_notes(shown)
    if any(view.has_diverged_runs for view in shown):
        parts.append("Diverged runs count as the worst finite score.")
    if {warning.code for warning in report.warnings} & {"missing_runs", "unpaired_seeds"}:
        parts.append("Runs that were unfinished or had no partner are left out.")
    parts += [f"Over {plural(o.tasks, 'task')}, {words.chance(o)}." for o in report.overall]
    if report.studies:
        parts.append(report.summary)
    elif report.verdict and report.design:
        parts.append(f"Verdict on {track_label(report.design)}: {spaced(report.verdict)}.")
        if report.verdict != comparisons[0].effect and report.kind == "script":
            parts.append(report.summary)  # The metric's row does not explain the verdict.
    return " ".join([*parts, *caveats(report)])


def _correction(report: Report) -> str:
    if not (report.design or report.studies):
        tested = sum(c.test is not None for c in report.comparisons)
        holm = f", with Holm's correction for {tested} comparisons (intervals are not corrected)"
        return holm if tested > 1 else ""
    reasons = details.adjustments(report)
    return f", and adjusted for {reasons}, as are the intervals" if reasons else ""
