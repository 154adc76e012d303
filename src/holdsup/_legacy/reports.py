"""Old reports in today's terms.

A report is stored, hashed and offered for download exactly as its release wrote it. So nothing here
changes a report in place: a reader that needs today's form gets a copy.
"""

from holdsup._protocol.facts import is_program
from holdsup._report import Design, Report, Source, by_role
from holdsup._text import words_of

_RECIPE_PREFIX = "recipe."


def migrated(report: Report) -> Report:
    """The report as today's release would have written it. Only an old report is copied."""
    return _with_prefixed_curves(_with_baseline_source(report))


def _with_baseline_source(report: Report) -> Report:
    """Before arms had a `source`, only the command line named the baseline's program."""
    baseline = by_role(report.arms).get("baseline")
    if report.kind != "script" or baseline is None or baseline.source:
        return report
    if "--baseline" not in (words := words_of(report.command or ""))[:-1]:
        return report
    source = Source(command=words[words.index("--baseline") + 1], fingerprint="")
    return _with_baseline(report, source=source)


def _with_prefixed_curves(report: Report) -> Report:
    """An idea could once have its own `clip`, and then called the recipe's knob "recipe.clip".

    Today the arms' knobs are matched by name, so the baseline's curves get both names.
    """
    arms = by_role(report.arms)
    if len(arms) < 2 or not any(name.startswith(_RECIPE_PREFIX) for name in arms["idea"].knobs):
        return report
    if (tuning := arms["baseline"].tuning) is None:
        return report
    prefixed = [c.model_copy(update={"knob": _RECIPE_PREFIX + c.knob}) for c in tuning.curves]
    tuning = tuning.model_copy(update={"curves": [*tuning.curves, *prefixed]})
    return _with_baseline(report, tuning=tuning)


def _with_baseline(report: Report, **fields: object) -> Report:
    arms = [arm.model_copy(update=fields) if arm.role == "baseline" else arm for arm in report.arms]
    return report.model_copy(update={"arms": arms})


def recipe_of(report: Report, design: Design) -> str | None:
    """Revision 1 named no recipe, and always trained an idea with the plain one."""
    return design.recipe or (None if is_program(report) else "plain")


def recipe_label(design: Design) -> str:
    """As "plain recipe". A study that names no recipe is known by its revision."""
    return f"{design.recipe} recipe" if design.recipe else "revision 1"


def failure_of(step: Report) -> str:
    """Why an edit gave no score. Before `edit.failure`, only the summary said so."""
    return (step.edit and step.edit.failure) or step.summary.removeprefix("Discard. ")
