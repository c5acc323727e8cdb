from functools import reduce
from pathlib import Path

import pytest

from lit_pretrain.datamodules import Dataset

PLAIN, PRETRAIN = {"finetune": "plain"}, {"pretrain": "unlabelled"}
STAGES = "methods.pretrained.stages"
BIG_KERNEL = {"class_path": "Convolutional", "init_args": {"filters": 2, "kernel": 7}}

FAULTS = [
    ("fold", 2, "fold"),
    ("labels", [], "at least one budget"),
    ("labels", [61], "61 labels were asked for"),
    ("folds", 0, "folds must be 1 or more"),
    ("only_methods", ["lrr"], "No method is named lrr. Choose from: scratch, pretrained"),
    ("topologies", ["wide"], "No network is named wide"),
    ("contrasts", [["pretrained", "linear"]], "No method is named linear"),
    ("transitions", {"pairs": []}, "at least one pair"),
    ("transitions", {"pairs": [[["a"], ["b", "z"]]]}, "No class is named z"),
    ("data", {"class_path": "own_data.Toy", "init_args": {"labels": 9}}, "Use --labels"),
    ("networks.net.batch_size", 0, "Network net needs a batch_size of 1 or more"),
    ("networks.net.layers.h1.layer", BIG_KERNEL, "Layer h1"),
    ("recipes.plain.batch_size", 0, "Recipe plain needs a batch_size of 1 or more"),
    ("recipes.plain.steps", None, "Recipe plain needs steps or epochs"),
    ("recipes.plain.model.init_args.layers", {}, "Recipe plain can't set layers"),
    (STAGES, [PRETRAIN], "must end with finetune or probe"),
    (STAGES, [PRETRAIN | PLAIN], "needs one of pretrain"),
    (STAGES, [{"finetune": "strong"}], "No recipe is named strong"),
    (STAGES, [{"probe": "plain"}], "must be a LinearProbe"),
    (STAGES, [{"reinitialise": ["h2"]}, PLAIN], "No layer of net is named h2"),
    (STAGES, [{"reinitialise": ["head"]}, PRETRAIN, PLAIN], "no head to reinitialise"),
    (STAGES, [{"pretrain": "source"}, PLAIN], "has no source domain"),
    (STAGES, [PLAIN, PRETRAIN, PLAIN], "can't be pretrained"),
]


def assert_refused(run, cause):
    assert run.status == 1 and cause in run.err, run.err
    assert not Path("study").exists()


@pytest.mark.parametrize(("setting", "value", "cause"), FAULTS, ids=[f[2] for f in FAULTS])
def test_a_bad_setting_is_named_before_any_training(tiny, compare, setting, value, cause):
    config = tiny()
    *path, key = setting.split(".")
    reduce(dict.get, path, config)[key] = value
    assert_refused(compare(config), cause)


def test_a_recipe_that_only_follows_pretraining_is_checked_too(tiny, compare):
    run = compare(tiny(), "--methods=[pretrained]", "--data.flat=true")
    assert_refused(run, "Augmentation needs images")


@pytest.mark.parametrize("split", ["val", "test"])
def test_an_empty_split_is_named_before_any_training(tiny, toy, compare, monkeypatch, split):
    whole = toy().load()
    empty = Dataset(**vars(whole) | {split: whole.val[:0]})
    monkeypatch.setattr(toy, "load", lambda _: empty)
    assert_refused(compare(tiny()), f"no {split} examples")
