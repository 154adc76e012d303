import math
import random

import pytest
import torch
from torch import nn

import holdsup
from holdsup._options.ideas import RunOptions
from holdsup._protocol.trial import Trial
from holdsup._runtime.preflight import setup_of
from holdsup._sources.corpus import read_corpus, standard_library
from holdsup._tracks.friedman import Friedman
from holdsup._tracks.text import CONTEXT, Text
from holdsup._worker.causality import check_causal
from holdsup._worker.cost import cost_of
from holdsup._worker.fingerprints import track_fingerprint
from holdsup._worker.loaded import LoadedStudy
from holdsup._worker.loop import train_one
from holdsup._worker.state import TrainConfig
from holdsup._worker.workload import Workload


@pytest.fixture
def corpus(write):
    words = random.Random(0).choices(["spam", "eggs", "håm", "\n"], k=25_000)
    return write("corpus.txt", "A " + " ".join(words))


@pytest.fixture
def striped():
    """200 blocks, each of two bytes in turn. Token ids modulo 10 tell which split a block is in."""
    return Text(b"".join(bytes([k % 100, k % 100 + 100]) * 1000 for k in range(200)))


def test_no_block_serves_two_splits_and_targets_are_the_next_bytes(striped):
    splits = Workload(striped).splits(0).parts
    train, validation, test = ({*(x % 10).flatten().tolist()} for x, _ in splits)
    assert (validation, test) == ({3}, {8})
    assert train == {*range(10)} - validation - test
    assert all(x[:, 1:].equal(y[:, :-1]) and ((x - y).abs() == 100).all() for x, y in splits)


def test_the_windows_of_one_block_count_as_one_observation(striped):
    workload = Workload(striped)
    x, _ = workload.splits(0).test
    assert (x[:, 0] % 100).equal((10 * workload.test_groups + 8) % 100)
    config = TrainConfig(workload, holdsup.Idea(), stop_after=1)
    outcome = train_one(config, Trial({}, 0, "evaluation"))
    assert len(outcome.rows) == 20
    assert sum(outcome.rows) / 20 == pytest.approx(outcome.score)


def test_a_corpus_is_the_same_however_it_was_saved(corpus, tmp_path):
    text = (tmp_path / corpus).read_text(encoding="utf-8")
    (tmp_path / "windows.txt").write_text(text, encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "old.txt").write_text(text, encoding="utf-16")
    assert read_corpus(tmp_path / "windows.txt").text == text.encode()
    with pytest.raises(holdsup.HoldsupError, match="not UTF-8"):
        read_corpus(tmp_path / "old.txt")


def test_a_short_text_is_refused_and_with_a_target_is_a_table(write):
    write("rows.txt", "a,b\n" + "".join(f"{k},{k * k % 17 / 3}\n" for k in range(60)))
    with pytest.raises(holdsup.HoldsupError, match="needs 100,000 bytes"):
        holdsup.check("baseline", track="rows.txt", workers=0)
    report = holdsup.check("baseline", track="rows.txt", target="b", steps=2, workers=0)
    assert "reached mse" in report.summary


@pytest.mark.parametrize("track", [Friedman, lambda: Text(standard_library().text)])
def test_sizes_are_about_four_times_apart(track):
    def flops(size):
        config = TrainConfig(Workload(track().at_size(size)), holdsup.Idea(), stop_after=1)
        cost = cost_of(config, Trial({}, 0, "tuning"))
        return cost.flops * cost.steps

    small, middle, large = map(flops, (1, 4, 16))
    assert 3 < middle / small < 5 and 3 < large / middle < 5


class Mixing(nn.Module):
    def __init__(self, mix):
        super().__init__()
        self.mix = mix

    def forward(self, x):
        return self.mix(x)


MIXES = {
    "the next position": (lambda x: x.roll(-1, 1) * (torch.arange(CONTEXT) < 7)[:, None], False),
    "a mean over positions": (lambda x: x.mean(1, keepdim=True), False),
    "one late position": (lambda x: x[:, -1:] * (torch.arange(CONTEXT) == 6)[:, None], False),
    "a running sum": (lambda x: x.cumsum(1), True),
    "noise": (torch.randn_like, True),
}


@pytest.mark.slow
@pytest.mark.parametrize(("mix", "is_causal"), MIXES.values(), ids=MIXES)
def test_an_idea_that_sees_later_tokens_is_refused(mix, is_causal, corpus):
    class Swapped(holdsup.Idea):
        def model(self, base):
            base.blocks[0].attention = Mixing(mix)
            return base

    if is_causal:
        assert "reached" in holdsup.check(Swapped, track=corpus, steps=2, workers=0).summary
    else:
        with pytest.raises(holdsup.HoldsupError, match="depends on later tokens"):
            holdsup.check(Swapped, track=corpus, steps=2, workers=0)


@pytest.mark.slow
def test_a_study_names_its_text_and_its_steps(corpus, examples, tmp_path):
    report = holdsup.run(examples / "muon.py", track=corpus, steps=3, budget=34, workers=0)
    size = (tmp_path / corpus).stat().st_size
    assert report.design.data.startswith(f"corpus.txt: {size:,} bytes, SHA-256 ")
    assert report.summary.startswith("On corpus.txt v2 in 3 steps, ")
    assert [arm.cost.steps for arm in report.arms[:2]] == [3, 3]
    assert report.comparisons[0].baseline_mean < math.log(12)  # which guessing would reach
    plan = holdsup.run("baseline", track=corpus, steps=3, workers=0, dry_run=True)
    assert "that the last such study measured" in plan.summary


def test_a_new_version_of_the_track_is_another_benchmark(corpus, monkeypatch):
    def fingerprint():
        loaded = LoadedStudy(setup_of(RunOptions("baseline", track=corpus), None))
        return track_fingerprint(loaded, None, [])

    before = fingerprint()
    assert fingerprint() == before
    monkeypatch.setattr(Text, "_version", 3)
    assert fingerprint() != before


@pytest.mark.slow
def test_an_idea_may_name_the_standard_library_as_its_track(examples):
    report = holdsup.check(examples / "swiglu.py", steps=2, workers=0)
    assert "on text reached cross-entropy" in report.summary


def test_a_masked_logit_hides_no_look_at_the_next_token():
    def predict(x):
        logits = nn.functional.one_hot(x.roll(-1, 1), 9).float()
        return logits.index_fill(-1, torch.tensor([8]), -torch.inf)

    with pytest.raises(holdsup.HoldsupError, match="later tokens"):
        check_causal(predict, torch.arange(64).view(8, 8) % 7)
