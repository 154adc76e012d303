"""`--metric accuracy`."""

import pytest
import torch
from sklearn.metrics import accuracy_score

import holdsup
from holdsup._tracks.text import Text
from holdsup._worker.accuracy import judge_by_accuracy


class Halves(holdsup.Track):
    epochs, batch_size, lr = 2, 16, 0.1

    def data(self, seed):
        return [(x, (x.sum(1) > 0).long()) for x in torch.randn(3, 128, 2)]

    def model(self):
        return torch.nn.Linear(2, 2)


class Timid(holdsup.Idea):
    """Its answers are the baseline's, but it is far less sure of them."""

    def before_scoring(self, run):
        with torch.no_grad():
            for weight in run.model.parameters():
                weight /= 64


@pytest.mark.parametrize("classes_last", [False, True])
def test_a_rows_score_is_its_accuracy_without_the_padding(classes_last, seeded):
    judge_by_accuracy(track := Halves())
    logits, y = torch.randn(6, 7, 3), torch.randint(3, (6, 7))
    y[:, 5:], logits[0, 0, 0] = -100, torch.nan
    diverged, *scores = track.score(logits if classes_last else logits.mT, y).tolist()
    truth = [accuracy_score(y[row, :5], logits[row, :5].argmax(1)) for row in range(1, 6)]
    assert scores == pytest.approx(truth) and diverged != diverged


@pytest.mark.slow
def test_an_idea_that_only_changes_confidence_changes_the_loss_and_not_the_accuracy(write):
    options = {"track": Halves, "recipe": "plain", "budget": 60, "workers": 0, "progress": False}
    by_loss, by_accuracy = (holdsup.run(Timid, metric=x, **options) for x in (None, "accuracy"))
    assert by_loss.comparisons[0].delta > 0 and by_accuracy.verdict == "no_gain"
    (c,) = by_accuracy.comparisons
    assert (c.metric, c.higher_is_better, c.margin) == ("accuracy", True, 0.005)
    assert c.idea_mean == pytest.approx(by_accuracy.arms[1].accuracy) and c.idea_mean > 0.9
    assert "metric='accuracy'" in by_accuracy.command
    assert {study.standing for study in holdsup.list().studies} == {"stands"}


@pytest.mark.slow
def test_a_regression_has_no_accuracy(write):
    with pytest.raises(holdsup.HoldsupError, match="needs a track with classes"):
        holdsup.run("baseline", track="tiny.py", metric="accuracy", workers=0, progress=False)


def test_as_many_classes_as_positions_are_told_apart_or_refused():
    y = torch.randint(8, (5, 8), generator=torch.Generator().manual_seed(0))
    perfect = torch.nn.functional.one_hot(y, 8).float()
    judge_by_accuracy(text := Text(b"ACGTacgt" * 20_000))
    assert text.score(perfect, y).tolist() == [1] * 5
    judge_by_accuracy(own := Halves())
    with pytest.raises(holdsup.HoldsupError, match="as many positions as classes"):
        own.score(perfect, y)
