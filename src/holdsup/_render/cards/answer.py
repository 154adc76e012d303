"""The top of a card, in words: its badges, the rows beneath them, and what limits the answer."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from holdsup._protocol.facts import is_program, versioned
from holdsup._protocol.rules import SIGNATURE_SEEDS
from holdsup._protocol.verdict import tally, uncounted_work
from holdsup._report import Comparison, Report, mains
from holdsup._text import clip, plural, spaced
from holdsup._view.comparison import (
    UNESTABLISHED,
    VOID,
    ComparisonView,
    doubt_of,
    views,
)
from holdsup._view.series import trend_in_words

KINDS = {
    "run": "Study",
    "implement": "Study of an agent's code",
    "script": "Study of a training script",
    "check": "Check",
    "compare": "Comparison",
    "audit": "Audit",
    "series": "Series of studies",
}

_FEW_RUNS = 16
_EFFECT = "Effect on the score"


@dataclass(frozen=True)
class Stage:
    label: str
    state: str
    """The class of the style sheet that gives the row its sign and colour."""
    word: str
    detail: str


def badges(report: Report) -> list[tuple[str, str]]:
    """Each badge's style class and text. A report without a verdict shows what it found instead."""
    if report.kind == "audit":
        count = len(report.warnings)
        doubted = [("failed", f"win {UNESTABLISHED}")] if report.unestablished else []
        return [*doubted, ("caution" if count else "passed", plural(count, "finding"))]
    if report.verdict:
        return [(report.verdict, spaced(report.verdict))]
    if report.comparisons or report.studies:
        verdicts = [study.verdict or "" for study in report.studies]
        effects = Counter(verdicts or [c.effect for c in mains(report.comparisons)])
        several = effects.total() > 1
        return [
            (e, f"{spaced(e)}: {n:,}" if several else spaced(e)) for e, n in effects.most_common()
        ]
    if report.gate in ("passed", "failed"):
        return [(report.gate, f"gate {report.gate}")]
    return [("absent", "no verdict")]


def stages(report: Report) -> list[Stage]:
    """The rows for the gate, the mechanism and the effect. A program has only an effect."""
    if report.kind == "series":
        return [
            Stage(
                clip(f"{t.idea}, on {t.track}"),
                "absent",
                "trend",
                f"{trend_in_words(t, report.studies).capitalize()}.",
            )
            for t in report.trends
        ]
    brought = report.kind in ("compare", "audit")
    rows = []
    if report.checks or not (brought or is_program(report)):
        rows.append(_gate(report))
    if not is_program(report) and (report.mechanism or not brought):
        rows.append(_mechanism(report))
    main, doubt = mains(report.comparisons), doubt_of(report)
    if main and doubt == VOID:
        why = "The idea failed a toy check, and was trained only because of --force."
        rows.append(Stage(_EFFECT, "absent", VOID, why))
    elif len(main) == 1:
        rows.append(_effect(ComparisonView(main[0], doubt)))
        for view in views(report):
            if view.c.role != "main":
                rows.append(_effect(view) if view.c.role == "guard" else _further_rival(view))
    elif not main and not brought:
        why = "The idea was not compared with the baseline."
        rows.append(Stage(_EFFECT, "absent", "not measured", why))
    return rows


def _gate(report: Report) -> Stage:
    label = "Checks on a toy problem"
    if report.gate in (None, "absent"):
        return Stage(label, "absent", "none", "The author gave no test of the code itself.")
    failed = [check.name for check in report.checks if not check.passed]
    passed = len(report.checks) - len(failed)
    detail = f"{passed} of {plural(len(report.checks), 'toy check')} passed."
    if failed:
        detail += f" Failed: {clip('; '.join(failed), 160)}."
    return Stage(label, str(report.gate), str(report.gate), detail)


def _mechanism(report: Report) -> Stage:
    label, counts = "Predicted mechanism", tally(report.signature)
    controls = [c for c in report.comparisons if c.role == "control"]
    beaten = sum(c.effect == "helps" for c in controls)
    against = ""
    if controls and report.gate != "failed":
        against = f" The idea beats {beaten} of {plural(len(controls), 'control')}."
    if not counts and report.mechanism == "not_confirmed":
        return Stage(label, "not_confirmed", "not confirmed", "By the report's own account.")
    if not counts:
        detail = f"Nothing tests why the idea would work.{against}"
        return Stage(label, "absent", "not tested", detail)
    passed, measured = min(counts.values(), key=lambda count: count[0] / count[1])
    subject = "The prediction" if len(counts) == 1 else f"The weakest of {len(counts)} predictions"
    detail = f"{subject} about the trained model held on {passed} of {plural(measured, 'seed')}"
    if report.mechanism is None:
        return Stage(label, "absent", "only a hint", f"{detail}, without tuning.")
    too_few = f"; confirming it takes {SIGNATURE_SEEDS}" if measured < SIGNATURE_SEEDS else ""
    return Stage(label, report.mechanism, spaced(report.mechanism), f"{detail}{too_few}.{against}")


def _further_rival(view: ComparisonView) -> Stage:
    said = view.duel
    said = said if said.startswith(view.c.baseline) else said[0].upper() + said[1:]
    label = "Against a control" if view.c.role == "control" else "At equal cost"
    return Stage(label, view.state, view.outcome, f"{clip(said, 400)}.")


def _effect(view: ComparisonView) -> Stage:
    if view.c.delta is None:
        detail = f"{view.why_no_effect.capitalize()}."
    else:
        interval = view.interval or "with no interval"
        margin = f"margin {view.margin}" if view.c.margin else "no margin"
        detail = f"{clip(view.c.metric, 40)} {view.effect}, {interval}; {margin}."
    label = "Must be no worse" if view.c.role == "guard" else _EFFECT
    return Stage(label, view.state, view.outcome, detail)


def limitations(report: Report) -> Iterator[str]:
    """What a reader must not conclude, as far as it follows from the report itself."""
    main = mains(report.comparisons)
    if report.kind == "check":
        yield "A check catches mistakes. It does not say whether the idea helps."
    elif report.kind in ("compare", "audit"):
        yield (
            "holdsup did not run these experiments. It takes the scores as given, and cannot "
            "vouch that the arms were tuned alike or that no run was left out."
        )
    elif report.kind == "series":
        if report.ranking:
            yield "Ideas are ranked at equal steps, and not at equal cost."
        if report.studies:
            yield "Each track and size is tested alone, uncorrected for their number."
    elif report.gate == "failed" and main:
        yield "The code failed its own checks, so its scores say nothing about the idea."
    elif not main:
        yield "The idea was not compared with the baseline, so its effect is unknown."
    else:
        yield from _study_limitations(report, main[0])
    if main and (fewest := min(min(c.n_baseline, c.n_idea) for c in main)) < _FEW_RUNS:
        unit = "task" if main[0].over_tasks else "run"
        yield f"An arm has only {plural(fewest, unit)}, so the effect's size is a rough estimate."
    if any(c.effect == "helps" and c.looks > 1 for c in main) and report.gate != "failed":
        yield "The study stopped as soon as the gain was clear, which tends to overstate it."
    if any(c.noise for c in main):
        yield "The test assumes normal noise, and that this edit is as noisy as earlier ones."
    elif not all(c.paired for c in main):
        yield "The runs are unpaired. Welch's test assumes that their means are about normal."


def _study_limitations(report: Report, main: Comparison) -> Iterator[str]:
    if design := report.design:
        where = clip(versioned(design), 80) + (
            f", {clip(design.model, 40)}" if design.model else ""
        )
        yield f"One task was tested ({where}). Other data, models or run lengths may differ."
        if design.test_rows:
            yield (
                f"The data are finite: all seeds share the same {design.test_rows:,} test rows, "
                "and more seeds would not add to them."
            )
        if design.tuned_on is None:
            yield "Nothing was tuned, so a gain may only reflect a poor setting of the baseline."
    if not is_program(report):
        yield from _on_the_cause(report, main)
    if uncounted := uncounted_work(report.arms):
        yield f"The idea's FLOPs leave out: {clip(', '.join(uncounted))}."
    if (report.attempt or 1) > 1:
        yield (
            f"This is attempt {report.attempt} on the same evaluation seeds, and each attempt is "
            "another chance to be lucky."
        )


def _on_the_cause(report: Report, main: Comparison) -> Iterator[str]:
    if report.gate in (None, "absent"):
        yield "No toy check shows that the code does what the idea describes."
    if report.mechanism == "not_confirmed":
        yield "The mechanism was not confirmed, so any effect may have another cause."
    elif report.mechanism != "confirmed":
        yield "No mechanism was tested, so the cause of any effect is not shown."
    if main.effect == "helps":
        controls = [c for c in report.comparisons if c.role == "control"]
        if not controls:
            yield "No control experiment was run, so a side effect may explain the gain."
        elif unbeaten := [c.baseline for c in controls if c.effect != "helps"]:
            yield f"The gain may be a side effect: it did not beat {clip('; '.join(unbeaten))}."
