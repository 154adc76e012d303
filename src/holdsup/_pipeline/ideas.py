"""An idea on a track, as the subject of a study."""

import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property

from holdsup._api.about import About
from holdsup._options.ideas import RunOptions
from holdsup._pipeline.reproduction import reproduction_of
from holdsup._pipeline.subject import Plan, Subject
from holdsup._protocol.ablation import is_combination
from holdsup._protocol.arm import check_result
from holdsup._protocol.budget import budget_of, fewest_runs, fixed_budget
from holdsup._protocol.study import StudyResult
from holdsup._protocol.trend import SIZES
from holdsup._protocol.trial import StudySpec, arm_key, at_defaults
from holdsup._protocol.verdict import gate_of
from holdsup._report import CheckResult, Design, JudgedIdea, Part, Report, ReportWarning, by_role
from holdsup._runtime.bench import Bench
from holdsup._runtime.executors import cores
from holdsup._runtime.ideas import IdeaRunner
from holdsup._runtime.preflight import preflight_of
from holdsup._sources.references import InFile
from holdsup._text import duration
from holdsup._view.conclusion import conclude, design_of
from holdsup._worker.messages import IdeaPart, Preflight, PreflightOptions

_WORTH_A_NOTE = 30  # seconds
_TIMED_STACK = 32  # trials


@dataclass
class IdeaSubject(Subject):
    options: RunOptions
    """With one idea and one track."""
    bench: Bench
    ideas: int = 1
    """How many ideas the command races. They share the error rate."""
    below: Report | None = None
    """Under `--scale`, the study at the next smaller size."""

    @cached_property
    def preflight(self) -> Preflight:
        """A worker loads and rehearses the arms when this is first read."""
        if self.below:
            assert self.below.design and self.below.design.size
            return _started_from(self.below, self._rehearsed(SIZES[1] * self.below.design.size))
        if not self.options.scale:
            return self._rehearsed(None)
        smallest = self._rehearsed(SIZES[0])
        if self.options.device != "cpu" and smallest.track.size_on_gpu > 1:
            return self._rehearsed(smallest.track.size_on_gpu)
        return smallest

    def _rehearsed(self, size: int | None, without: IdeaPart | None = None) -> Preflight:
        options = self.options
        self.bench.meter.note("Loading the idea and running its checks")
        wanted = PreflightOptions(
            options.engine, carry_files=bool(options.cluster), on_cpu=options.device == "cpu"
        )
        return preflight_of(options, self.bench.workers, wanted, size, without)

    @property
    def idea(self) -> JudgedIdea:
        return judged_idea(self.preflight)

    @property
    def baseline(self) -> str:
        return self.preflight.arms["baseline"].spec.name

    @cached_property
    def runner(self) -> IdeaRunner:
        return IdeaRunner(self.preflight, self.bench)

    def spec(self, plan: Plan) -> StudySpec:
        arms, track = self.preflight.arms, self.preflight.track
        rules = self.options.rules(track.margin)
        if rules.protocol.tuner == "grid":
            grid = len(track.classic_rates) * rules.protocol.ranking_seeds
            budget = fixed_budget(plan.runs, rules.looks[-1], grid, counting=2)
        else:
            budget = budget_of(plan.runs, plan.pairs, default=track.budget)
        return StudySpec(
            baseline=arms["baseline"].spec,
            idea=arms["idea"].spec,
            controls=[arm.spec for arm in arms.values() if arm.spec.role == "control"],
            rules=replace(rules, max_seeds=budget.pairs, ideas=self.ideas),
            budget=budget,
            metric=track.metric,
            higher_is_better=track.higher_is_better,
            tuning_higher_is_better=track.higher_is_better,
            counts_flops=True,
            measures_speed_up=not rules.protocol.caveat,
            sizes_the_effect=self.ideas > 1 or self.options.scale or self._is_a_sum(),
            grid_rates=track.classic_rates,
            asks_no_worse=self.options.no_worse,
        )

    def _is_a_sum(self) -> bool:
        """Whether --ablate will ask if two ideas' gains add up, for which it needs their sizes."""
        return self.options.ablate and is_combination(self.parts())

    def seconds_a_run(self) -> float:
        """The timed trials are stored with their time, so a repeat makes the same plan."""
        first = self.options.rules().first_tuning_seed
        seeds = range(first, first + _TIMED_STACK)
        arms = [self.preflight.arms[key] for key in ("baseline", "idea")]
        self.runner.begin("Measuring how long a run takes, to plan the budget", 2)
        timed = self.runner.train(
            [at_defaults(arm.spec, seeds if arm.stacking else seeds[:1]) for arm in arms]
        )
        seconds = max(outcomes[0].seconds for outcomes in timed)
        return seconds * sum(SIZES) if self.options.scale else seconds

    def parallel_runs(self) -> int:
        # A round of stacked trials seldom keeps a second worker busy.
        is_stacked = all(arm.stacking for arm in self.preflight.arms.values())
        return 1 if is_stacked else self._workers()

    def _workers(self) -> int:
        if self.options.workers is not None:
            return max(self.options.workers, 1)
        return 1 if self.options.cluster or self.options.device != "cpu" else cores()

    def should_race(self, spec: StudySpec) -> bool:
        """Not after a failed toy check. Before a race, say which arms will be slow."""
        if gate_of(self._checks()) == "failed" and not self.options.force:
            return False
        for note in _slow_arms(self.preflight, spec, self._workers()):
            self.bench.meter.note(note)
        return True

    def design(self, spec: StudySpec, result: StudyResult) -> Design:
        options, preflight, track = self.options, self.preflight, self.preflight.track
        return design_of(
            spec,
            result,
            track.name,
            tuned_on=f"{spec.rules.protocol.tunes_on} {track.metric}",
            recipe=options.recipe_name,
            track_version=track.version,
            model=track.model,
            test_rows=track.test_rows,
            device=options.device,
            data=track.data,
            steps=options.steps,
            size=preflight.setup.size,
        )

    def report(self, plan: Plan, spec: StudySpec, result: StudyResult) -> Report:
        for arm in result.arms:
            self.runner.note_engine(arm)
        design, warnings = self.design(spec, result), preflight_warnings(self.preflight)
        report = conclude("run", self.idea, design, self._checks(), result, warnings)
        describe(report, self.preflight, as_planned(self.options, plan), "run")
        return report

    def command(self, plan: Plan) -> str:
        return as_planned(self.options, plan).command()

    def _checks(self) -> list[CheckResult]:
        return [check_result(check) for check in self.preflight.checks]

    def parts(self) -> list[Part]:
        return [Part(**asdict(part)) for part in self.preflight.parts]

    def without(self, part: Part, whole: Report, bench: Bench) -> Iterator[Subject]:
        (lacking,) = (x for x in self.preflight.parts if x.name == part.name)
        given = self.options, self.bench, self.ideas
        yield _Ablated(*given, whole=whole, lacking=lacking, is_a_term=self._is_a_sum())


@dataclass(kw_only=True)
class _Ablated(IdeaSubject):
    """An idea against itself without one part. Both start at the setting of the whole."""

    whole: Report
    lacking: IdeaPart
    is_a_term: bool

    def _is_a_sum(self) -> bool:
        return self.is_a_term

    @cached_property
    def preflight(self) -> Preflight:
        assert self.whole.design
        preflight = self._rehearsed(self.whole.design.size, self.lacking)
        start, arms = by_role(self.whole.arms)["idea"].knobs, {}
        for key, arm in preflight.arms.items():
            own = {name: value for name, value in start.items() if name in arm.spec.knobs}
            arms[key] = replace(arm, spec=replace(arm.spec, start=own))
        return replace(preflight, arms=arms)


def as_planned(options: RunOptions, plan: Plan) -> RunOptions:
    """The options to repeat a study by: "2h" would buy other runs on another machine."""
    return replace(options, budget=plan.runs, max_seeds=plan.pairs)


def _started_from(smaller: Report, preflight: Preflight) -> Preflight:
    """Each arm's search starts at the setting that the smaller study found.

    Knobs that an arm inherited are left out, so that it inherits the new baseline's values.
    """
    arms = dict(preflight.arms)
    for arm in smaller.arms:
        if arm.tuning and arm.role != "equal_cost":
            key, passed = arm_key(arm.role, arm.name), (*arm.tuning.inherited, *arm.tuning.unread)
            start = {name: value for name, value in arm.knobs.items() if name not in passed}
            arms[key] = replace(arms[key], spec=replace(arms[key].spec, start=start))
    return replace(preflight, arms=arms)


def _slow_arms(preflight: Preflight, spec: StudySpec, workers: int) -> Iterator[str]:
    """A note for each arm that is not stacked, on how long it will take."""
    for arm in preflight.arms.values():
        if arm.seconds is None:
            continue
        runs = fewest_runs(spec) / 2, spec.budget.runs / 2
        seconds = [count * arm.seconds / workers for count in runs]
        if not arm.loop_reason and seconds[1] < _WORTH_A_NOTE:
            continue
        time = " to ".join(dict.fromkeys(map(duration, seconds)))
        if arm.spec.role == "control":
            time += ", if the idea wins"
        why, cure = "", f"add --workers or lower --budget from {spec.budget.runs}"
        if arm.loop_reason:
            why = f", and trains one run at a time, as {arm.loop_reason}"
            cure = f"let it train many runs at once (docs/reference/engines.md), {cure}"
        yield (
            f"{arm.spec.name} takes about {arm.seconds:.2g} s a run{why}. "
            f"Its runs will take {time}. To shorten that, {cure}."
        )


def judged_idea(preflight: Preflight) -> JudgedIdea:
    idea, source = preflight.arms["idea"], preflight.setup.idea
    name, about = idea.spec.name, About(**preflight.about)
    # Unrelated files often use one class name, as in MyIdea. The file's name keeps them apart.
    file = source.path if isinstance(source, InFile) else None
    if file and re.sub(r"[\W_]", "", file.stem).lower() != name.lower():
        name = f"{file.name}:{name}"
    text, syntax = idea.fingerprint
    return JudgedIdea(name=name, fingerprint=text, syntax=syntax, code=preflight.code, about=about)


def preflight_warnings(preflight: Preflight) -> list[ReportWarning]:
    warnings = [ReportWarning(code=code, message=message) for code, message in preflight.notes]
    for spec in (arm.spec for arm in preflight.arms.values()):
        if spec.role != "idea" and "lr" not in spec.knobs:
            message = f"the learning rate of {spec.name} is fixed, not tuned."
            warnings.append(ReportWarning(code="rate_fixed", message=message, at_best="helps"))
    return warnings


def describe(report: Report, preflight: Preflight, options: RunOptions, verb: str) -> None:
    """Add to a report what it takes to repeat it."""
    report.versions |= preflight.versions
    report.command = options.command(verb)
    report.reproduction = reproduction_of(options, [preflight], verb)
