"""Tracks as researchers have them: Datasets, dicts, sequences, and metrics of the whole set."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.metrics import f1_score, roc_auc_score
from torch import nn
from torch.utils.data import ChainDataset, Dataset, TensorDataset

import holdsup
from holdsup._protocol.trial import Trial
from holdsup._worker.cost import cost_of
from holdsup._worker.loop import train_one
from holdsup._worker.scoring import scored
from holdsup._worker.state import TrainConfig, TrainState
from holdsup._worker.workload import Workload

pytestmark = pytest.mark.slow

TRIAL = Trial({"lr": 0.05}, 3, "evaluation")


class Pairs(holdsup.Track):
    run_steps, batch_size = 12, 8

    def rows(self):
        x = torch.randn(120, 3)
        return x, (x[:, 0] + x[:, 1] * x[:, 2] > 0).long()

    def model(self):
        return nn.Linear(3, 2)


class AsDataset(Pairs):
    def rows(self):
        return TensorDataset(*super().rows())


class Named(nn.Linear):
    def forward(self, left, right):
        return SimpleNamespace(logits=super().forward(torch.cat([left, right], dim=1)))


class AsDicts(Pairs):
    def rows(self):
        x, y = super().rows()
        return {"left": x[:, :1], "right": x[:, 1:]}, y

    def model(self):
        return Named(3, 2)


class Items(Dataset):
    def __init__(self, items):
        self.items = items

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.items[index]


class AsRecords(AsDicts):
    def rows(self):
        rows = zip(*Pairs.rows(self), strict=True)
        return Items([{"left": x[:1], "right": x[1:], "labels": int(y)} for x, y in rows])


class AsLists(Pairs):
    def rows(self):
        return Items([(x.tolist(), y.item()) for x, y in zip(*super().rows(), strict=True)])

    def collate_batch(self, items):
        return tuple(map(np.array, zip(*items, strict=True)))


class Sampling(holdsup.Idea):
    def step(self, run, batch):
        assert len(run.train.y) == 68
        super().step(run, batch)
        super().step(run, run.sample(4))


def outcome(track, idea=None):
    return train_one(TrainConfig(Workload(track), idea or holdsup.Idea()), TRIAL)


def check(track, idea="baseline"):
    return holdsup.check(idea, track=track, workers=0)


@pytest.mark.parametrize("track", [AsDataset, AsDicts, AsRecords, AsLists])
def test_the_form_of_the_rows_changes_no_result(track):
    ours, plain = outcome(track(), Sampling()), outcome(Pairs(), Sampling())
    assert ours.rows == pytest.approx(plain.rows, rel=1e-5)
    assert ours.accuracy == plain.accuracy
    assert check(track).warnings == []


def test_an_idea_may_wrap_or_replace_a_model_that_takes_a_dict():
    class Wrapped(holdsup.Idea):
        def model(self, base):
            return nn.Sequential(base, nn.Identity())

    class Replaced(holdsup.Idea):
        def model(self, base):
            (new := Named(3, 2)).load_state_dict(base.state_dict())
            return new

    assert len({outcome(AsDicts(), idea).score for idea in (None, Wrapped(), Replaced())}) == 1


def test_a_dataset_is_never_loaded_whole():
    class Endless(Dataset):
        loaded = 0

        def __init__(self, size):
            self.size = size

        def __len__(self):
            return self.size

        def __getitem__(self, index):
            Endless.loaded += 1
            return torch.full((3,), index / self.size), index % 2

    class Large(Pairs):
        rows = holdsup.Track.rows

        def data(self, seed):
            return Endless(1_000_000), Endless(30), Endless(40)

    assert "reached cross-entropy" in check(Large).summary
    assert Endless.loaded < 5000


class Augmented(AsDataset):
    def augment_batch(self, x, y):
        return x + torch.randn_like(x) + float(np.random.normal(size=x.numpy().shape).mean()), y


def test_all_arms_get_the_same_augmentation_and_it_is_no_arms_cost():
    class Drawing(holdsup.Idea):
        def loss(self, model, batch):
            return super().loss(model, batch) + 0 * (torch.randn(()) + np.random.normal())

    plain = outcome(Augmented())
    assert outcome(Augmented(), Drawing()).score == plain.score != outcome(AsDataset()).score
    costs = [cost_of(TrainConfig(Workload(t()), holdsup.Idea()), TRIAL) for t in (Augmented, Pairs)]
    assert (costs[0].flops, costs[0].steps) == (costs[1].flops, costs[1].steps)


def test_each_batch_is_augmented_anew_and_no_test_row_is():
    workload, rows = Workload(Augmented()), torch.arange(4)
    data = workload.splits(0)
    first, again, second = (workload.training_batch(data.train, rows, 0, k)[0] for k in (0, 0, 1))
    assert first.equal(again) and not first.equal(second)
    assert workload.whole(data.test)[0].equal(Workload(Pairs()).splits(0).test.x)


@pytest.mark.parametrize("axis", [1, -1])
def test_classes_may_come_second_or_last(axis, seeded):
    logits, y = torch.randn(6, 5, 7), torch.randint(7, (6, 5))
    expected = -logits.log_softmax(-1).gather(-1, y[..., None]).mean((1, 2))
    track, prediction = holdsup.Track(), logits.movedim(-1, axis)
    found = scored(track, [(prediction, y)], 1, by_row=True)
    assert found.rows.tolist() == pytest.approx(expected.tolist())
    assert float(track.criterion(prediction, y)) == pytest.approx(float(expected.mean()))
    assert found.accuracy == pytest.approx(float((logits.argmax(-1) == y).float().mean()))


def test_as_many_classes_as_positions_need_a_criterion():
    class Square(Pairs):
        def rows(self):
            return torch.randint(4, (60, 4)), torch.randint(4, (60, 4))

        def model(self):
            return nn.Embedding(4, 4)

    with pytest.raises(holdsup.HoldsupError, match="Define `criterion"):
        check(Square)
    Square.criterion = lambda _, logits, y: nn.functional.cross_entropy(logits.mT, y)
    assert check(Square).warnings == []


class Auc(Pairs):
    metric, higher_is_better = "auc", True

    def score_all(self, prediction, y):
        return roc_auc_score(y, prediction[:, 1])


def test_score_all_sees_the_whole_set():
    class Many(Auc):
        def rows(self):
            x = torch.randn(12_000, 3)
            return x, (x[:, 0] + torch.randn(12_000) > 1).long()

    state = TrainState(TrainConfig(Workload(Many()), holdsup.Idea()), TRIAL)
    x, y = state.data.test
    assert state.finish(0).score == pytest.approx(roc_auc_score(y, state.predict(x)[:, 1]))


def test_the_jackknife_has_the_spread_of_fresh_test_sets(seeded):
    def draw():
        y = torch.arange(400) // 200
        return scored(Auc(), [((y + torch.randn(400))[:, None].expand(-1, 2), y)], 1, by_row=True)

    estimated = np.mean([float(draw().rows.std()) / 32**0.5 for _ in range(8)])
    # Hanley and McNeil's standard error, for an AUC of Φ(1/√2) and 200 rows of each class.
    assert estimated == pytest.approx(0.0238, rel=0.15)


class F1(Pairs):
    metric, higher_is_better = "f1", True

    def score(self, prediction, y):
        return torch.tensor(f1_score(y, prediction.argmax(1))).expand(len(y))


def test_a_score_that_depends_on_other_rows_is_refused():
    with pytest.raises(holdsup.HoldsupError, match="define `score_all`"):
        check(F1)


class Undirected(Pairs):
    score_all = Auc.score_all


class Streaming(Pairs):
    def rows(self):
        return ChainDataset([])


class Unlabelled(AsDicts):
    def rows(self):
        return Items([{"left": 1.0, "target": 0}] * 50)


@pytest.mark.parametrize(
    ("track", "cause"),
    [(Undirected, "higher_is_better"), (Streaming, "`__len__`"), (Unlabelled, '"labels"')],
)
def test_what_cannot_work_is_refused(track, cause):
    with pytest.raises(holdsup.HoldsupError, match=cause):
        check(track)


def test_names_that_a_released_track_may_have_mean_nothing():
    class Released(Pairs):
        steps, budget, size = 1, 1, 1

        def evaluate(self):
            raise AssertionError

    assert check(Released).summary.split()[-1] == check(Pairs).summary.split()[-1]


def test_a_large_model_is_built_once_for_a_check_unless_it_holds_a_closure():
    class Pretrained(AsDataset):
        run_steps = 2

        def model(self):
            holdsup.built.append(net := nn.Sequential(nn.Linear(3, 200_000), nn.Linear(200_000, 2)))
            if self.is_hooked:
                net.register_forward_hook(lambda _, x, y: y + net[1].bias)
            return net

    for Pretrained.is_hooked, is_once in ((False, True), (True, False)):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(holdsup, "built", [], raising=False)
            check(Pretrained)
            assert (len(holdsup.built) == 1) == is_once


class Tagging(holdsup.Track):
    """Five classes, and batches of 4 to 6 positions."""

    run_steps, batch_size = 5, 2

    def rows(self):
        return Items([torch.randint(9, (4 + k % 3,)) for k in range(80)])

    def collate_batch(self, items):
        x = nn.utils.rnn.pad_sequence(items, batch_first=True, padding_value=9)
        return {"input": x, "labels": (x % 5).masked_fill(x == 9, -100)}

    def model(self):
        return nn.Embedding(10, 5)


def test_a_padded_batch_with_as_many_positions_as_classes_keeps_its_axis():
    (workload := Workload(track := Tagging())).settle_class_axis()
    logits, y = torch.randn(2, 5, 5), torch.tensor([[0, 1, 2, 3, 4], [4, 3, -100, -100, -100]])
    truth = [nn.functional.cross_entropy(p, row).item() for p, row in zip(logits, y, strict=True)]
    assert workload.track.score(logits, y).tolist() == pytest.approx(truth)
    torch.testing.assert_close(
        track.criterion(logits, y), nn.functional.cross_entropy(logits.mT, y)
    )


def test_score_all_gets_batches_of_differing_lengths_as_one():
    class Counting(Tagging):
        def score_all(self, prediction, y):
            return prediction[y != -100].sum()

    pieces = [(torch.ones(2, n, 3), torch.zeros(2, n, dtype=torch.long)) for n in (4, 7, 5)]
    assert scored(Counting(), pieces, 1.0).score == 2 * 16 * 3


def test_labels_that_a_language_model_would_shift_itself_are_refused():
    class Unshifted(Tagging):
        def collate_batch(self, items):
            return dict.fromkeys(["input", "labels"], super().collate_batch(items)["input"] % 5)

    assert "reached" in holdsup.check("baseline", track=Tagging, workers=0).summary
    with pytest.raises(holdsup.HoldsupError, match="shift them"):
        holdsup.check("baseline", track=Unshifted, workers=0)


def test_a_score_may_draw_at_random_and_a_model_return_a_loss_of_its_own():
    class Sampled(holdsup.Track):
        def score(self, prediction, y):
            return prediction[0] + prediction[1] + torch.randn(len(y)) * 1e-3

    pieces = [((torch.ones(50), torch.tensor(2.0)), torch.zeros(50))] * 2
    assert scored(Sampled(), pieces, 1.0).score == pytest.approx(3, abs=1e-3)
