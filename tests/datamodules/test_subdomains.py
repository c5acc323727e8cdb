import pytest
import torch

from lit_pretrain.datamodules import Subdomains
from lit_pretrain.errors import ConfigError


def test_the_target_is_labelled_by_place_in_its_list(toy):
    whole = toy(kinds=5)
    data = Subdomains(whole, ["d", "b"])
    assert (data.classes, data.source_classes) == (["d", "b"], ["a", "c", "e"])
    for split, count in (("train", 24), ("val", 18), ("test", 12)):
        examples = data.split(split)
        assert len(examples) == count
        assert torch.equal(torch.tensor([3, 1])[examples.labels], examples.rows % 5)


def test_the_source_is_the_first_of_each_class_in_turn_without_labels(toy):
    data = Subdomains(toy(kinds=5), ["d", "b"], ["a", "e"], per_class=3)
    assert data.split("source").rows.tolist() == [0, 4, 5, 9, 10, 14]
    assert data.split("source").labels.tolist() == [-1] * 6
    assert data.split("unlabelled").rows.tolist() == [1, 3, 6, 8, 11, 13]
    assert len(data.split("mixed")) == 12


def test_source_labels_change_no_weight(pretrainer, toy, train, same):
    def pretrained(source):
        return train(pretrainer(split="source"), toy(source=source))

    scrambled = toy(size=30)
    scrambled.dataset.pool.labels.random_(3)
    assert same(pretrained(toy(size=30)), pretrained(scrambled))
    assert not same(pretrained(toy(size=30)), pretrained(toy(size=30, gain=0.5)))


def test_each_task_has_its_own_seed(toy):
    first, second = (Subdomains(toy(), target) for target in (["a", "b"], ["b", "c"]))
    assert first.seed_for("train") != second.seed_for("train")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([["a"]], "two classes"),
        ([["a", "z"]], "No class is named z"),
        ([["a", "b"], ["b"]], "b is listed twice"),
        ([["a", "b"], None, 21], "only 20"),
        ([["a", "b", "c"]], "no source domain"),
    ],
)
def test_an_impossible_division_is_refused(toy, arguments, cause):
    with pytest.raises(ConfigError, match=cause):
        Subdomains(toy(), *arguments).split("source")
