import pytest

from holdsup._history.studies import Study
from holdsup._history.supersession import supersessions
from holdsup._report import Source, by_role

PLAIN, CLASSIC, FAILED = {"recipe": "plain"}, {"protocol": "classic"}, {"verdict": "gate_failed"}


@pytest.mark.parametrize(
    ("studies", "expected"),
    [
        ([{}, {}], "replaced stands"),
        ([{}, {"seed": 214_741}], "replaced stands"),  # another name for the same seeds
        ([{}, {"seed": 1}, {"seed": 2}], "stands replication replication"),
        ([{}, {"seed": 1}, {"version": 1, "seed": 2}], "replaced replaced stands"),
        ([{}, {"version": 1}, {"seed": 1}], "stands replaced replication"),
        ([{}, {"baseline_name": "Sam"}, {"track": "vision"}], "stands stands stands"),
        ([{}, PLAIN, CLASSIC], "stands outranked outranked"),
        ([CLASSIC, PLAIN], "outranked stands"),
        ([{}, CLASSIC | {"baseline_name": "Sam"}], "stands stands"),
        ([{"baseline_name": "Sam"}, FAILED | {"version": 1}], "replaced stands"),
        ([FAILED, PLAIN | {"version": 1}], "replaced stands"),
        ([{}, FAILED | {"version": 1}, PLAIN | {"version": 2}], "stands outranked outranked"),
        ([FAILED, CLASSIC | {"version": 1}], "replaced stands"),
        ([PLAIN, FAILED | PLAIN | {"version": 1}], "replaced stands"),
        ([{"gate": "failed"}, PLAIN | {"version": 1}], "replaced stands"),  # it was forced
        ([FAILED, {"version": 1}, CLASSIC | {"version": 1}], "replaced stands outranked"),
        ([{}, {"metric": "latency"}, {"metric": "loss", "seed": 1}], "stands stands stands"),
    ],
)
def test_which_studies_stand(study, studies, expected):
    def made(recipe="standard", verdict="helps", metric="mse", **fields):
        report = study(verdict, **fields)
        for comparison in report.comparisons:
            comparison.metric = metric
        report.design.recipe = recipe
        return Study(report)

    found = supersessions([made(**fields) for fields in studies])
    assert [each.status for each in found.values()] == expected.split()
    assert all(found[s.instead].stands for s in found.values() if s.instead)


def test_nothing_is_replaced_across_versions_of_a_track(study):
    old, new = study("helps", track="vision"), study("hurts", track="vision")
    new.design.track_version = 2
    found = supersessions(map(Study, (old, new)))
    assert {s.track: found[s].status for s in found} == {"vision": "stands", "vision v2": "stands"}


def test_repeating_the_start_of_a_study_does_not_overturn_its_end(study):
    gains = [0.2, -0.1, 0.15, -0.05, 0.1, 0.12, -0.08, 0.11, *[0.12] * 24]
    reports = study("helps", gains=gains), study("inconclusive", gains=gains[:8])
    assert [s.status for s in supersessions(map(Study, reports)).values()] == [
        "stands",
        "continued",
    ]


def test_an_edit_of_comments_on_fresh_seeds_is_a_replication(study):
    reports = study(), study(version=1, seed=1)
    for report in reports:
        report.idea.syntax = "the same"
    assert [s.status for s in supersessions(map(Study, reports)).values()] == [
        "stands",
        "replication",
    ]


def test_a_programs_baseline_is_its_command(study):
    older = study(kind="script", command="holdsup script --baseline 'sh a.sh' --idea 'sh c.sh'")
    reports = [older, study(kind="script"), study(kind="script")]
    for report, command in zip(reports[1:], ("sh a.sh", "sh b.sh"), strict=True):
        by_role(report.arms)["baseline"].source = Source(command=command, fingerprint="0")
    found = supersessions(map(Study, reports)).values()
    assert [each.status for each in found] == ["replaced", "stands", "stands"]


@pytest.mark.parametrize("revision", [2, 3])
@pytest.mark.parametrize("runs", [60, 400], ids=["less tuning", "more tuning"])
@pytest.mark.parametrize("ideas", [1, 3])
def test_a_study_stands_against_its_own_first_pairs_in_a_series(study, revision, runs, ideas):
    long, short = (study("helps", gains=[0.12, 0.1] * k) for k in (16, 4))
    long.runs, short.runs, short.design.ideas = 200, runs, ideas
    for report in long, short:
        report.design.revision = report.comparisons[0].revision = revision
    found = supersessions(map(Study, [long, short])).values()
    assert [each.status for each in found] == ["stands", "continued"]


def test_a_series_with_a_smaller_budget_does_not_replace_a_study(study):
    long, short = study("helps", runs=200), study("no_gain", runs=60)
    short.design.ideas = 3
    long.comparisons[0].revision = short.comparisons[0].revision = 3
    found = supersessions(map(Study, [long, short])).values()
    assert [each.status for each in found] == ["stands", "continued"]
