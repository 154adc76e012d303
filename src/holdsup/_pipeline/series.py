"""The studies of one `run`: each idea on each track, and with `--scale` at each size."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, product

from holdsup._errors import HoldsupError
from holdsup._history.attempts import unused_seed
from holdsup._options.declaring import each
from holdsup._options.ideas import RunOptions
from holdsup._pipeline.conducting import conducted, judged
from holdsup._pipeline.ideas import IdeaSubject, as_planned, judged_idea
from holdsup._pipeline.planning import plan_for, preview
from holdsup._pipeline.reproduction import reproduction_of
from holdsup._pipeline.saving import save_report, save_series
from holdsup._pipeline.subject import Plan
from holdsup._protocol.trend import SIZES
from holdsup._report import Report, Reproduction
from holdsup._runtime.bench import Bench
from holdsup._sources.references import names_table
from holdsup._store import stored_reports
from holdsup._view.series import series


def run_ideas(options: RunOptions, bench: Bench) -> Report:
    """The report of the study if there is only one, and otherwise of the series."""
    if options.confirm:  # An interrupted study has no report yet, so its repeat gets the same seed.
        seed = unused_seed(count(), stored_reports(options.store))
        options = replace(options, confirm=False, seed=seed)
    ideas = each(options.idea)
    subjects = [
        IdeaSubject(on_track(options, track).changed(idea=idea), bench, len(ideas))
        for track, idea in product(each(options.track), ideas)
    ]
    _refuse_equal_names(subjects)  # This loads them all, so a mistake in the last shows at once.
    if options.dry_run:
        return _dry_run(subjects, options)
    if len(subjects) == 1 and not options.scale:
        return judged(subjects[0])
    return _series(subjects, options, bench)


def on_track(options: RunOptions, track: object) -> RunOptions:
    """In `--track data.csv --track vision --target y`, the target is the table's alone."""
    if not names_table(track) and any(map(names_table, each(options.track))):
        options = replace(options, target=None, task=None)
    return options.changed(track=track)


def _series(subjects: Sequence[IdeaSubject], options: RunOptions, bench: Bench) -> Report:
    plan, studies = plan_for(subjects), []
    planned = as_planned(options, plan)
    reproduction = reproduction_of(planned, [subject.preflight for subject in subjects])
    for subject in subjects:
        for study in _at_each_size(subject, plan):
            if subject.ideas > 1 or options.scale:
                _repeated_by_all(study, planned, reproduction)
            save_report(study, bench.store)
            studies.append(study)
    report = series(studies)
    report.command, report.reproduction = planned.command(), reproduction
    save_series(report, bench.store)
    return report


def _repeated_by_all(study: Report, planned: RunOptions, whole: Reproduction) -> None:
    """Ideas share an error rate, and sizes their tuning, so only the whole command repeats one."""
    assert study.reproduction
    own = study.reproduction.model_dump(include={"idea", "track"})
    study.command, study.reproduction = planned.command(), whole.model_copy(update=own)
    if study.ablation and study.ablation.budget:
        study.ablation.command = replace(planned, budget=study.ablation.budget).command()


def _at_each_size(subject: IdeaSubject, plan: Plan) -> Iterator[Report]:
    yield (study := conducted(subject, plan))
    if subject.options.scale and study.comparisons:
        for _ in SIZES[1:]:
            yield (study := conducted(replace(subject, below=study), plan))


def _dry_run(subjects: Sequence[IdeaSubject], options: RunOptions) -> Report:
    plan = plan_for(subjects)
    sentences = list(preview(subjects, plan))
    if options.scale:
        sentences.append("Two larger sizes follow.")
    return Report(
        kind="run",
        title="Dry run",
        summary=" ".join([*sentences, "No study was run."]),
        next_step=f"To run it: {as_planned(options, plan).command()}",
    )


def _refuse_equal_names(subjects: Sequence[IdeaSubject]) -> None:
    labels = Counter((judged_idea(s.preflight).name, s.preflight.track.name) for s in subjects)
    for idea, track in (label for label, times in labels.items() if times > 1):
        raise HoldsupError(
            f"Two of these studies would both be called {idea} on {track}. Give each idea and "
            "each track a class name of its own."
        )
