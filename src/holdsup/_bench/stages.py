"""The two stages, as the coordinator leads them. Users' code runs only in the workers."""

import math
import re
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from holdsup import _wording as words
from holdsup._bench.dataset import Dataset, read_dataset
from holdsup._bench.lab import IdeaLab
from holdsup._bench.references import (
    InFile,
    Reference,
    idea_reference,
    names_table,
    track_reference,
)
from holdsup._bench.settings import Settings
from holdsup._bench.survey import Errand, Setup, Survey
from holdsup._errors import HoldsupError
from holdsup._executors import Executor, Task, executor_for
from holdsup._filing import unused_seed
from holdsup._progress import Meter
from holdsup._protocol.conclusion import conclude
from holdsup._protocol.margin import Margin
from holdsup._protocol.rules import Rules
from holdsup._protocol.study import Findings, Race, check_result, classic_knobs, study
from holdsup._protocol.verdict import gate_of
from holdsup._report import About, Arm, Caution, Design, Report, Subject
from holdsup._store import Store

_SURVEY_TRIALS = 5  # a survey may take as long as this many trials


def first_stage(settings: Settings, executor: Executor) -> Report:
    survey = surveyed(settings, executor, Errand(full_rehearsal=True))
    checks = [check_result(check) for check in survey.checks]
    subject, track, gate = _subject(survey), survey.track, gate_of(checks)
    toy = {"passed": "Its toy checks pass.", "failed": "A toy check FAILS.", "absent": ""}[gate]
    trained = f"diverged on {track.name}."
    if math.isfinite(survey.rehearsed_score):
        trained = f"on {track.name} reached {track.metric} {words.number(survey.rehearsed_score)}."
    next_step = f"To race it: {settings.command('run')}"
    if gate == "failed":
        next_step = "Mend the idea or its toy, not the tolerance."
    arms = [
        Arm(
            name=arm.name,
            role=arm.role,
            engine="stacked" if facts.stacking else "loop",
            engine_reason=facts.loop_reason,
        )
        for arm, facts in zip(survey.contenders(), survey.arms, strict=True)
    ]
    report = Report(
        kind="check",
        title=subject.about.title or subject.name,
        summary=f"{toy} One untuned run {trained}".strip(),
        next_step=next_step,
        gate=gate,
        checks=checks,
        signature=[check_result(check, seed=0) for check in survey.rehearsed_checks],
        idea=subject,
        arms=arms,
        warnings=_warnings(survey),
        command=settings.command("check"),
    )
    report.versions |= survey.versions
    return report


def both_stages(settings: Settings, executor: Executor, store: Store) -> Report:
    """The report of a whole study, not yet filed."""
    if settings.confirm:
        settings = replace(settings, confirm=False, seed=unused_seed(store))
    margin = Margin.parse(settings.margin or 0)
    rules = Rules(margin, settings.protocol, settings.seed, settings.max_seeds)
    with ExitStack() as cleanup:
        meter = cleanup.enter_context(Meter(settings.progress))
        trainer = executor
        if settings.cluster:
            trainer = executor_for(
                settings.startup,
                workers=settings.workers,
                cluster=settings.cluster,
                folder=store.folder,
            )
            cleanup.enter_context(trainer)
        meter.note("Loading the idea and running its checks")
        survey = surveyed(
            settings, executor, Errand(settings.engine, False, bool(settings.cluster))
        )
        if settings.margin is None and rules.fair:
            rules = replace(rules, margin=Margin.parse(survey.track.margin))
        checks = [check_result(check) for check in survey.checks]
        findings = Findings([], [], [], [])
        if gate_of(checks) != "failed" or settings.force:
            lab = IdeaLab(survey, store, trainer, meter, settings.trial_timeout)
            findings = study(race_of(survey, rules), lab)
            for arm in findings.arms:
                stacked, arm.engine_reason = lab.engine_of(arm.name, arm.role)
                arm.engine = "stacked" if stacked else "loop"
    design = _design(survey, rules)
    report = conclude("run", _subject(survey), design, checks, findings, _warnings(survey))
    report.command = settings.command("run")
    report.versions |= survey.versions
    return report


def surveyed(settings: Settings, executor: Executor, errand: Errand) -> Survey:
    setup = Setup(
        idea=idea_reference(settings.idea),
        baseline=None if settings.baseline is None else idea_reference(settings.baseline),
        track=_track(settings),
        model=settings.model,
        seed=settings.seed,
        # A login node need not have the device that the cluster's nodes have.
        device="cpu" if settings.cluster else settings.device,
        classic=settings.protocol == "classic",
    )
    timeout = settings.trial_timeout and settings.trial_timeout * _SURVEY_TRIALS
    task = Task("holdsup._training.jobs:survey", errand, "Checking the idea", timeout)
    survey: Survey = dict(executor.run(setup, [task]))[0]
    return replace(survey, setup=replace(survey.setup, device=settings.device))


def _track(settings: Settings) -> Reference | Dataset | None:
    if names_table(settings.track):
        return read_dataset(Path(str(settings.track)).expanduser(), settings.target, settings.task)
    if settings.target or settings.task:
        raise HoldsupError("--target and --task describe a table: add --track data.csv.")
    return None if settings.track is None else track_reference(settings.track)


def race_of(survey: Survey, rules: Rules) -> Race:
    arms, track = survey.contenders(), survey.track
    if not rules.fair:
        arms = [classic_knobs(arm, track.classic_rates) for arm in arms]
    return Race(
        baseline=arms[0],
        idea=arms[1],
        controls=arms[2:],
        rules=rules,
        metric=track.metric,
        higher_is_better=track.higher_is_better,
        tuning_higher_is_better=track.higher_is_better,
        counts_flops=True,
    )


def _design(survey: Survey, rules: Rules) -> Design:
    track = survey.track
    return Design(
        track=track.name,
        model=track.model,
        protocol=rules.protocol,
        seed=rules.seed,
        margin=str(rules.margin),
        looks=rules.looks,
        tuning_seeds=list(rules.tuning_seeds),
        tuned_on=f"{'validation' if rules.fair else 'test'} {track.metric}",
        tuning_higher_is_better=track.higher_is_better,
        test_rows=track.test_rows,
        device=survey.setup.device,
    )


def _subject(survey: Survey) -> Subject:
    idea, about = survey.arms[1], About(**survey.about)
    name, source = idea.name, survey.setup.idea
    # Unrelated files often call their class the same, and must not share a history.
    if (
        isinstance(source, InFile)
        and re.sub(r"[\W_]", "", source.path.stem).lower() != name.lower()
    ):
        name = f"{source.path.name}:{name}"
    return Subject(name=name, fingerprint=idea.fingerprint, code=survey.code, about=about)


def _warnings(survey: Survey) -> list[Caution]:
    return [Caution(code=code, message=message) for code, message in survey.notes]
