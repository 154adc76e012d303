"""The report: what every command returns, prints as JSON and keeps in the store.

A number that would be NaN or infinite is None, so a report is always strict JSON.
"""

import math
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from holdsup._api.about import About, Model, Rating
from holdsup._api.knob import Value
from holdsup._version import __version__

Verdict = Literal[
    "holds_up",
    "helps",
    "helps_at_a_cost",
    "no_worse",
    "no_gain",
    "hurts",
    "inconclusive",
    "gate_failed",
    "kept",
    "discarded",
]
Effect = Literal["helps", "hurts", "no_worse", "no_gain", "inconclusive"]
Gate = Literal["passed", "failed", "absent"]
Mechanism = Literal["confirmed", "not_confirmed", "absent"]
ProtocolName = Literal["fair", "classic", "screen", "climb"]
RecipeName = Literal["standard", "plain"]
Limit = Literal[
    "runs", "seeds", "rows", "divergence", "tuning", "multiplicity", "lost", "skew", "steps"
]
Role = Literal["main", "guard", "equal_cost", "control"]
ArmRole = Literal["baseline", "idea", "equal_cost", "control"]
PartKind = Literal["commit", "hook", "knob", "group", "idea"]


def finite_or_none(value: float | None) -> float | None:
    """The schema applies this when a model is built, but not when a field is assigned later."""
    return value if value is not None and math.isfinite(value) else None


Number = Annotated[float | None, AfterValidator(finite_or_none)]
_Count = Annotated[int, Field(ge=0, le=1_000_000)]


class ReportWarning(Model):
    """An entry of `warnings`. Programs read the code, people the message."""

    code: str
    message: str
    at_best: Literal["helps", "inconclusive"] | None = None
    """The best verdict that this doubt allows. Most warnings leave any verdict true."""


class JudgedIdea(Model):
    """The idea under test."""

    name: str
    """The name that its studies are stored under, which stays the same when the code is edited."""
    fingerprint: str
    """A hash of the code."""
    syntax: str | None = None
    """A hash of the code, like `fingerprint`, that ignores comments and layout."""
    code: str | None = None
    about: About = Field(default_factory=About)


class Budget(Model):
    """The most that a study could take."""

    runs: int
    baseline_tuning: int | None = None
    idea_tuning: int | None = None
    stability: int | None = None
    """Only in revision 2, which shared the runs out before it began."""
    pairs: int


class Spending(Model):
    """Where a study's runs went. The parts add up to the report's `runs`."""

    baseline_tuning: int = 0
    idea_tuning: int = 0
    race: int = 0
    """The pairs of runs that compared the idea with the baseline on test data."""
    counting: int = 0
    """The runs whose FLOPs were counted."""
    testing_a_win: int = 0
    """Stability, equal cost, controls and the speed-up."""


class Design(Model):
    """Where and under which rules a study ran."""

    track: str
    track_version: int = 1
    """A built-in track gets a new version when it changes. Studies of two are never compared."""
    model: str | None = None
    protocol: ProtocolName
    revision: int = 1
    """The revision of the protocol. An audit applies that revision's rules."""
    recipe: RecipeName | None = None
    """None for a user's program, which has its own recipe, and in reports of revision 1."""
    budget: Budget | None = None
    seed: int
    """The study's seed, from which the seeds of its runs are derived."""
    margin: str
    """As given: "2%" of the baseline's mean, or "0.02" in the metric's units."""
    looks: list[int]
    """The numbers of pairs after which the effect may be judged. From revision 3 on, a fair study
    may look after any number, and lists only the fewest and the most.
    """
    tuning_seeds: list[int]
    tuned_on: str | None
    """The score that tuning ranked settings by, or None if nothing was tuned."""
    tuning_higher_is_better: bool = False
    guards: dict[str, str] = {}
    """The further scores that must be no worse, each with its margin as given."""
    tuned_for: str | None = None
    """The guard whose interval allows for regret, if the metric is a cost such as time."""
    test_rows: int | None = None
    """For a finite data set, how many rows were set aside for testing."""
    device: str | None = None
    data: str | None = None
    """A description of the data, where the track's name does not identify them."""
    steps: int | None = None
    """The training steps of a run, if they were not the track's default."""
    size: int | None = None
    """Under `--scale`: about how many times the track's FLOPs a run took."""
    ideas: int = 1
    """How many ideas one command tested. They share the error rate."""


class CheckResult(Model):
    name: str
    observed: Number
    predicted: Number = None
    low: Number = None
    high: Number = None
    """Observations from `low` to `high` pass. None leaves that side open."""
    passed: bool
    seed: int | None = None
    """The evaluation seed, for a check of the signature."""


class Setting(Model):
    """One point of an arm's sweep, with its scores on tuning seeds."""

    knobs: dict[str, Value]
    scores: list[Number]
    mean: Number
    """Over the finite scores."""


class KnobCurve(Model):
    """The fitted score along one knob, with the others at their chosen values."""

    knob: str
    fitted: list[tuple[Value, Number]]
    trials: list[tuple[Value, Number]]
    """A sample of the trials, with the fitted effects of the seed and the other knobs taken out.

    None is a run that diverged or blew up.
    """


class Tuning(Model):
    """How an arm's setting was found."""

    trials: int
    seeds: int
    regret: Number = 0.0
    """How much better the arm might score if it were tuned perfectly, in the tuning score's units.

    It is a 95% bound. None means unknown: the best learning rate may lie beyond its range.
    """
    shared_regret: float = 0.0
    """The part of an idea's `regret` that the baseline would gain too, by the same move."""
    score: Number = None
    """The fitted score at the chosen setting."""
    curves: list[KnobCurve] = []
    inherited: list[str] = []
    """Knobs that kept the baseline's value."""
    untuned: list[str] = []
    """Knobs that no run varied. From revision 3 on, the regret allows for them."""
    unread: list[str] = []
    """Knobs that made no difference to any score."""
    gains_from: list[str] = []
    """The recipe's knobs whose value clearly matters."""
    lost_seeds: list[int] = []
    """The tuning seeds, counted from 0, on which the arm diverged even at low learning rates."""
    stability: list[Number] = []
    """The chosen setting's scores on further tuning seeds, run to test a win."""
    stable_seeds: int = 0
    """The tuning seeds on which a run near the chosen setting finished, besides `stability`."""


class Cost(Model):
    """The cost of one training run at the chosen setting."""

    seconds: float
    paired_seconds: list[float] = []
    """A program's wall times. Each was measured together with the other arm's at the same index."""
    flops: float | None = None
    prediction_flops: float = 0.0
    """The part of `flops` that predicting the test rows took."""
    steps: int | None = None
    parameters: int | None = None
    uncounted: list[str] = []
    """Operations that ran but are missing from `flops`."""


class Training(Model):
    """What a whole run of an idea was seen to use, at its chosen setting."""

    batch_size: int
    hooks: list[str]
    """The training hooks that it overrides."""
    values: dict[str, Value]
    """The knobs that it read, tuned or fixed, as they stood when training began."""


class Curve(Model):
    """The validation score during training: median and quartiles over evaluation seeds."""

    steps: list[int]
    median: list[Number]
    low: list[Number]
    high: list[Number]


class Commit(Model):
    hash: str
    title: str


class Source(Model):
    """The program that an arm of `script` ran."""

    command: str
    fingerprint: str
    commit: Commit | None = None
    """The commit that the program ran at, or None if it ran in the working tree."""


class Failures(Model):
    """How often a program crashed, timed out or gave no score."""

    finished: _Count = 0
    """The runs that gave a score in the end."""
    passing: _Count = 0
    """The failed attempts at runs that finished when they were tried again."""
    lasting: _Count = 0
    """The runs that never finished, and count as diverged."""

    @property
    def attempts(self) -> int:
        """At the runs that finished."""
        return self.finished + self.passing


class Arm(Model):
    """One side of a comparison: the idea, the baseline, or a control."""

    name: str
    role: ArmRole
    knobs: dict[str, Value] = {}
    """The chosen setting."""
    sweep: list[Setting] = []
    """The settings tried, or an even sample of them."""
    tuning: Tuning | None = None
    cost: Cost | None = None
    training: Training | None = None
    curve: Curve | None = None
    accuracy: Number = None
    engine: Literal["loop", "stacked"] | None = None
    engine_reason: str | None = None
    source: Source | None = None
    failures: Failures | None = None


class Neighbour(Model):
    """Only in revision 1: the losing arm's scores at a setting half a step from its chosen one."""

    knobs: dict[str, Value]
    scores: list[Number]


class Noise(Model):
    """The seed-to-seed standard deviation, pooled over the runs of other screened revisions."""

    sd: Annotated[float, Field(ge=0, allow_inf_nan=False)]
    df: Annotated[int, Field(ge=0)]


class Comparison(Model):
    """One arm against another, with the scores that it was computed from."""

    role: Role = "main"
    task: str | None = None
    """Under `compare --by`, the task or setting that this comparison is for."""
    metric: str
    higher_is_better: bool
    baseline: str
    idea: str
    paired: bool
    n_baseline: int
    n_idea: int
    level: float
    """The error rate spent on this look at the scores. The interval's confidence is 1 − level."""
    looks: int = 1
    """1 if the scores were judged only once, and more if the study could stop early."""
    revision: int = 1
    margin: float
    """The smallest difference that counts, in the metric's units."""
    asks_no_worse: bool = False
    """Whether the question was "is it no worse?". The effect is then never `no_gain`."""
    regret: tuple[Number, Number] = (0.0, 0.0)
    """How much better the baseline, and the idea, might score if they were tuned perfectly."""
    shared_regret: float = 0.0
    """The part of the idea's regret that the baseline would gain too. The interval omits it."""
    race: int = 1
    """1 for the first pair of settings that the study raced, 2 if more tuning then changed one, and
    so on. 0 is a last look that the budget forced before tuning was finished: it decides nothing.
    """
    idea_knobs: dict[str, Value] | None = None
    """Against a further rival: the idea's setting, if more tuning has moved it since it won."""
    baseline_mean: Number = None
    idea_mean: Number = None
    delta: Number = None
    """Idea minus baseline."""
    interval: tuple[float, float] | None = None
    """Of `delta`. From revision 3 on, it and the p-values allow for both regrets."""
    p_value: Number = None
    p_adjusted: Number = None
    """Corrected for stopping early or, in `compare`, for several comparisons (Holm)."""
    p_permutation: Number = None
    mde: Number = None
    """The minimum detectable effect: the gap that a t test would find with 80% power."""
    test: (
        Literal[
            "sign_flip_exact",
            "sign_flip_sampled",
            "sign",
            "paired_t",
            "skewed_t",
            "welch",
            "pooled_t",
        ]
        | None
    ) = None
    noise: Noise | None = None
    wins: int | None = None
    """The number of pairs in which the idea scored better."""
    effect: Effect
    limited_by: Limit | None = None
    """Why the effect is inconclusive."""
    seeds_needed: int | None = None
    """An estimate of the runs that each arm needs to decide, if the gap is as it looks."""
    rows_interval: tuple[float, float] | None = None
    """For a finite data set, the interval of `delta` over test rows, and not over seeds."""
    seeds: list[int | str] | None = None
    baseline_scores: list[Number]
    idea_scores: list[Number]
    """In both lists of scores, None is a run that diverged."""
    runoff_diverged: tuple[int, int] = (0, 0)
    """Divergences of the baseline's and the idea's chosen settings on the tuning seeds."""
    lost: tuple[int, int] = (0, 0)
    """The baseline's and the idea's runs that crashed, were cut short or left no score."""
    final_means: list[Number] = []
    """If runs were judged before their ends, the baseline's and the idea's mean at those ends."""
    trials: int | None = None
    """If each score is that of a search's best trial, how many trials each search had."""
    neighbours: list[Neighbour] = []
    over_tasks: bool = False
    """Whether each pair of scores comes from a task instead of a seed. `seeds` then names tasks."""
    by_ranks: bool = False
    """Whether the scores are the two arms' ranks on each task, 1 for the better."""
    deviations: tuple[float, float] | None = None
    """The baseline's and the idea's standard deviation, if only summaries were given."""


class Overall(Model):
    """Over several tasks: the chance that a run of `idea` beats a run of `baseline`."""

    baseline: str
    idea: str
    tasks: int
    probability: float
    interval: tuple[float, float]
    level: float


class SpeedUp(Model):
    """How many times more steps the baseline needs to match the idea."""

    estimate: Number
    """None if the baseline had not caught up at the largest step multiplier."""
    interval: tuple[float, Number]
    """The 95% interval. An upper end of None lies beyond the largest step multiplier."""
    stretches: list[float]
    """The step multipliers: at 1.5, the baseline is retuned and trained for 1.5 times the steps."""
    scores: list[list[Number]]
    """The baseline's scores at each step multiplier, on the first evaluation seeds."""


class Part(Model):
    """A commit, a hook or a boolean knob, or a group of them, and what it adds to the whole."""

    name: str
    kind: PartKind
    """"idea" is one of two ideas that were combined by inheritance."""
    members: list[str]
    """Commits by their hash, hooks as "Class.hook", and knobs by their name."""
    group: str | None = None
    """The name of the part that this one lies in."""
    comparison: Comparison | None = None
    """The whole, as the idea, against the whole without this part. None if it is untested."""
    as_added: bool = False
    """Whether later commits need this part, so that it was raced against its parent instead."""
    tests: int = 1
    """The study's error rate is divided by this number for this comparison."""
    knobs: dict[str, Value] = {}
    """The setting that was chosen without this part."""
    failure: str | None = None
    """Why it could not be tested, unless the reason is the budget."""


class Interaction(Model):
    """The effect of two ideas together, less the sum of their own effects."""

    delta: float
    interval: tuple[float, float]


class LeanBranch(Model):
    """A branch without the commits that add nothing, which was shown to be no worse."""

    name: str
    dropped: list[str]
    comparison: Comparison


class Ablation(Model):
    """What each part of an idea adds."""

    parts: list[Part]
    runs: int = 0
    """The runs that it took, besides the study's own."""
    interaction: Interaction | None = None
    lean: LeanBranch | None = None
    budget: int | None = None
    """The budget to go on with, if the study or a part is undecided or untested."""
    command: str | None = None
    """The study's command with that budget."""


class Edit(Model):
    """What a screening, or a step of a climb, was about."""

    reason: str = ""
    """The message of its commit, below the title."""
    diff: str = ""
    chance: Number = None
    """In a climb, the chance that the edit is a gain."""
    night: int | None = None
    """Which night of `holdsup loop` made it."""
    failure: str | None = None
    """Why it was discarded without a score."""


class Rank(Model):
    """An arm's place on a track. The best comes first."""

    track: str
    name: str
    study: int | None
    """The index of the arm's study in the report's `studies`, or None for the baseline."""
    beats_next: bool | None
    """Whether the arm is shown to be better than the arm below it. None for the last arm."""
    score: Number = None
    """In `compare`, the arm's mean score. `track` then names that score."""
    groups: str = ""
    """In `compare`, a letter for each group of arms that are not shown to differ by the margin."""


class Band(Model):
    """An arm's runs during training: their mean and standard deviation at some steps."""

    arm: str
    task: str | None = None
    steps: list[float]
    mean: list[Number]
    deviation: list[Number]


class Trend(Model):
    """How an idea's gain changes with size. A gain is a share of the baseline's mean."""

    idea: str
    track: str
    studies: list[int]
    """The studies' indices in the report's `studies`, from the smallest size to the largest."""
    outcome: Literal["grows", "holds", "fades", "unclear"]
    change: Number = None
    """The gain at the largest size, less that at the smallest."""
    interval: tuple[float, float] | None = None


class Omission(Model):
    """Why `research` has no verdict on a paper, an idea, or an idea on a track."""

    idea: str | None = None
    track: str | None = None
    reason: str
    failed: bool
    """Whether something went wrong. A track that does not fit an idea is no failure."""


class PaperResult(Model):
    name: str
    studies: list[int] = []
    """The indices of the paper's studies in the report's `studies`."""
    omissions: list[Omission] = []


class Claim(Model):
    """What an agent, or the author of an audited report, said. It never enters the verdict."""

    worked: bool | None = None
    confidence: Rating | None = None
    verdict: str | None = None
    limitations: str | None = None
    agrees: bool | None = None
    """Whether `worked` matches what holdsup computed; None if that was inconclusive."""


class Reproduction(Model):
    """The command and the files that repeat a report in an empty folder, on any machine."""

    command: str
    files: dict[str, str] = {}
    """The text of the idea and of its baseline, by the names to save them under."""
    needs: list[str] = []
    """The author's other files, which are not carried: data, a track, a program."""
    idea: str | None = None
    track: str | None = None
    """The study's idea and track as the command names them, if it names them by text."""


class Report(Model):
    """The result of a command, and the top level of its JSON. `holdsup.Report` adds methods."""

    format: Literal[1] = 1
    kind: Literal["run", "check", "script", "compare", "audit", "implement", "series"]
    """The command that made the report. Several studies together are a series."""
    title: str
    summary: str
    """The answer, in a sentence."""
    next_step: str | None = None
    reading: str | None = None
    """What `compare` took its input to hold."""
    verdict: Verdict | None = None
    unestablished: bool = False
    """Whether the scores show a win that an audit's finding or a sign of cheating may explain."""
    gate: Gate | None = None
    """The outcome of the idea's toy checks."""
    mechanism: Mechanism | None = None
    """Whether the trained models passed the checks of the idea's `signature`."""
    comparisons: list[Comparison] = []
    """In a study: against the baseline, then each guard, at equal cost, and each control."""
    overall: list[Overall] = []
    warnings: list[ReportWarning] = []
    idea: JudgedIdea | None = None
    design: Design | None = None
    arms: list[Arm] = []
    checks: list[CheckResult] = []
    """The toy checks."""
    signature: list[CheckResult] = []
    runs: int | None = None
    """How many runs of its budget the study used, stored ones included."""
    spending: Spending | None = None
    speed_up: SpeedUp | None = None
    ablation: Ablation | None = None
    edit: Edit | None = None
    studies: list["Report"] = []
    """In a series, there is one study for each idea, track and size."""
    series: list[str] = []
    """If this study is part of a ranking or a trend, the identities of all that series' studies."""
    ranking: list[Rank] = []
    trends: list[Trend] = []
    papers: list[PaperResult] = []
    """The papers that `research` read. Its report is a series."""
    bands: list[Band] = []
    claim: Claim | None = None
    attempt: int | None = None
    """Which version of the idea this is, among those run on the same evaluation seeds."""
    command: str | None = None
    """The command that repeats this report."""
    reproduction: Reproduction | None = None
    fair_command: str | None = None
    """After a screening or a climb, the command that tests all kept edits on fresh seeds."""
    versions: dict[str, str] = Field(default_factory=lambda: {"holdsup": __version__})
    created: datetime = Field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))
    card: str | None = None
    """Where the report's card was written."""


def mains(comparisons: Iterable[Comparison]) -> list[Comparison]:
    """The comparisons against the baseline itself. A study has at most one, a table any number."""
    return [c for c in comparisons if c.role == "main"]


def main_of(comparisons: Iterable[Comparison]) -> Comparison | None:
    return next(iter(mains(comparisons)), None)


def guards_of(comparisons: Iterable[Comparison]) -> list[Comparison]:
    return [c for c in comparisons if c.role == "guard"]


def counted_race(study: Report) -> Comparison | None:
    """A study's comparison with the baseline, or None if it was forced past a failed gate."""
    return None if study.gate == "failed" else main_of(study.comparisons)


def by_role(arms: Iterable[Arm]) -> dict[ArmRole, Arm]:
    """The baseline's and the idea's arm by role. Either may be missing."""
    return {arm.role: arm for arm in arms if arm.role in ("baseline", "idea")}
