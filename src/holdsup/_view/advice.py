"""A study's next step. For an undecided study, that includes a budget to go on with."""

import math
from collections.abc import Iterator

from holdsup._protocol.judge import is_met
from holdsup._protocol.rules import FAIR, MOST_SEEDS, Protocol
from holdsup._protocol.verdict import fails_more, is_too_dear_to_race, slowdown, unraced
from holdsup._report import Budget, Comparison, Design, Report

_RUNS_A_KNOB = 20
_MANY_PAIRS = 100  # With fewer, an effect that seems to lie at the margin may lie far from it.


def next_step(report: Report, design: Design, protocol: Protocol, main: Comparison) -> str:
    if report.unestablished:
        return "Read the idea's code. If you find it honest, judge it with `holdsup run`."
    if report.verdict == "inconclusive" and is_met(main) and fails_more(report.arms):
        return "Find out why the idea's runs fail. The store keeps their logs, as logs/*.failed."
    if report.verdict == "inconclusive":
        undecided = (c for c in report.comparisons if c.effect == "inconclusive")
        return _settle(report, design, protocol, next(undecided, main))
    if report.verdict == "no_worse":
        return "Adopt it if it is simpler or cheaper. This study tested only for harm."
    if protocol.caveat and report.verdict in ("no_gain", "hurts"):
        return f"Repeat it under the {FAIR.name} protocol before you give it up."
    is_too_dear = is_too_dear_to_race(protocol, main, report.arms)
    if not is_too_dear and (missing := _untested_win(report, design)):
        return missing
    if report.verdict == "helps_at_a_cost" and slowdown(report.arms):
        return "Give the baseline more steps, so that it takes as long, and compare again."
    if report.verdict == "helps_at_a_cost":
        return "Make the idea cheaper, or use it where the number of steps is the limit, not FLOPs."
    if report.verdict == "no_gain" and report.kind == "script":
        return "Record the result, and keep the baseline."
    if report.verdict == "no_gain":
        return "Record the result, or try a track where the mechanism should matter more."
    if report.verdict == "hurts":
        if main.idea_mean is None:
            return "Find out why its runs diverge."
        if main.effect != "hurts":
            return "Keep the baseline, unless you can accept the loss in the guarded score."
        return "Drop the idea, or look for a mistake in it."
    if report.kind == "script":
        return f"One study can be wrong. If much depends on it, {_repeat(report, design)}."
    if report.verdict == "holds_up":
        return "Repeat it on unused seeds with --confirm, then try another track."
    lacks = [f"use the {FAIR.name} protocol"] if protocol.caveat else _missing_for_cause(report)
    return f"To show the cause and earn holds_up, {' and '.join(lacks)}."


def _repeat(report: Report, design: Design) -> str:
    command = "script" if report.kind == "script" else "run"
    return f"repeat it on new seeds, with `holdsup {command} --seed {design.seed + 1} …`"


def _settle(report: Report, design: Design, protocol: Protocol, main: Comparison) -> str:
    if main.limited_by == "rows":
        return "Get more test rows. More seeds would reuse the same ones."
    if main.limited_by == "divergence" and main.race:
        return "Find out why runs diverge, and fix that first."
    if protocol.caveat or not (budget := design.budget):
        return f"Repeat it under the {FAIR.name} protocol."
    if main.race and None in main.regret and any(w.code == "knob_at_edge" for w in report.warnings):
        return f"Widen the range of the knob that ended at its edge, and {_repeat(report, design)}."
    if main.n_idea >= _MANY_PAIRS and (main.seeds_needed or math.inf) > 4 * MOST_SEEDS:
        return "The effect is too near the margin for any practical number of runs to settle."
    if main.n_idea == MOST_SEEDS and (report.runs or 0) < budget.runs - 2:
        return f"{MOST_SEEDS:,} pairs are the limit, so {_repeat(report, design)}."
    flags = f"--budget {budget_to_settle(report, budget, main)}"
    if budget.pairs < min(MOST_SEEDS, 2 * max(main.seeds_needed or 0, main.n_idea)):
        flags += " and no --max-seeds"
    rest = ". A small gap may need many more"
    if not main.margin:
        rest = ". Give --margin too: without one, no number of runs can show a tie"
    return f"Repeat your command with {flags}. That reuses these runs{rest}."


def budget_to_settle(report: Report, budget: Budget, main: Comparison) -> int:
    """A generous guess, rounded up to two digits. A study stops once it is decided."""
    knobs = max(len(arm.knobs) for arm in report.arms)
    pairs = min(main.seeds_needed or 0, 8 * main.n_idea, MOST_SEEDS) if main.race else 0
    runs = max(2 * (report.runs or 0) + 4 * pairs, _RUNS_A_KNOB * (1 + knobs), budget.runs)
    grain: int = 10 ** max(len(str(runs)) - 2, 1)
    return math.ceil(runs / grain) * grain


def _untested_win(report: Report, design: Design) -> str | None:
    if not design.budget:
        return None
    # A control has no margin, so one that equals the idea stays undecided on any number of seeds.
    lacks = {("control", "tuning"), ("equal_cost", "tuning"), ("equal_cost", "seeds")}
    arms = [arm.name for arm in unraced(report.arms)]
    arms += [
        c.baseline
        for c in report.comparisons
        if (c.role, c.limited_by) in lacks and c.n_idea < design.budget.pairs
    ]
    if not arms:
        return None
    runs = max(3 * design.budget.runs, 150 * len(arms))
    return (
        f"The budget was too small to settle the comparison with {', '.join(arms)}. Repeat it "
        f"with --budget {runs}, which reuses these runs."
    )


def _missing_for_cause(report: Report) -> Iterator[str]:
    if report.mechanism == "absent":
        yield "add a `signature` that tests its mechanism"
    elif report.mechanism == "not_confirmed":
        yield "find out why the signature is not confirmed"
    controls = [c for c in report.comparisons if c.role == "control"]
    if not controls:
        yield "add a control"
    elif unbeaten := [c.baseline for c in controls if c.effect != "helps"]:
        yield f"beat {', '.join(unbeaten)}, which may explain the gain"
    if doubts := [warning.code for warning in report.warnings if warning.at_best == "helps"]:
        yield f"fix the cause of the warning {' and '.join(dict.fromkeys(doubts))}"
