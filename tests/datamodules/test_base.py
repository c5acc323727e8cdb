import pytest
import torch

from lit_pretrain.datamodules import Dataset, Examples
from lit_pretrain.errors import ConfigError, DataError


def rows(data, split="train"):
    return data.split(split).rows.tolist()


@pytest.mark.parametrize("labels", [3, 10, 32, 60])
def test_a_fold_is_balanced_and_part_of_any_larger_one(toy, labels):
    data = toy(labels=labels, fold=2)
    counts = data.split("train").labels.bincount()
    assert counts.sum() == len(set(rows(data))) == labels
    assert counts.max() - counts.min() <= 1
    assert rows(data) == rows(toy(fold=2))[:labels]


def test_a_fold_depends_on_its_number_and_split_seed_alone(toy):
    first = rows(toy(labels=12))
    torch.manual_seed(5)
    assert rows(toy(labels=12, batch_size=3)) == first
    assert set(rows(toy(labels=12, fold=1))) != set(first)
    assert set(rows(toy(labels=12, split_seed=1))) != set(first)


def test_an_increment_is_the_labels_after_the_earlier_ones(toy):
    increment = rows(toy(labels=30, earlier_labels=12), "increment")
    assert rows(toy(labels=12)) + increment == rows(toy(labels=30))


def test_a_variant_shares_the_data_and_draws_its_own_labels(toy):
    data = toy(labels=12)
    original, variant = rows(data), data.variant(labels=21, fold=1)
    assert variant.dataset is data.dataset
    assert rows(variant) == rows(toy(labels=21, fold=1))
    assert rows(data) == original


def test_splits_for_pretraining_have_no_labels(toy):
    data = toy(labels=12, source=toy(size=9, gain=0.1))
    for split, count in (("unlabelled", 60), ("source", 9), ("mixed", 21)):
        assert data.split(split).labels.tolist() == [-1] * count
    both = torch.cat([data.split("source").inputs(), data.split("train").inputs()])
    assert torch.equal(data.split("mixed").inputs().unique(dim=0), both.unique(dim=0))


def test_the_training_seed_follows_seed_fold_and_increment(toy):
    data = toy(earlier_labels=3)
    seeds = {data.seed_for("train"), data.seed_for("increment")}
    seeds |= {data.variant(fold=1).seed_for("train"), data.variant(seed=7).seed_for("train")}
    assert len(seeds) == 4
    assert data.variant(labels=9).seed_for("unlabelled") == data.seed_for("train")


@pytest.mark.parametrize(
    ("settings", "split", "cause"),
    [
        ({"labels": 61}, "train", "only 60"),
        ({"labels": 2}, "train", "can't cover 3 classes"),
        ({"labels": 9, "earlier_labels": 9}, "increment", "earlier_labels"),
        ({}, "source", "no source domain"),
        ({"batch_size": 0}, "train", "batch_size"),
        ({"fold": -1}, "train", "fold"),
    ],
)
def test_an_impossible_split_is_refused(toy, settings, split, cause):
    with pytest.raises(ConfigError, match=cause):
        toy(**settings).split(split)


def test_labels_that_count_from_one_are_refused():
    examples = Examples(torch.zeros(2, 3), torch.tensor([1, 2]))
    with pytest.raises(DataError, match="pool has the label 2"):
        Dataset(["a", "b"], examples, examples, examples)


def test_arrays_serve_as_tensors():
    examples = Examples(torch.ones(2, 3).numpy(), torch.tensor([1, 0]).numpy())
    assert examples.inputs().equal(torch.ones(2, 3)) and examples.labels.tolist() == [1, 0]


def test_a_missing_file_is_named(toy, monkeypatch, tmp_path):
    monkeypatch.setattr(toy, "load", lambda _: (tmp_path / "parts.npy").read_bytes())
    with pytest.raises(DataError, match=r"parts\.npy"):
        toy().split("train")
