"""The morning after a night of edits: its champion against its start, and what each commit adds."""

import re
from contextlib import ExitStack, suppress
from dataclasses import replace

from holdsup._errors import HoldsupError
from holdsup._history.nights import Night, nights_in
from holdsup._options.budget import Time
from holdsup._options.loop import LoopOptions
from holdsup._pipeline.conducting import conducted
from holdsup._pipeline.planning import plan_for
from holdsup._pipeline.revisions import RevisionsSubject
from holdsup._pipeline.saving import save_night, save_report
from holdsup._protocol.budget import LEAST_BUDGET
from holdsup._protocol.trial import RunFailed, at_defaults
from holdsup._report import Report, ReportWarning
from holdsup._runtime.bench import Bench
from holdsup._runtime.script import Script
from holdsup._runtime.workers import program_workers
from holdsup._store import Store
from holdsup._view.night import OWN_SCORE, after, tally_of, title_of

_OF_VALIDATION = re.compile(r"(?<![a-z])(validation|valid|val|dev|eval)(?![a-z])", re.IGNORECASE)


def morning_runs(budget: int, share: float) -> int:
    return max(round(budget * share), LEAST_BUDGET)


def morning_of(night: Night, options: LoopOptions, bench: Bench, share: float) -> Report:
    """The morning's study, on a `share` of the budget, as the report of the whole night.

    Its card is the night's page.
    """
    save_night(night, bench.store)  # The study may fail.
    if night.kept:
        night = replace(night, morning=(study := _study(night, options, bench, share)))
        report = study.model_copy(update={"title": title_of(night)})
        report.summary = f"{tally_of(night)} {study.summary}"
        report.next_step = after(study)
    else:
        summary = f"{tally_of(night)} So there was nothing for the morning to test."
        report = Report(kind="script", title=title_of(night), summary=summary, verdict="discarded")
    report.card = str(save_night(night, bench.store))
    return report


def _study(night: Night, options: LoopOptions, bench: Bench, share: float) -> Report:
    assert night.number and night.start.commit and night.champion.commit and options.limit
    limit = options.limit
    given = options.as_script(
        baseline_rev=night.start.commit.hash,
        idea_rev=night.champion.commit.hash,
        budget=limit.share(share) if isinstance(limit, Time) else morning_runs(limit, share),
        seed=options.seed + night.number - 1,
        ablate=True,
        tune_on=None,
        protect=(),
    )
    bench.meter.note("The edits are done. Comparing the final code with the original, on new seeds")
    with ExitStack() as cleanup, program_workers(given) as workers:
        own_bench = Bench(given, workers, cleanup, hides_test_scores=True)
        subject = RevisionsSubject(Script(given), own_bench)
        if options.tune_on is None:
            subject = _on_the_test_score(subject) or subject
        study = conducted(subject, plan_for([subject], at_least=LEAST_BUDGET))
    _save_morning(study, night, bench.store)
    return study


def save_study(study: Report, store: Store) -> None:
    """Save a study of two programs. If it continues a morning, redraw that night's page."""
    if night := _night_judged_by(study, store):
        _save_morning(study, night, store)
        with suppress(HoldsupError):  # Saving the study has warned of an unwritable card.
            save_night(night, store)
    else:
        save_report(study, store)


def _night_judged_by(study: Report, store: Store) -> Night | None:
    if not all(arm.source and arm.source.commit for arm in study.arms):
        return None
    try:
        nights = nights_in([*store.reports(), study])
    except HoldsupError:  # A damaged older report must not cost the user the new verdict.
        return None
    return next((night for night in nights if night.number and night.morning is study), None)


def _save_morning(study: Report, night: Night, store: Store) -> None:
    study.title = f"{title_of(night)}: the final code against the start"
    if replace(night, morning=study).is_judged_on_its_own_score:
        study.warnings.append(ReportWarning(code="kept_by_metric", message=OWN_SCORE))
    save_report(study, store)


def _on_the_test_score(subject: RevisionsSubject) -> RevisionsSubject | None:
    """The same study of test_loss in place of val_loss, if the program gives that score.

    A night's edits fit the validation rows, and fresh seeds may not bring fresh rows.
    """
    options, is_higher = subject.script.options, subject.script.criteria.main.higher_is_better
    if (name := _OF_VALIDATION.sub("test", options.metric, 1)) == options.metric:
        return None
    script = Script(replace(options, metric=name, higher_is_better=is_higher))
    tested = RevisionsSubject(script, subject.bench)
    try:
        tested.runner.train([at_defaults(script.arms[0], script.rules.evaluation_seeds[:1])])
    except RunFailed:
        return None
    return tested
