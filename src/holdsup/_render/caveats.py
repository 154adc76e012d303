"""The caveats that a table or a figure must carry, since it will be read without its report."""

from collections.abc import Iterator

from holdsup._errors import HoldsupError
from holdsup._protocol.rules import PROTOCOLS, SECOND_REVISION, WEAKER_BASELINE
from holdsup._protocol.verdict import met_weaker_baseline
from holdsup._report import Report
from holdsup._text import listed, plural
from holdsup._view.titles import labels

_VERDICTS = {
    "gate_failed": "The result{} does not count, as a toy check failed.",
    "helps_at_a_cost": "The gain{} is not shown to hold at equal cost.",
}


class NoEffect(HoldsupError):
    """A report has nothing for a table or a figure. That is an outcome, and not a mistake."""


def require_effect(report: Report, product: str) -> None:
    if report.gate == "failed":
        raise NoEffect(f"There is no {product}, as the gate failed.")
    if not report.comparisons:
        raise NoEffect(f"There is no {product}, as no arms were compared.")


def caveats(report: Report) -> Iterator[str]:
    studies = report.studies or [report]
    for verdict, sentence in _VERDICTS.items():
        if any(study.verdict == verdict for study in studies):
            named = zip(report.studies, labels(report), strict=True)
            names = [" on ".join(label) for study, label in named if study.verdict == verdict]
            yield sentence.format(f" for {listed(names, 5)}" if names else "")
    if report.kind != "audit" and any(study.unestablished for study in studies):
        yield "A win is not established, as the idea's code may cheat."
    design = studies[0].design
    if design and PROTOCOLS[design.protocol].caveat:
        yield f"The {design.protocol} protocol is not a fair test."
    elif any(study.comparisons and met_weaker_baseline(study) for study in studies):
        yield f"This is against {WEAKER_BASELINE}."
    if design and design.revision == 2 and not PROTOCOLS[design.protocol].caveat:
        yield f"It was judged by {SECOND_REVISION}."
    if report.kind == "audit" and report.warnings:
        yield f"Its audit has {plural(len(report.warnings), 'finding')}."
