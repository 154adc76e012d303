"""What one `script` command does: a study, one step of a night, or a dry run."""

import shlex

from holdsup._api.knob import defaults, setting_text
from holdsup._pipeline import screening
from holdsup._pipeline.conducting import conducted
from holdsup._pipeline.morning import save_study
from holdsup._pipeline.planning import plan_for, preview
from holdsup._pipeline.programs import ProgramSubject
from holdsup._pipeline.revisions import RevisionsSubject
from holdsup._protocol.rules import WALL_TIME
from holdsup._report import Report
from holdsup._runtime.bench import Bench
from holdsup._runtime.script import Script
from holdsup._text import listed


def run_programs(script: Script, bench: Bench) -> Report:
    """The report of a study, of a screening or of a dry run."""
    options = script.options
    subject = (RevisionsSubject if options.ablate else ProgramSubject)(script, bench)
    screens = options.rules.protocol.screens
    if screens:
        screening.check_limits(options)
    _ = script.workspaces  # An unknown revision is refused before a store is made.
    if options.dry_run:
        return _dry_run(subject)
    if screens:
        return screening.judged(script, bench, subject.runner)
    report = conducted(subject, plan_for([subject]))
    save_study(report, bench.store)
    return report


def _dry_run(subject: ProgramSubject) -> Report:
    script, sentences = subject.script, []
    if script.rules.protocol.screens:
        sentences.append(screening.preview(script))
    else:
        plan = plan_for([subject])
        if plan.origin:
            source = "from the last study" if subject.last_seconds else "a guess"
            sentences += (
                plan.origin,
                f"That time is {source}; the study itself times its first runs.",
            )
        sentences += preview([subject], plan)
    seed, knobs = script.rules.evaluation_seeds[0], defaults(script.programs["idea"].knobs)
    if script.functions:
        example = f"{script.programs['idea']} at {setting_text({'seed': seed, **knobs}, gap='=')}"
    else:
        example = shlex.join(script.commands["idea"].filled(seed, knobs))
    wanted = [name for name in script.criteria.names_for("tuning") if name != WALL_TIME]
    verb = "returns" if script.functions else "writes" if script.options.scores else "prints"
    check = f"{verb} {listed(wanted)}" if wanted else "runs"
    return Report(
        kind="script",
        title="Dry run",
        summary=" ".join([*sentences, "Nothing was run."]),
        next_step=f"Try one run by hand, and check that it {check}: {example}",
    )
