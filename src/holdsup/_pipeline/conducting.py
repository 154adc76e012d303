"""The path of every study: from a subject to a plan, through the race, to a saved report."""

from holdsup._pipeline.ablation import ablation_of
from holdsup._pipeline.planning import plan_for
from holdsup._pipeline.saving import save_report
from holdsup._pipeline.subject import Plan, Subject
from holdsup._pipeline.watching import Watch
from holdsup._protocol.study import StudyResult, study
from holdsup._report import Report


def judged(subject: Subject) -> Report:
    """The saved report of one study."""
    report = conducted(subject, plan_for([subject]))
    save_report(report, subject.bench.store)
    return report


def conducted(subject: Subject, plan: Plan) -> Report:
    """The report of one study, not yet saved."""
    spec, runner = subject.spec(plan), subject.runner
    runner.deadline = plan.deadline
    watch = Watch(subject, spec)
    with watch.until_the_report(), subject.bench.meter:
        result = study(spec, runner, watch) if subject.should_race(spec) else StudyResult()
        report = subject.report(plan, spec, result)
        report.warnings += watch.warnings()
        if subject.bench.options.ablate:
            report.ablation = ablation_of(subject, plan, report)
    runner.note_reuse()
    return report
