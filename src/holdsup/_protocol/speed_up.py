"""A win in steps: how much longer the baseline must train to match the idea."""

from collections.abc import Sequence
from dataclasses import replace

from holdsup._protocol.arm import ArmState
from holdsup._protocol.judge import Question, judge
from holdsup._protocol.scores import Scores, as_array
from holdsup._protocol.trial import Runner, StudySpec, carry_out
from holdsup._report import Comparison, SpeedUp

MULTIPLIERS = 1.5, 2.25, 3.5, 5.0
_MOST_PAIRS = 32
_FEWEST_TUNING, _MOST_TUNING = 8, 48  # runs at each multiplier


def speed_up(
    main: Comparison, baseline: ArmState, spec: StudySpec, runner: Runner, runs: int
) -> SpeedUp | None:
    """Lengthen the baseline's schedule until it is clearly ahead, or `runs` are spent.

    A longer baseline that does not improve, as one that overfits, may only lack tuning. It shows
    nothing of the steps that the baseline needs, so the search ends there.
    """
    share = runs // len(MULTIPLIERS)
    tuning = min(max(share // 2, _FEWEST_TUNING), _MOST_TUNING)
    pairs = min(main.n_idea, _MOST_PAIRS, max(share - tuning, _FEWEST_TUNING))
    multipliers, scores, found = [1.0], [as_array(main.baseline_scores[:pairs])], None
    for step_multiplier in MULTIPLIERS[: runs // (tuning + pairs)]:
        name = f"{spec.baseline.name} at {step_multiplier:g}× steps"
        arm = replace(spec.baseline, name=name, step_multiplier=step_multiplier, start={})
        longer = ArmState(arm, spec, baseline)
        runner.begin(f"Checking whether {name} catches up with the idea", tuning + pairs)
        carry_out(longer.tuner.tune(tuning), runner)
        carry_out(longer.evaluate(pairs), runner)
        latest = as_array([outcome.score for outcome in longer.evaluation.outcomes])
        if _compared(main, scores[-1], latest).effect != "helps":
            return found if found and found.estimate else None
        multipliers, scores = [*multipliers, step_multiplier], [*scores, latest]
        if (found := estimated(main, multipliers, scores)) is None or found.interval[1]:
            break
    return found


def estimated(
    main: Comparison, multipliers: list[float], scores: Sequence[Scores]
) -> SpeedUp | None:
    """The step multipliers at which the idea's lead, and each end of its interval, reach zero."""
    leads = []
    for baseline in scores:
        c = _compared(main, baseline, main.idea_scores[: len(baseline)])
        if c.delta is None or c.interval is None:
            return None
        leads.append(sorted(x if c.higher_is_better else -x for x in (c.delta, *c.interval)))
    low, middle, high = (_crossing(multipliers, lead) for lead in zip(*leads, strict=True))
    interval = low or multipliers[-1], high
    return SpeedUp(
        estimate=middle,
        interval=interval,
        stretches=multipliers,
        scores=[list(each) for each in scores],
    )


def _compared(main: Comparison, first: Scores, second: Scores) -> Comparison:
    """Judge two sets of scores with no margin. The effect is "helps" if `second` is better."""
    question = Question(main.metric, main.higher_is_better, main.baseline, main.idea)
    return judge(question, first, second)


def _crossing(multipliers: Sequence[float], leads: Sequence[float]) -> float | None:
    """Where the lead reaches zero, interpolated in the logarithm of the step multiplier."""
    if (k := next((k for k, lead in enumerate(leads) if lead <= 0), None)) is None:
        return None
    if k == 0:
        return multipliers[0]
    share = leads[k - 1] / (leads[k - 1] - leads[k])
    return float(multipliers[k - 1] * (multipliers[k] / multipliers[k - 1]) ** share)
