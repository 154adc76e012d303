"""A study from tuning to its verdict, within its budget."""

import math
import re

import pytest
from threadpoolctl import ThreadpoolController

from holdsup import HoldsupError, Report, audit
from holdsup._api.knob import RECIPE_KNOBS, Knob
from holdsup._protocol.budget import suitable_budget
from holdsup._protocol.margin import Margin
from holdsup._protocol.rules import FAIR, Rules
from holdsup._protocol.verdict import met_weaker_baseline, owed_step_multiplier
from holdsup._report import ReportWarning
from holdsup._view.conclusion import decide
from holdsup._view.warnings import study_warnings


def advised(report):
    return int(re.search(r"--budget (\d+)", report.next_step)[1])


@pytest.mark.parametrize("factor", [1.19, 1.68, 4.76])
def test_a_disguised_rate_fools_only_the_classic_protocol(world, factor):
    arms = world(baseline=world.bowl(0.02), idea=world.bowl(0.02 / factor))
    assert (arms.study(protocol="classic").verdict, arms.study().verdict) == ("helps", "no_gain")


def test_every_idea_meets_the_same_baseline_and_no_trial_is_run_twice(world):
    tuned = []
    for floor, own in ((1.1, {}), (0.8, {"a": Knob(0.1, 1e-3, 1.0)})):
        arms = world(baseline=world.bowl(), idea=world.bowl(0.64, floor), noise=0.02)
        baseline = arms.study(own).arms[0]
        own = [trial for role, trial in arms.seen if role == "baseline" and trial != "count"]
        tuned.append([trial for trial in own if trial.purpose == "tuning"])
        assert len(tuned[-1]) == baseline.tuning.trials
        assert len({repr(each) for each in arms.seen}) == len(arms.seen)
        tuning, evaluation = (
            {t.seed for _, t in arms.seen if t != "count" and t.purpose == p}
            for p in ("tuning", "evaluation")
        )
        assert not tuning & evaluation
    shorter, longer = sorted(tuned, key=len)
    assert len(shorter) >= 5 and longer[: len(shorter)] == shorter


@pytest.mark.parametrize(
    ("floors", "flops", "signature", "verdict"),
    [
        ({"idea": 0.8, "control": 1.01}, 1.0, True, "holds_up"),
        ({"idea": 0.8, "control": 0.8}, 1.0, True, "helps"),
        ({"idea": 0.8, "control": 1.01}, 1.0, False, "helps"),
        ({"idea": 0.8}, 1.1, True, "helps"),
        ({"idea": 0.8, "equal_cost": 0.9, "control": 1.01}, 2.0, True, "holds_up"),
        ({"idea": 0.8, "equal_cost": 0.8, "control": 1.01}, 2.0, True, "helps_at_a_cost"),
        ({"idea": 1.0, "control": 1.5}, 2.0, True, "no_gain"),
        ({"idea": 1.2}, 1.0, False, "hurts"),
    ],
)
def test_verdicts(world, floors, flops, signature, verdict):
    scores = {role: world.bowl(floor=floor) for role, floor in {"baseline": 1, **floors}.items()}
    report = world(flops, **scores).study(signature=signature)
    assert report.verdict == verdict
    longer = [arm.cost.flops for arm in report.arms if arm.role == "equal_cost"]
    assert longer == [flops] * ("equal_cost" in floors)
    assert (len(report.arms) > 2) == (len(floors) > 1 and floors["idea"] < 1)


@pytest.mark.parametrize(
    ("floor", "noise", "words"),
    [(0.5, 0.001, "it loses"), (0.8, 0.001, "does not beat"), (0.816, 0.05, "is not shown to")],
)
def test_the_sentence_says_how_the_race_at_equal_cost_ended(world, floor, noise, words):
    bowls = {"idea": world.bowl(floor=0.8), "equal_cost": world.bowl(floor=floor)}
    report = world(2.0, noise, baseline=world.bowl(), **bowls).study(pairs=16)
    assert report.verdict == "helps_at_a_cost" and words in report.summary


@pytest.mark.slow
@pytest.mark.long
def test_the_baseline_at_equal_cost_finds_many_small_gains(world):
    """A longer run wants each knob of the recipe a step further, which is worth 0.5% apiece."""

    def bowl(floor, steps):
        def score(knobs):
            places = (k.place(knobs[n]) - k.place(k.default) for n, k in RECIPE_KNOBS.items())
            return world.bowl(floor=floor)(knobs) + 0.004 * sum((x - steps) ** 2 for x in places)

        return score

    longer = bowl(0.8, 1)
    arms = world(2.0, 0.05, baseline=bowl(1, 0), idea=bowl(0.8, 0), equal_cost=longer)
    for seed in range(2):
        report = arms.study(shared=RECIPE_KNOBS, runs=600, seed=seed)
        assert report.verdict == "helps_at_a_cost"
        assert longer(report.arms[2].knobs) - 0.8 <= report.arms[2].tuning.regret


def test_a_win_is_tested_for_rare_divergence(world):
    def once(role, seed):
        return role == "idea" and seed == 9020

    arms = world(baseline=world.bowl(), idea=world.bowl(floor=0.5), diverges=once)
    assert arms.study().comparisons[0].limited_by == "divergence"


@pytest.mark.parametrize("runs", [200, 300, 1200])
@pytest.mark.parametrize(
    ("lost", "verdict"), [(["idea"], "inconclusive"), (["idea", "baseline"], "helps")]
)
def test_an_early_win_is_tested_on_the_pairs_that_it_spared(world, runs, lost, verdict):
    def once(role, seed):
        return role in lost and seed == 9020

    report = world(baseline=world.bowl(), idea=world.bowl(floor=0.5), diverges=once).study(
        runs=runs
    )
    assert report.verdict == verdict and report.runs <= runs
    codes = {warning.code for warning in audit(report).warnings}
    assert not [code for code in codes if code.endswith(("_mismatch", "_untested"))]


@pytest.mark.parametrize("runs", [60, 100, 140, 300])
def test_stability_runs_leave_room_for_the_race_at_equal_cost(world, runs):
    bowls = {"idea": world.bowl(floor=0.6), "equal_cost": world.bowl(floor=0.8)}
    assert world(2.0, baseline=world.bowl(), **bowls).study(runs=runs).verdict == "helps"


def test_a_win_without_tuning_is_not_said_to_include_any(world):
    report = world(baseline=world.bowl(), idea=world.bowl(floor=0.5)).study(runs=40)
    for arm in report.arms:
        arm.tuning = None
    found = study_warnings(report, FAIR, report.comparisons[0])
    (warning,) = (w for w in found if w.code == "stability_untested")
    assert f"on only {report.comparisons[0].n_idea} seeds. " in warning.message


def test_a_win_on_few_seeds_says_what_they_would_miss(world):
    arms = world(baseline=world.bowl(), idea=world.bowl(floor=0.5))
    report = arms.study(runs=40)
    (warning,) = (w for w in report.warnings if w.code == "stability_untested")
    seeds = {t.seed for role, t in arms.seen if role == "idea" and t != "count"}
    assert f"on only {len(seeds)} seeds" in warning.message
    assert f"{0.9 ** len(seeds):.0%}" in warning.message


def test_an_undecided_race_at_equal_cost_names_a_budget(world):
    bowls = {"idea": world.bowl(floor=0.75), "equal_cost": world.bowl(floor=0.78)}
    report = world(2.0, 0.03, baseline=world.bowl(), **bowls).study(runs=200)
    assert report.comparisons[1].limited_by == "seeds" and "--budget 600" in report.next_step


def test_an_arm_that_always_diverges(world):
    def diverging(arm):
        return world(baseline=world.bowl(), idea=world.bowl(), diverges=lambda role, _: role == arm)

    report = diverging("idea").study()
    assert report.verdict == "hurts" and "diverged in 8 of 8 runs" in report.summary
    with pytest.raises(HoldsupError, match="no verdict: 8 of 8 runs of baseline"):
        diverging("baseline").study()


@pytest.mark.parametrize("runs", [12, 13, 20, 35, 57, 100, 333])
@pytest.mark.parametrize("floor", [0.5, 0.98])
def test_a_budget_is_never_exceeded(world, runs, floor):
    bowls = dict.fromkeys(("baseline", "equal_cost", "control"), world.bowl(0.5))
    arms = world(2.0, 0.05, idea=world.bowl(floor=floor), **bowls)
    own = {"kind": Knob(0, choices=tuple(range(9)))}
    report = arms.study(own, RECIPE_KNOBS, runs=runs, signature=True)
    assert len(arms.seen) == report.runs <= runs
    assert not [w.message for w in audit(report).warnings if w.code.endswith("_mismatch")]


def test_a_win_that_leaves_no_runs_for_its_other_races_says_so(world):
    bowls = dict.fromkeys(("baseline", "equal_cost", "control"), world.bowl())
    report = world(2.0, idea=world.bowl(floor=0.5), **bowls).study(runs=40, signature=True)
    assert report.verdict == "helps_at_a_cost" and "left no runs" in report.summary
    assert "The budget was too small" in report.next_step


def test_a_moderate_budget_leaves_room_to_test_a_win(world):
    bowls = dict.fromkeys(("baseline", "equal_cost", "control"), world.bowl())
    bowls["control"] = world.bowl(floor=1.01)
    report = world(2.0, idea=world.bowl(floor=0.5), **bowls).study(runs=300, signature=True)
    assert report.verdict == "holds_up"


@pytest.mark.parametrize("best", [0.01 / 32, 0.01 / 256, 0.01 / 3000, 2.0])
def test_on_a_small_budget_an_idea_does_not_win_by_finishing_the_baselines_search(world, best):
    arms = world(baseline=world.bowl(best), idea=world.bowl(best / 1.19), noise=0.01)
    assert "helps" not in {arms.study(runs=40, seed=seed).verdict for seed in range(3)}
    # The same budget is enough to decide against an idea that is clearly worse.
    worse = world(baseline=world.bowl(best), idea=world.bowl(best / 1.19, floor=4), noise=0.01)
    assert worse.study(runs=40).verdict == "hurts"


@pytest.mark.parametrize("floor", [0.5, 1.5])
def test_no_arm_loses_before_its_knobs_were_tried_and_the_advice_settles_it(world, floor):
    arms = world(baseline=world.bowl(), idea=world.bowl(floor=floor))
    report = arms.study(shared=RECIPE_KNOBS, runs=12)
    assert (report.verdict, report.comparisons[0].limited_by) == ("inconclusive", "tuning")
    assert report.summary.endswith("the budget was too small to finish tuning.")
    assert "knobs_untuned" in {warning.code for warning in report.warnings}
    assert arms.study(shared=RECIPE_KNOBS, runs=advised(report)).verdict in ("helps", "hurts")


@pytest.mark.parametrize("runs", [40, 100])
def test_a_tuning_seed_that_blows_up_counts_against_a_win_but_leaves_the_rate(world, runs):
    def first(role, seed):
        return role == "idea" and seed == 5000

    report = world(baseline=world.bowl(), idea=world.bowl(floor=0.7), diverges=first).study(
        runs=runs
    )
    assert report.arms[1].knobs["lr"] == pytest.approx(0.01, rel=0.5)
    assert (report.verdict, report.comparisons[0].limited_by) == ("inconclusive", "divergence")


def test_a_budget_too_small_is_refused_before_it_is_spent(world):
    arms = world(baseline=world.bowl(), idea=world.bowl())
    with pytest.raises(HoldsupError, match="Give --budget 12 or more"):
        arms.study(runs=11)
    assert arms.seen == []


def test_a_dearer_run_gets_a_smaller_default_budget():
    assert [suitable_budget(flops, 100) for flops in (1e7, 2e10, 1e14)] == [6000, 600, 80]


def test_a_program_does_not_lose_for_want_of_retuning_a_shared_knob(world):
    def score(best):
        return lambda knobs: world.bowl()(knobs) + 0.1 * math.log(knobs["weight_decay"] / best) ** 2

    arms = world(baseline=score(0.03), idea=score(0.3))
    short, enough = (arms.study(runs=runs, program=True).verdict for runs in (70, 100))
    assert short != "hurts" and enough == "no_gain"


def test_a_baseline_that_the_budget_left_partly_untuned_is_the_weaker_one(world):
    arms = {"baseline": world.bowl(), "idea": world.bowl(floor=0.5)}
    assert [
        met_weaker_baseline(world(**arms).study(None, RECIPE_KNOBS, runs=n)) for n in (12, 300)
    ] == [True, False]


def test_a_study_fits_on_one_thread_and_gives_the_others_back(world):
    blas, during = ThreadpoolController().select(user_api="blas"), set()

    def threads():
        return {pool["num_threads"] for pool in blas.info()}

    def score(knobs):
        during.update(threads())
        return world.bowl()(knobs)

    with blas.limit(limits=2):
        before = threads()
        world(baseline=score, idea=score).study(runs=40)
        assert during <= {1}
        assert threads() == before


def test_an_idea_that_is_far_dearer_is_not_raced_at_equal_cost(world):
    arms = world(2900.0, baseline=world.bowl(), idea=world.bowl(floor=0.5))
    report = arms.study()
    assert report.verdict == "helps_at_a_cost" and "2,900× the FLOPs, too many" in report.summary
    assert {role for role, _ in arms.seen} == {"baseline", "idea"}
    assert "--budget" not in report.next_step
    assert not [w for w in audit(report).warnings if w.code.endswith("_mismatch")]


def test_the_baseline_at_equal_cost_spends_the_ideas_predictions_on_steps(world):
    report = world(baseline=world.bowl(), idea=world.bowl(floor=0.5)).study()
    for arm, (training, predicting) in zip(report.arms, [(90, 10), (90, 190)], strict=True):
        arm.cost.flops, arm.cost.prediction_flops = training + predicting, predicting
    assert owed_step_multiplier(FAIR, report.comparisons[0], report.arms) == 3  # 3 × 90 + 10 = 280


@pytest.mark.parametrize(
    ("floor", "verdict", "code"),
    [(1.02, "holds_up", None), (1.0, "helps", "control_is_baseline"), (3, "helps", "weak_control")],
)
def test_a_control_that_could_not_have_won_does_not_show_the_cause(world, floor, verdict, code):
    bowls = {"idea": world.bowl(floor=0.8), "control": world.bowl(floor=floor)}
    report = world(noise=0, baseline=world.bowl(), **bowls).study(signature=True)
    assert report.verdict == audit(report).verdict == verdict
    assert [warning.code for warning in report.warnings if warning.at_best] == [code] * bool(code)
    assert code is None or code in report.next_step


def test_a_win_that_a_cheat_may_explain_is_inconclusive_everywhere(world):
    report = world(baseline=world.bowl(), idea=world.bowl(floor=0.5)).study()
    doubt = ReportWarning(
        code="remembers_runs", message="it learns across runs.", at_best="inconclusive"
    )
    report.warnings.append(doubt)
    decide(report)
    assert report.verdict == "inconclusive"
    assert report.summary.endswith("not established: it learns across runs.")
    assert "not established" in Report._of(report).table("markdown")
    audited = audit(report)
    assert (audited.verdict, audited.unestablished) == ("inconclusive", True)
    assert not [w for w in audited.warnings if w.code.endswith("_mismatch")]


@pytest.mark.parametrize("seed", range(3))
def test_a_larger_budget_goes_on_from_a_smaller_ones_runs(world, seed):
    seen, reports = [], []
    for runs in 40, 80, 2000:
        arms = world(baseline=world.bowl(), idea=world.bowl(0.03, floor=0.93), noise=0.04)
        reports.append(arms.study(runs=runs, seed=seed))
        was_forced = reports[-1].comparisons[0].race == 0
        trials = [x for x in arms.seen if x[1] != "count"]
        seen.append({repr(x) for x in trials if not was_forced or x[1].purpose == "tuning"})
    assert seen[0] < seen[1] <= seen[2]
    assert [reports[0].verdict, reports[2].verdict] == ["inconclusive", "helps"]


def test_a_clear_case_stops_early_whatever_the_budget(world):
    arms = world(baseline=world.bowl(), idea=world.bowl(floor=1.5))
    small, large = (arms.study(runs=runs) for runs in (60, 6000))
    assert small.comparisons == large.comparisons and small.verdict == "hurts"
    assert sum(dict(large.spending).values()) == large.runs < 40


def test_a_regression_is_told_from_no_gain(world):
    arms = world(baseline=world.bowl(), idea=world.bowl(floor=1.13), noise=0.02)
    assert [arms.study(seed=seed).verdict for seed in range(5)].count("hurts") >= 4


@pytest.mark.parametrize(("floor", "expected"), [(1.0, True), (0.8, True), (1.06, False)])
def test_a_study_can_ask_whether_the_idea_is_no_worse(world, floor, expected):
    arms = world(baseline=world.bowl(), idea=world.bowl(0.02, floor), noise=0.01)
    (main,) = arms.study(no_worse=True).comparisons
    assert main.effect in (("no_worse", "helps") if expected else ("hurts",))


def test_an_idea_is_tuned_further_to_beat_its_control(world):
    def idea(knobs):
        return world.bowl(floor=0.5)(knobs) + 0.01 * math.log(knobs["weight_decay"] / 1.0) ** 2

    arms = world(baseline=world.bowl(), idea=idea, control=world.bowl(floor=0.56))
    report = arms.study(signature=True)
    assert report.verdict == audit(report).verdict == "holds_up"
    assert report.comparisons[1].idea_knobs["weight_decay"] > report.arms[1].knobs["weight_decay"]


def test_the_races_of_a_study_share_one_error_rate():
    rules = Rules(Margin())
    shares = [rules.level(16, race) / rules.level(16) * 2 / 3 for race in range(1, 2000)]
    assert 0.999 < sum(shares) <= 1


def test_a_few_unlucky_divergences_convict_neither_arm(world):
    def early(role, seed):
        return seed in ((0, 2) if role == "idea" else (4,))

    arms = world(baseline=world.bowl(), idea=world.bowl(floor=1.001), diverges=early)
    assert arms.study(runs=100).verdict != "hurts"


def test_a_win_does_not_outlive_a_divergence_that_came_after_it(world):
    def late(role, seed):
        return role == "idea" and seed == 9

    arms = world(baseline=world.bowl(), idea=world.bowl(floor=0.8), noise=0.02, diverges=late)
    assert arms.study(runs=140).verdict == "helps"
    sized = arms.study(runs=140, sized=True)
    assert None in sized.comparisons[0].idea_scores and sized.verdict != "helps"


@pytest.mark.parametrize("runs", [60, 100, 300])
def test_wanting_the_size_of_a_gain_never_costs_its_verdict(world, runs):
    arms = world(baseline=world.bowl(), idea=world.bowl(floor=0.7), noise=0.03)
    assert arms.study(runs=runs).verdict == "helps"
    sized = arms.study(runs=runs, sized=True)
    assert sized.verdict == "helps"
    assert runs < 300 or sized.runs < 0.75 * runs
