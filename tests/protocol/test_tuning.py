"""The Bayesian tuner, through whole studies on formulas."""

import math

import pytest

from holdsup._api.knob import RECIPE_KNOBS, Knob, learning_rate
from holdsup._protocol.tuning.log import Log, Run
from holdsup._protocol.tuning.probes import Probes
from holdsup._protocol.tuning.space import Space


def messages(report, code):
    return [warning.message for warning in report.warnings if warning.code == code]


@pytest.mark.parametrize("best", [1e-5, 0.0141, 2.56])
@pytest.mark.parametrize("noise", [0, 0.01])
def test_it_finds_the_optimum_wherever_it_lies(world, best, noise):
    report = world(baseline=world.bowl(best), idea=world.bowl(best / 3), noise=noise).study()
    for arm, rate in zip(report.arms, (best, best / 3), strict=True):
        assert world.bowl(rate)(arm.knobs) - 1 <= arm.tuning.regret
    assert world.bowl(best / 3)(report.arms[1].knobs) < 1.02
    assert (report.verdict, messages(report, "knob_at_edge")) == ("no_gain", [])


@pytest.mark.parametrize(("shift", "sign"), [(-1, 1), (-3, 1), (0, -1), (-2, -1), (3, 1)])
def test_scores_may_be_zero_or_negative_and_higher_may_be_better(world, shift, sign):
    def score(knobs):
        return sign * (world.bowl(0.3)(knobs) + shift)

    arms = world(baseline=score, idea=lambda knobs: score(knobs) - sign * 0.3, noise=0.01)
    report = arms.study(higher=sign < 0)
    baseline = report.arms[0]
    assert report.verdict == "helps" and 0.1 < baseline.knobs["lr"] < 0.9
    assert baseline.tuning.score == pytest.approx(score(baseline.knobs), abs=0.04)


@pytest.mark.parametrize(
    ("knob", "distance"),
    [
        (Knob(0.001, 1e-4, 1.0), lambda x: math.log10(x / 0.2)),
        (Knob(2, 1, 32), lambda x: math.log2(x / 12)),
        (Knob(0, 0, 3), lambda x: 2 * (x - 2)),
        (Knob("a", choices=tuple("abcd")), lambda x: 9 * (x != "c")),
        (Knob(False, choices=(False, True)), lambda x: 9 * (not x)),
    ],
)
def test_a_gain_that_needs_the_right_value_of_the_ideas_own_knob(world, knob, distance):
    def idea(knobs):
        return world.bowl()(knobs) - 0.1 * math.exp(-(distance(knobs["own"]) ** 2))

    report = world(baseline=world.bowl(), idea=idea, noise=0.02).study({"own": knob})
    chosen = report.arms[1].knobs["own"]
    assert (report.verdict, type(chosen)) == ("helps", type(knob.default))
    assert abs(distance(chosen)) < 1


@pytest.mark.parametrize("best", [0.05, 0.1])
def test_a_knob_that_is_read_only_behind_a_switch(world, best):
    def idea(knobs):
        gain = 0.1 - 0.1 * math.log10(knobs["size"] / best) ** 2
        return world.bowl()(knobs) - gain * knobs["on"]

    own = {"on": Knob(False, choices=(False, True)), "size": Knob(0.001, 1e-4, 1.0)}
    report = world(baseline=world.bowl(), idea=idea).study(own)
    assert (report.verdict, report.arms[1].tuning.unread) == ("helps", [])


def test_a_choice_that_needs_another_rate(world):
    def idea(knobs):
        return (world.bowl(0.05, 0.9) if knobs["kind"] == "b" else world.bowl())(knobs)

    own = {"kind": Knob("a", choices=("a", "b"))}
    assert world(baseline=world.bowl(), idea=idea).study(own).verdict == "helps"


@pytest.mark.parametrize("best", [0.9, 0.98])
def test_an_idea_gets_the_betas_that_it_needs(world, best):
    def with_beta(best, floor):
        return lambda k: (
            world.bowl(floor=floor)(k) + 0.1 * math.log((1 - k["beta1"]) / (1 - best)) ** 2
        )

    arms = world(baseline=with_beta(0.9, 1), idea=with_beta(best, 0.9), noise=0.03)
    report = arms.study(shared={"beta1": RECIPE_KNOBS["beta1"]}, runs=2000)
    assert report.verdict == "helps"
    assert 0.5 < (1 - report.arms[1].knobs["beta1"]) / (1 - best) < 2


def test_the_baseline_tries_the_constants_that_a_winning_idea_hard_codes(world):
    arms = world(baseline=world.bowl(), idea=world.bowl(floor=0.8))
    report = arms.study(shared={"beta1": RECIPE_KNOBS["beta1"]}, hard_coded={"beta1": 0.65})
    assert 0.65 in {setting.knobs["beta1"] for setting in report.arms[0].sweep}


def test_an_idea_that_scores_as_the_baseline_keeps_its_setting(world):
    own = {"a": Knob(0.1, 1e-3, 1.0), "b": Knob("x", choices=("x", "y", "z"))}
    report = world(baseline=world.bowl(), idea=world.bowl(), noise=0.05).study(own)
    baseline, idea = report.arms
    assert idea.knobs == baseline.knobs | {"a": 0.1, "b": "x"}
    assert (report.verdict, report.comparisons[0].delta) == ("no_gain", 0)
    assert idea.tuning.unread == ["a", "b"] and len(messages(report, "knob_unused")) == 2


@pytest.mark.parametrize("runs", [100, 300])
def test_luck_in_its_scan_does_not_part_an_idea_from_the_same_baseline(world, runs):
    arms = world(baseline=world.bowl(), idea=world.bowl(), noise=0.2)
    assert {arms.study(runs=runs, seed=seed).comparisons[0].delta for seed in range(10)} == {0}


@pytest.mark.parametrize("runs", [40, 300])
def test_an_idea_that_acts_only_at_rates_where_the_baseline_diverges(world, runs):
    def baseline(knobs):
        return world.bowl(0.08)(knobs) if knobs["lr"] < 0.02 else math.nan

    assert world(baseline=baseline, idea=world.bowl(0.08)).study(runs=runs).verdict == "helps"


def test_an_idea_with_far_smaller_gradients_gets_clipping_of_its_own(world):
    def clipped(best, floor):
        return lambda k: (
            world.bowl(floor=floor)(k) + 0.1 * min(1, abs(math.log(k["clip"] / best, 9))) ** 2
        )

    arms = world(baseline=clipped(0.3, 1), idea=clipped(0.001, 0.95))
    assert arms.study(shared=RECIPE_KNOBS).verdict == "helps"


def test_an_arm_without_a_rate_can_lose_at_the_least_decay(world):
    arms = world(baseline=world.bowl(), idea=lambda k: 1.6 + 0.01 * math.log(k["weight_decay"]))
    assert arms.study(shared=RECIPE_KNOBS).verdict == "hurts"


def test_a_knob_whose_default_switches_the_idea_off_is_still_tuned(world):
    def idea(knobs):
        return world.bowl()(knobs) - 0.4 * knobs["own"] * (1 - knobs["own"])

    report = world(baseline=world.bowl(), idea=idea).study({"own": Knob(0.0, 0.0, 1.0)})
    assert report.arms[1].knobs["own"] == pytest.approx(0.5, abs=0.05)


def test_the_report_names_what_the_baseline_gains_from_and_the_idea_ignores(world):
    def idea(knobs):
        return world.bowl()(knobs | {"weight_decay": 1e-4})

    report = world(baseline=world.bowl(), idea=idea).study()
    assert report.arms[1].tuning.unread == ["weight_decay"]
    assert (
        "gains from weight_decay, which the idea ignores" in messages(report, "recipe_ignored")[0]
    )


@pytest.mark.parametrize("short", ["baseline", "idea"])
def test_an_arm_whose_best_rate_lies_beyond_its_range_cannot_lose(world, short):
    arms = {"baseline": world.bowl(400), "idea": world.bowl(400), short: world.bowl(4000)}
    report = world(**arms).study()
    (message,) = messages(report, "knob_at_edge")
    assert message.startswith(f"{short} did best at lr=1000.0, the edge")
    assert report.verdict == "inconclusive" and report.next_step.startswith("Widen the range")


@pytest.mark.parametrize("flat", ["baseline", "idea"])
def test_a_rate_that_is_flat_near_its_start_loses_no_race(world, flat):
    def learns_late(knobs):  # as a classifier that predicts one class until it learns
        return min(world.bowl(20)(knobs), 1.5)

    arms = {"baseline": world.bowl(), "idea": world.bowl(), flat: learns_late}
    *small, ample = (world(**arms).study(runs=runs).verdict for runs in (40, 100, 300))
    assert set(small) <= {"no_gain", "inconclusive"}
    assert ample == "no_gain"


@pytest.mark.parametrize("runs", [60, 100, 300])
def test_a_gain_behind_a_flat_stretch_of_the_ideas_knob_is_not_ruled_out(world, runs):
    def idea(knobs):
        return world.bowl()(knobs) * (0.8 if knobs["own"] > 0.03 else 1)

    report = world(baseline=world.bowl(), idea=idea).study(
        {"own": Knob(1e-4, 1e-4, 1.0)}, runs=runs
    )
    assert report.verdict == "helps"


@pytest.mark.parametrize("cliff", [1e-5, 0.02])
def test_it_keeps_clear_of_rates_that_diverge(world, cliff):
    def score(knobs):
        return math.nan if knobs["lr"] > cliff else world.bowl(cliff / 2)(knobs)

    report = world(baseline=score, idea=score, noise=0.01).study()
    assert cliff / 8 < report.arms[0].knobs["lr"] < cliff


@pytest.mark.parametrize("fragile", ["baseline", "idea"])
def test_it_is_not_driven_from_the_best_rate_by_blow_ups_that_stay_finite(world, fragile):
    def score(knobs):
        return 3 if knobs["lr"] > 0.03 else world.bowl(0.015)(knobs)

    arms = world(**{"baseline": world.bowl(), "idea": world.bowl(), fragile: score}, noise=0.004)
    reports = (arms.study(runs=40, seed=seed) for seed in range(4))
    rates = [arm.knobs["lr"] for report in reports for arm in report.arms if arm.role == fragile]
    assert sum(0.01 <= rate < 0.0225 for rate in rates) == 4  # no worse than its start


@pytest.mark.parametrize(("failure", "fall"), [(3, 0.1), (math.nan, 0.1), (math.nan, 0.6)])
def test_a_baseline_that_is_best_right_at_a_cliff_is_not_beaten_by_its_equal(world, failure, fall):
    def baseline(knobs):
        return failure if knobs["lr"] > 0.03 else (knobs["lr"] / 0.03) ** -fall

    arms = world(baseline=baseline, idea=world.bowl(), noise=0.004)
    assert "helps" not in {arms.study(runs=100, seed=seed).verdict for seed in range(8, 11)}
    # The doubt about the baseline's tuning must not hide that a worse idea loses.
    worse = world(baseline=baseline, idea=world.bowl(floor=4), noise=0.004)
    assert worse.study(runs=300).verdict == "hurts"


def steep(best, least=1):
    return lambda knobs: least + 0.5 * math.log(knobs["lr"] / best) ** 2


def test_a_steep_bowl_does_not_pass_for_a_cliff(world):
    arms = world(baseline=steep(0.02), idea=steep(0.02, least=1 + 1e-9), noise=0.004)
    assert {arms.study(runs=300, seed=seed).verdict for seed in range(3)} == {"no_gain"}


@pytest.mark.parametrize(("runs", "seeds"), [(40, range(10)), (200, range(3))])
def test_the_baseline_knows_itself_wherever_luck_leads_its_probes(world, runs, seeds):
    def flat(knobs):
        return 1 + 0.001 * (world.bowl()(knobs) - 1)

    for seed in seeds:
        arms = world(baseline=flat, idea=flat, noise=0.05)
        report = arms.study(runs=runs, seed=seed)
        assert report.comparisons[0].delta == 0
        assert len(arms.seen) <= runs


def test_a_long_scan_of_unread_knobs_leaves_trials_for_the_rate(world):
    arms = world(baseline=steep(0.02), idea=steep(0.01), noise=0.004)
    report = arms.study(shared=RECIPE_KNOBS, runs=2000)
    assert report.arms[0].knobs["lr"] == pytest.approx(0.02, rel=0.1)
    assert report.verdict == "no_gain"


def test_the_regret_bounds_the_true_one(world):
    truth = world.bowl(0.03)
    arms = world(baseline=truth, idea=world.bowl(0.01, floor=0.8), noise=0.05)
    found = [arms.study(runs=60, seed=seed).arms[0] for seed in range(10)]
    assert sum(truth(arm.knobs) - 1 <= arm.tuning.regret for arm in found) >= 9


@pytest.mark.parametrize("failure", [math.nan, 7.0])
def test_an_idea_that_fails_at_every_rate_until_another_knob_moves(world, failure):
    def idea(knobs):
        is_stable = knobs["warmup"] > 0.2 and knobs["lr"] < 0.008
        return world.bowl(0.004, floor=0.8)(knobs) if is_stable else failure

    arms = world(baseline=world.bowl(), idea=idea, noise=0.002)
    assert arms.study(shared={"warmup": RECIPE_KNOBS["warmup"]}, runs=150).verdict == "helps"


def held_at_chance(knobs):
    """As SGD may be: it learns only with far less decay, and a far higher rate too."""
    decay = math.log(max(knobs["weight_decay"] / 0.001, 1)) ** 2
    return min(1 + 0.1 * math.log(knobs["lr"] / 2) ** 2 + 0.5 * decay, 2.3)


@pytest.mark.parametrize("stuck", ["baseline", "idea"])
@pytest.mark.parametrize(
    ("score", "options"),
    [
        (lambda x: held_at_chance(x) if x["lr"] < 20 else math.nan, {"noise": 0}),
        (lambda x: held_at_chance(x) if x["lr"] < 20 else 3.5, {}),
        (lambda x: held_at_chance(x) + 0.6 * (x["weight_decay"] > 5), {}),
        (held_at_chance, {"diverges": lambda role, seed: seed == 5000}),
    ],
    ids=["a cliff", "a finite cliff", "a knob that harms", "a first seed that fails"],
)
def test_an_arm_that_its_decay_holds_at_chance_loses_no_race(world, stuck, score, options):
    arms = {"baseline": world.bowl(), "idea": world.bowl(), stuck: score}
    small, ample = (world(**arms, **options).study(runs=runs).verdict for runs in (60, 300))
    assert small in {"no_gain", "inconclusive"}
    assert ample == "no_gain"


def test_an_idea_that_never_learns_hurts(world):
    arms = world(baseline=world.bowl(), idea=lambda knobs: 2.3 + 1e-4 * math.sin(knobs["lr"]))
    assert arms.study(shared=RECIPE_KNOBS, runs=150).verdict == "hurts"
    trials = [trial for _, trial in arms.seen if trial != "count"]
    assert {type(value) for trial in trials for value in trial.knobs.values()} == {float}


@pytest.mark.parametrize("failure", [math.nan, 30.0])
def test_a_baseline_that_starts_just_beyond_a_cliff_is_not_beaten_by_a_lower_rate(world, failure):
    def scaled(factor):
        def score(knobs):
            rate = factor * knobs["lr"]
            return failure if rate > 0.008 else world.bowl(0.007)(knobs | {"lr": rate})

        return score

    arms = world(baseline=scaled(1), idea=scaled(0.5))
    assert "helps" not in {arms.study(runs=40, seed=seed).verdict for seed in range(3)}


def test_a_tuning_score_that_never_moves_decides_nothing(world):
    class Saturated(world):
        def outcome(self, arm, trial):
            outcome = super().outcome(arm, trial)
            outcome.score = 1.0 if trial.purpose == "tuning" else outcome.score
            return outcome

    report = Saturated(baseline=world.bowl(0.08), idea=world.bowl(0.01)).study(runs=100)
    assert (report.verdict, report.comparisons[0].regret) == ("inconclusive", (None, None))


def with_a_broad_optimum(floor=1.0, best_decay=0.16):
    def score(knobs):
        decay = math.log(knobs["weight_decay"] / best_decay) ** 2
        return floor + 0.05 * math.log(knobs["lr"] / 0.01) ** 2 + 0.003 * decay

    return score


def test_a_regret_that_both_arms_share_does_not_keep_a_gain_open(world):
    baseline = with_a_broad_optimum()
    arms = world(baseline=baseline, idea=lambda x: baseline({**x, "lr": 1.7 * x["lr"]}), noise=0.04)
    report = arms.study(runs=2000)
    main = report.comparisons[0]
    assert report.verdict == "no_gain" and 0 < main.shared_regret < main.regret[1]


@pytest.mark.parametrize("seed", range(3))
def test_a_gain_that_only_the_idea_makes_along_a_shared_knob_is_not_denied(world, seed):
    idea = with_a_broad_optimum(floor=0.94, best_decay=5)
    arms = world(baseline=with_a_broad_optimum(best_decay=0.02), idea=idea, noise=0.03)
    assert arms.study(runs=1000, seed=seed).verdict == "helps"


def test_a_knob_is_not_taken_for_unread_while_its_value_of_zero_is_untried():
    knobs = {"lr": learning_rate(0.01), "extra": Knob(True, choices=(True, False))}
    space = Space(knobs, read=list(knobs))
    log, start = Log(space), {"lr": 0.01, "extra": True}
    log.add([Run(start, 0, 1.0)])
    assert Probes(space, log).unread(start) == set()


def test_a_budget_that_ends_during_tuning_gives_an_interval_that_claims_nothing(world):
    arms = world(baseline=world.bowl(), idea=world.bowl(0.02), noise=0.05)
    report = arms.study(shared=RECIPE_KNOBS, runs=130)
    main = report.comparisons[0]
    assert (main.race, main.n_idea, main.effect) == (0, 5, "inconclusive")
    assert main.interval[0] < 0 < main.interval[1] and report.runs <= 130


def test_three_pairs_are_too_few_to_convict_an_idea_of_diverging(world):
    def diverges(role, seed):
        return role == "idea" and seed < 2

    arms = world(baseline=world.bowl(), idea=world.bowl(floor=0.9), diverges=diverges)
    assert arms.study(pairs=3).verdict == "inconclusive"


def test_an_idea_that_acts_only_where_clipping_binds_is_no_copy_of_the_baseline(world):
    def arm(gain):
        def score(knobs):
            binds = min(math.log(knobs["clip"] / 0.5), 0)
            return world.bowl()(knobs) + 0.01 * binds**2 + gain * binds

        return score

    arms = world(baseline=arm(0), idea=arm(0.06), noise=0.005)
    assert arms.study(shared={"clip": RECIPE_KNOBS["clip"]}, runs=200).verdict == "helps"


@pytest.mark.parametrize("seed", range(3))
def test_an_idea_that_is_a_hundred_times_worse_hurts(world, seed):
    arms = world(baseline=world.bowl(), idea=lambda x: 100 * world.bowl()(x), noise=0.005)
    assert arms.study(runs=200, seed=seed).verdict == "hurts"


def test_the_shared_regret_is_no_more_than_the_baseline_could_gain_before_its_cliff(world):
    def idea(knobs):
        return world.bowl()({**knobs, "weight_decay": 0.16}) - 0.01 * math.log(
            knobs["weight_decay"]
        )

    def baseline(knobs):
        return math.nan if knobs["weight_decay"] > 0.012 else idea(knobs) - 0.08

    for seed in range(4):
        (main,) = world(baseline=baseline, idea=idea, noise=0.005).study(seed=seed).comparisons
        assert main.shared_regret <= main.regret[0]
