import re
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp
from sklearn.datasets import load_diabetes, make_friedman1
from sklearn.neighbors import KNeighborsClassifier
from torch.nn import functional as F

import holdsup
from holdsup._data.encoding import read_encoded
from holdsup._tracks.digits import Digits
from holdsup._tracks.drawn_digits import DrawnDigits
from holdsup._tracks.friedman import Friedman, RawFriedman
from holdsup._tracks.pendulum import Pendulum
from holdsup._tracks.table import TableTrack
from holdsup._worker.workload import Workload


def table(path="data.csv", separator=",", title="", **columns):
    lines = [columns, *zip(*columns.values(), strict=True)]
    Path(path).write_text(title + "\n".join(separator.join(map(str, line)) for line in lines))
    return Path(path)


def codes(dataset):
    return [code for code, _ in dataset.notes]


def test_friedman_matches_scikit_learn():
    torch.manual_seed(0)
    raw, scaled = RawFriedman().draw(200_000)[1], Friedman().draw(200_000)[1]
    theirs = make_friedman1(200_000, noise=1, random_state=0)[1]
    assert (raw.mean(), raw.std()) == pytest.approx((theirs.mean(), theirs.std()), abs=0.05)
    assert (scaled.mean(), scaled.std()) == pytest.approx((0, 1), abs=0.01)


def test_the_pendulum_follows_its_equation():
    x, y = Workload(Pendulum()).splits(0).train
    for (angle, velocity, torque), following in zip(x[:5, -1].tolist(), y, strict=False):

        def motion(_, state, torque=torque):
            return state[1], torque - 9.81 * np.sin(state[0]) - 0.1 * state[1]

        exact = solve_ivp(motion, (0, 0.05), (angle, velocity)).y[0, -1]
        assert following.item() == pytest.approx(exact, abs=0.02)  # one Euler step's error


def test_drawn_digits_can_be_read_and_every_seed_is_tested_on_new_ones():
    workload = Workload(DrawnDigits())
    train, _, test = ((x.flatten(1), y) for x, y in workload.splits(0).parts)
    assert 0.75 < KNeighborsClassifier().fit(*train).score(*test) < 0.99
    assert workload.test_rows is None
    assert not workload.splits(1).test.x.equal(workload.splits(0).test.x)


def test_finite_data_sets_its_test_rows_aside_once_per_study():
    workload = Workload(Digits())
    first, second = workload.splits(0), workload.splits(1)
    assert first.test[0].equal(second.test[0])
    assert not first.train[0].equal(second.train[0])
    assert not first.test[0].equal(Workload(Digits(), study_seed=1).splits(0).test[0])
    images = torch.cat([rows[0] for rows in (second.train, second.validation, first.test)])
    assert len(images.unique(dim=0)) == len(images) == 1797


@pytest.mark.slow
@pytest.mark.long
def test_diabetes_reaches_a_verdict_in_its_own_units(write, examples):
    data = load_diabetes(scaled=False)
    path = table(**dict(zip(data.feature_names, data.data.T, strict=True)), Progress=data.target)
    report = holdsup.run(
        examples / "layer_norm.py", track=path, target="progress", workers=0, budget=40
    )
    main = report.comparisons[0]
    assert 2000 < main.baseline_mean < 4000  # least squares reaches about 3,000
    assert main.rows_interval[0] < main.delta < main.rows_interval[1]
    assert report.design.test_rows == 110


def test_encoding_is_fitted_on_training_rows_alone(write):
    rng = np.random.default_rng(0)
    size = ["" if k % 10 == 0 else f"{value:.3f}" for k, value in enumerate(rng.normal(50, 9, 100))]
    path = table(
        size=size, colour=rng.choice(["red", "RED", "blue", ""], 100), y=rng.normal(size=100)
    )
    data = Workload(TableTrack(read_encoded(path, "y", None))).splits(0)
    x = data.train[0]
    assert x.shape[1] == 1 + 1 + 3  # the number, its gaps, and red, blue or blank
    known = x[x[:, 1] == 0, 0]
    assert (known.mean(), known.std(correction=0)) == pytest.approx((0, 1), abs=1e-5)
    assert abs(data.test[0][:, 0].mean()) > 1e-3
    assert (x[:, 2:].sum(1) == 1).all() and x.isfinite().all()


def test_another_spelling_of_a_table_is_the_same_track(write):
    a, b, y = np.random.default_rng(0).normal(size=(3, 50)).round(2)
    commas = [[str(value).replace(".", ",") for value in column] for column in (a, b, y)]
    other = table("other.csv", ";", "My data\n\n", Y=commas[2], b=commas[1], A=commas[0])
    paths = table(a=a, b=b, y=y), other, table("changed.csv", a=a, b=b, y=y + 1)
    original, respelt, changed = (read_encoded(path, "y", None).fingerprint for path in paths)
    assert original == respelt != changed


@pytest.mark.parametrize("kind", ["amount", "class"])
def test_a_column_that_gives_the_target_away_is_named(kind, write):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=300)
    y = signal + 0.5 * rng.normal(size=300)
    leak = np.exp(y)
    if kind == "class":
        y, leak = np.where(y > 0, "yes", "no"), np.where(y > 0, "paid", "unpaid")
    dataset = read_encoded(table(signal=signal, later=leak, y=y), "y", None)
    assert [(code, text.split()[0]) for code, text in dataset.notes] == [("target_leak", "later")]


def test_a_column_of_codes_is_text(write):
    tickets = ["113803", "PC 6306", "347082", "113803", "2144"] * 10
    rows = "".join(f"{ticket},{i / 7},{i * i}\n" for i, ticket in enumerate(tickets))
    dataset = read_encoded(Path(write("t.csv", "ticket,fare,y\n" + rows)), "y", None)
    assert dataset.codes[:5, 0].tolist() == [1, 2, 3, 1, 4]
    assert "ticket has 'PC 6306'" in dict(dataset.notes)["column_as_text"]
    with pytest.raises(holdsup.HoldsupError, match=r"'1\.o' in column 'fare' is not a number"):
        read_encoded(
            Path(write("u.csv", "ticket,fare,y\n" + rows.replace(",1.0,", ",1.o,"))), "y", None
        )


def test_guesses_about_a_table_are_reported(write):
    rng = np.random.default_rng(0)
    path = table(
        name=[f"p{k}" for k in range(60)], a=rng.normal(size=60), y=["", *rng.integers(1, 6, 59)]
    )
    guessed = read_encoded(path, "y", None)
    assert (guessed.classes, codes(guessed)) == (
        5,
        ["rows_dropped", "task_assumed", "column_dropped"],
    )
    assert read_encoded(path, "y", "regression").classes is None


@pytest.mark.parametrize(
    ("columns", "target", "cause"),
    [
        ({"a": range(50), "y": range(50)}, None, "--target: a, y"),
        ({"a": range(50), "y": [1] * 50}, "y", "never varies"),
        ({"a": [1] * 50, "y": range(50)}, "y", "no usable column"),
        ({"a": ["inf", *range(49)], "y": range(50)}, "y", "infinity"),
        ({"a": range(20), "y": range(20)}, "y", "at least 40 rows"),
    ],
)
def test_unusable_tables(columns, target, cause, write):
    with pytest.raises(holdsup.HoldsupError, match=cause):
        holdsup.check("baseline", track=table(**columns), target=target, workers=0)


class Fixed(holdsup.Track):
    epochs = 1

    def data(self, seed):
        x = torch.randn(90, 2, generator=torch.Generator().manual_seed(0))
        return [(part, part[:, :1]) for part in self._ordered(x).split(30)]

    def _ordered(self, x):
        return x

    def model(self):
        return torch.nn.Linear(2, 1)


class Resplit(Fixed):
    def _ordered(self, x):
        return x[torch.randperm(90)]


def test_finite_data_is_recognised_even_if_it_poses_as_generated():
    assert (Workload(Fixed()).test_rows, Workload(Resplit()).test_rows) == (30, None)
    with pytest.raises(holdsup.HoldsupError, match="Return all the rows from `rows"):
        holdsup.check("baseline", track=Resplit, workers=0)


def test_generated_rows_may_recur_by_chance():
    class Bits(Fixed):
        def data(self, seed):
            return [(x, x[:, :1]) for x in torch.randint(4, (3, 30, 2)).float()]

    assert holdsup.check("baseline", track=Bits, workers=0).warnings == []


def test_the_example_track_works(examples):
    report = holdsup.check("baseline", track=examples / "spirals_track.py", workers=0)
    (loss,) = re.findall(r"Spirals reached cross-entropy (\S+)\.$", report.summary)
    assert float(loss) < 0.5  # guessing gives 0.69


def test_a_backbone_that_the_track_reuses_is_copied_for_each_trial():
    backbone = torch.nn.Linear(2, 2)

    class Finetuning(Fixed):
        def model(self):
            return torch.nn.Sequential(backbone, torch.nn.Linear(2, 1))

    model = Workload(Finetuning()).base_model(0)
    assert model[0].weight.equal(backbone.weight) and model[0].weight is not backbone.weight


def test_prepare_may_work_in_place():
    class Centred(Fixed):
        def prepare(self, train, rows):
            return rows[0].add_(50).sub_(train[0].add_(50).mean()), rows[1]

    assert abs(Workload(Centred()).splits(0).test[0].mean()) < 1


class Unseeded(Fixed):
    def _ordered(self, x):
        return x + np.random.default_rng().normal()


class Rmse(Fixed):
    def criterion(self, prediction, y):
        return (prediction - y).square().mean().sqrt()


@pytest.mark.parametrize(("track", "cause"), [(Unseeded, "same seed"), (Rmse, "not a mean over")])
def test_a_track_that_would_mislead_is_refused(track, cause):
    with pytest.raises(holdsup.HoldsupError, match=cause):
        holdsup.check("baseline", track=track, workers=0)


@pytest.mark.parametrize(
    "loss",
    [
        lambda p, y: F.cross_entropy(p.transpose(1, 2), y, label_smoothing=0.1),
        lambda p, y: F.cross_entropy(p.flatten(0, 1), y.flatten(), torch.tensor([1.0, 2, 5])),
        lambda p, y: p[y >= 0].square().mean(),  # a shape that depends on the data
        lambda p, y: p.mean() if y.sum() > 0 else p.max(),
        lambda p, y: F.multi_margin_loss(p[:, 0], y[:, 0]),  # torch has no vmap rule for it
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_row_is_scored_by_the_tracks_own_criterion_as_if_it_were_alone(loss):
    class Own(holdsup.Track):
        def criterion(self, prediction, y):
            return loss(prediction, y)

    torch.manual_seed(0)
    prediction, y = torch.randn(9, 4, 3), torch.randint(3, (9, 4))
    y[::2, 2:] = -100
    alone = [loss(prediction[[k]], y[[k]]).item() for k in range(9)]
    assert Own().score(prediction, y).tolist() == pytest.approx(alone, rel=1e-5)
