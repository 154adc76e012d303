"""What a study says of itself while it runs."""

import math

import pytest

from holdsup._view.interim import so_far


def watched(arms, **options):
    told = []
    return arms.study(watcher=told.append, **options), told


def test_a_watched_study_makes_the_same_runs_and_tells_of_each_stage(world, numbers):
    def arms():
        bowl = world.bowl
        return world(baseline=bowl(), idea=bowl(0.02, floor=0.9), control=bowl(floor=0.99))

    alone, seen = arms(), arms()
    report, told = watched(seen, runs=300, speed_up=True)
    assert numbers(report) == numbers(alone.study(runs=300, speed_up=True))
    assert seen.seen == alone.seen

    assert [x.runs for x in told] == sorted(x.runs for x in told)
    assert (told[0].runs, told[0].gap, told[0].being_tuned) == (0, None, "baseline")
    stages = dict.fromkeys((x.rival.arm, x.waiting_for) for x in told)
    assert [*stages][:2] == [("baseline", "tuning"), ("baseline", "seeds")]
    assert {("baseline", "stability"), ("control", "tuning")} < stages.keys()
    main, last = report.comparisons[0], told[-1]
    assert (last.waiting_for, last.rival.knobs) == ("checks", report.arms[0].knobs)
    assert (last.gap.gain, last.gap.pairs) == (-main.delta, main.n_idea)
    assert last.runs > report.runs - 33  # The last round is one of the speed-up's.


@pytest.mark.parametrize(("higher", "word"), [(False, "better"), (True, "worse")])
def test_the_gap_has_the_right_sign_before_and_after_the_first_look(world, higher, word):
    def scores(level):
        return lambda knobs: level + (-1 if higher else 1) * (world.bowl()(knobs) - 1)

    _, told = watched(world(baseline=scores(1), idea=scores(0.9)), runs=60, higher=higher)
    before_a_look = next(x for x in told if x.waiting_for == "seeds")
    assert before_a_look.gap.pairs == 0 < told[-1].gap.pairs
    assert "give or take" in so_far(before_a_look)[3]
    for interim in before_a_look, told[-1]:
        assert interim.gap.gain == pytest.approx(-0.1 if higher else 0.1, abs=0.03)
        heading, *lines = so_far(interim)
        assert "not a verdict" in heading and f"% {word} than baseline" in lines[2]


def test_an_idea_that_always_diverges_has_no_gap(world):
    _, told = watched(world(baseline=world.bowl(), idea=lambda knobs: math.nan), runs=80)
    assert "Gap: unknown, as most runs of one arm diverged" in so_far(told[-1])[3]
