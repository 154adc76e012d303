"""Was each arm tuned as the report says, and as hard as the idea?"""

from collections.abc import Mapping, Sequence
from statistics import fmean

from holdsup import _wording as words
from holdsup._audit.ledger import Ledger
from holdsup._knob import Value
from holdsup._protocol.rules import RUNOFF_SEEDS
from holdsup._report import Arm, Design, Setting


def check_sweep(where: str, arm: Arm, design: Design, ledger: Ledger) -> None:
    """Recompute the mean of each setting, and which of them won."""
    for index, setting in enumerate(arm.sweep):
        mean = _finite_mean(setting.scores)
        ledger.expect(f"{where}.sweep[{index}].mean", setting.mean, mean)
        setting.mean = mean
    if not arm.sweep:
        if arm.knobs and design.tuned_on is not None:
            ledger.mismatch("tuning", f"{arm.name} has a chosen setting, but no sweep.")
        return
    seeds = min(RUNOFF_SEEDS, len(design.tuning_seeds))
    finalists = [setting for setting in arm.sweep if len(setting.scores) >= seeds]
    if not finalists:
        ledger.mismatch("tuning", f"No setting of {arm.name} was run on {seeds} tuning seeds.")
        return
    sign = -1 if design.tuning_higher_is_better else 1

    def rank(setting: Setting) -> tuple[int, float]:
        scores = setting.scores[:seeds]  # later seeds test the winner's stability, not its rank
        return scores.count(None), sign * (_finite_mean(scores) or 0)

    best = min(finalists, key=rank)
    if arm.knobs not in [setting.knobs for setting in finalists if rank(setting) == rank(best)]:
        wrong_choice(arm, best, ledger)


def wrong_choice(arm: Arm, best: Setting, ledger: Ledger) -> None:
    ledger.mismatch(
        "tuning",
        f"{arm.name} was evaluated at {described(arm.knobs)}, but the best setting of its sweep "
        f"is {described(best.knobs)}.",
    )


def _finite_mean(scores: Sequence[float | None]) -> float | None:
    finite = [score for score in scores if score is not None]
    return fmean(finite) if finite else None


def chosen_scores(arms: Sequence[Arm]) -> list[float | None]:
    """The tuning scores of the first of these arms, at its chosen setting."""
    return next((s.scores for arm in arms[:1] for s in arm.sweep if s.knobs == arm.knobs), [])


def check_edge(arm: Arm, ledger: Ledger) -> None:
    """Of all knobs the learning rate matters most, and its range has no natural end."""
    rates = {rate for s in arm.sweep if isinstance(rate := s.knobs.get("lr"), float)}
    if len(rates) > 1 and (best := arm.knobs.get("lr")) in (min(rates), max(rates)):
        ledger.flaw(
            "knob_at_edge",
            f"The best learning rate of {arm.name}, {best}, is the "
            f"{'largest' if best == max(rates) else 'smallest'} tried. A better one may lie "
            "beyond, and an idea that only changes the step size would then seem to win.",
        )


def check_effort(idea: Arm, rivals: Sequence[Arm], ledger: Ledger) -> None:
    rate = idea.knobs.get("lr")
    for rival in rivals:
        tried = {setting.knobs.get("lr") for setting in rival.sweep}
        if len(rival.sweep) < len(idea.sweep):
            ledger.flaw(
                "unequal_tuning",
                f"{idea.name} was tried at {len(idea.sweep)} settings, and {rival.name} at only "
                f"{max(1, len(rival.sweep))}. More tries alone can win.",
            )
        elif rate is not None and tried - {None} and rate not in tried:
            ledger.flaw(
                "unequal_tuning",
                f"{rival.name} was never tried at the learning rate of {idea.name}, {rate}.",
            )


def described(knobs: Mapping[str, Value]) -> str:
    shown = (words.number(v) if isinstance(v, float) else v for v in knobs.values())
    return ", ".join(f"{name} {value}" for name, value in zip(knobs, shown, strict=True)) or "none"
