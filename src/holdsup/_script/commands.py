"""`script`."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from holdsup._errors import HoldsupError
from holdsup._executors import Startup, check_timeout, executor_for
from holdsup._filing import file_report
from holdsup._progress import Meter
from holdsup._protocol.conclusion import BASELINE, conclude
from holdsup._protocol.margin import Margin
from holdsup._protocol.rules import RUNOFF_SEEDS, STABILITY_SEEDS, Rules
from holdsup._protocol.study import Findings, Race, study
from holdsup._protocol.trial import Contender
from holdsup._protocol.tuning import expected_trials
from holdsup._report import Caution, Design, Report, Subject
from holdsup._script.command import Command, parse_knobs
from holdsup._script.goals import Goal, goals
from holdsup._script.lab import ScriptLab
from holdsup._store import DEFAULT_STORE, Store

# One thread a run, unless the user says otherwise: the number of workers must not change a result.
_STARTUP = Startup(environment={"OMP_NUM_THREADS": "1", "PYTHONUNBUFFERED": "1"})
_SLOWER, _NOTICEABLE_SECONDS = 1.25, 0.1


def script(
    *,
    baseline: str | Sequence[str],
    idea: str | Sequence[str],
    metric: str,
    knobs: Sequence[str] | Mapping[str, object] = (),
    tune_on: str | None = None,
    higher_is_better: bool | None = None,
    margin: str | float | None = None,
    seed: int = 0,
    max_seeds: int = 64,
    workers: int | None = None,
    gpus: Sequence[int | str] = (),
    cluster: str | None = None,
    trial_timeout: float | None = None,
    dry_run: bool = False,
    store: str | Path = DEFAULT_STORE,
    progress: bool = True,
) -> Report:
    """Run the fair protocol on two commands, with `{seed}` and each `{knob}` filled in.

    `knobs` is a list such as `["lr=1e-3:1e-5:1"]`, or a dict from names to such texts, to lists
    or to `holdsup.knob(...)`. The other arguments are the flags of `holdsup script`.
    """
    check_timeout(trial_timeout, workers)
    if gpus and (cluster or workers == 0):
        raise HoldsupError("--gpus is for local workers; drop --cluster or --workers 0.")
    commands = _commands(baseline, idea, knobs)
    tunes = any(command.knobs for command in commands.values())
    if tunes and margin is None:
        raise HoldsupError(
            "Give --margin, the smallest gain that matters (2% is usual). "
            "Without one, luck in tuning alone often passes for a gain."
        )
    rules = Rules(Margin.parse(margin or 0), seed=seed, max_seeds=max_seeds)
    judged, tuned = goals(metric, tune_on, higher_is_better)
    race = _race(commands, rules, judged, tuned)
    if dry_run:
        return _dry_run(race, commands)

    one_each = [{"CUDA_VISIBLE_DEVICES": str(gpu)} for gpu in gpus]
    workers = len(gpus) if gpus and workers is None else workers
    with (
        Store(store) as opened,
        executor_for(
            _STARTUP, workers=workers, cluster=cluster, folder=opened.folder, environments=one_each
        ) as executor,
        Meter(progress) as meter,
    ):
        lab = ScriptLab(commands, (metric, tuned.name), trial_timeout, opened, executor, meter)
        findings = study(race, lab)
        if lab.reused:
            meter.note(
                f"{lab.reused} runs came from the store. If you changed anything but "
                f"{', '.join(lab.watched) or 'the commands'}, name another --store."
            )
        subject = Subject(name=str(commands["idea"]), fingerprint=lab.fingerprint("idea"))
        design = _design(race, commands["idea"], tuned.name if tunes else None)
        warnings = list(_cautions(findings, design))
        report = conclude("script", subject, design, [], findings, warnings)
        report.command = _repeating(race, commands, design)
        file_report(report, opened)
    return report


def _commands(
    baseline: str | Sequence[str],
    idea: str | Sequence[str],
    given: Sequence[str] | Mapping[str, object],
) -> dict[str, Command]:
    knobs = parse_knobs(given)
    commands = {
        BASELINE: Command.parse("--baseline", baseline, knobs),
        "idea": Command.parse("--idea", idea, knobs),
    }
    for name in knobs.keys() - {name for command in commands.values() for name in command.knobs}:
        raise HoldsupError(f"Neither command uses the knob {name}. Put {{{name}}} into one.")
    return commands


def _race(commands: Mapping[str, Command], rules: Rules, judged: Goal, tuned: Goal) -> Race:
    return Race(
        baseline=Contender(BASELINE, "baseline", commands[BASELINE].knobs),
        idea=Contender("idea", "idea", commands["idea"].knobs),
        controls=[],
        rules=rules,
        metric=judged.name,
        higher_is_better=judged.higher_is_better,
        tuning_higher_is_better=tuned.higher_is_better,
        counts_flops=False,
    )


def _dry_run(race: Race, commands: Mapping[str, Command]) -> Report:
    theirs, ours = (expected_trials(arm.knobs, race.rules) for arm in (race.baseline, race.idea))
    tuning, looks = ours + (theirs and max(theirs, ours)), race.rules.looks
    ranges = sum(knob.choices is None for knob in race.baseline.knobs.values())
    retest = 2 * ranges * looks[0] + (STABILITY_SEEDS - RUNOFF_SEEDS) * (bool(theirs) + bool(ours))
    defaults = {name: knob.default for name, knob in race.idea.knobs.items()}
    example = commands["idea"].filled(race.rules.evaluation_seeds[0], defaults)
    return Report(
        kind="script",
        title="Dry run",
        summary=f"Expect about {tuning + 2 * looks[0]} to {tuning + 2 * looks[-1]} runs: about "
        f"{tuning} to tune, then {2 * looks[0]} to {2 * looks[-1]} to evaluate. "
        + f"Testing a win takes {retest} more, or over. " * bool(retest)
        + "Nothing was run.",
        next_step=f"Check that this prints {race.metric}: {shlex.join(example)}",
    )


def _design(race: Race, idea: Command, tuned_on: str | None) -> Design:
    programs = [Path(word).name for word in idea.words[1:] if Path(word).suffix[1:].isalpha()]
    return Design(
        track=programs[0] if programs else Path(idea.words[0]).name,
        protocol="fair",
        seed=race.rules.seed,
        margin=str(race.rules.margin),
        looks=race.rules.looks,
        tuning_seeds=list(race.rules.tuning_seeds) if tuned_on else [],
        tuned_on=tuned_on,
        tuning_higher_is_better=race.tuning_higher_is_better,
    )


def _cautions(findings: Findings, design: Design) -> Iterator[Caution]:
    main = findings.comparisons[0]
    if design.tuned_on is None:
        message = "no knob was given, so tuning was skipped. A gain may be an untuned baseline."
        yield Caution(code="not_tuned", message=message)
    elif design.tuned_on == main.metric:
        message = (
            f"settings were chosen on {main.metric} itself. Name a validation score: --tune-on."
        )
        yield Caution(code="tuned_on_metric", message=message)
    for arm, scores in ((main.baseline, main.baseline_scores), (main.idea, main.idea_scores)):
        if len(set(scores)) == 1 and scores[0] is not None:
            yield Caution(
                code="seed_ignored",
                message=f"the {arm} scored the same on every seed. If it ignores its seed, "
                "these runs are one run repeated, and the interval means nothing.",
            )
    theirs, ours = (arm.cost.seconds for arm in findings.arms if arm.cost)
    if ours > _SLOWER * theirs + _NOTICEABLE_SECONDS:
        yield Caution(
            code="slower",
            message=f"the idea takes {ours / theirs:.2g} times the baseline's wall time. "
            "A baseline given that time might do as well.",
        )


def _repeating(race: Race, commands: Mapping[str, Command], design: Design) -> str:
    words = [
        "holdsup",
        "script",
        "--baseline",
        str(commands[BASELINE]),
        "--idea",
        str(commands["idea"]),
    ]
    for name, knob in {**race.baseline.knobs, **race.idea.knobs}.items():
        listed = ",".join(map(str, dict.fromkeys([knob.default, *(knob.choices or ())])))
        spec = listed if knob.choices else f"{knob.default}:{knob.low}:{knob.high}"
        words += ["--knob", f"{name}={spec}"]
    words += ["--metric", race.metric]
    if design.tuned_on:
        words += [
            "--tune-on",
            f"{'max' if race.tuning_higher_is_better else 'min'}:{design.tuned_on}",
        ]
    words += ["--higher-is-better" if race.higher_is_better else "--lower-is-better"]
    words += ["--margin", design.margin, "--seed", str(design.seed)]
    return shlex.join([*words, "--max-seeds", str(race.rules.max_seeds)])
