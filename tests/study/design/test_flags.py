import pytest

import lit_pretrain
from lit_pretrain.errors import ConfigError


def test_a_flag_reaches_a_layer_of_a_network(tiny, graph_of):
    flags = ["--networks.net.layers.h1.lr", "1e-3", "--networks.net.layers.h1.layer.size=4"]
    plan = graph_of(tiny(), *flags).design.networks["net"].layers["h1"]
    assert (plan.lr, plan.layer.size, plan.init.scale) == (0.001, 4, 0.3)


def test_an_unknown_layer_is_named(tiny, graph_of):
    with pytest.raises(ConfigError, match=r"has no h2\. Choose from: h1"):
        graph_of(tiny(), "--networks.net.layers.h2.lr=1")


def test_fit_sends_a_study_to_compare(tiny, command):
    assert "Run it with compare" in command("fit", tiny()).err


def test_a_flag_reaches_what_was_left_out_and_takes_values_as_wandb_writes_them(tiny, graph_of):
    flags = [
        "--networks.net.layers.h1.rule.steps=3.0",
        "--networks.net.layers.h1.init.scale=None",
        "--networks.net.layers.h1.l2=1e-05",
        "--recipes.plain.callbacks.0.every=4",
        "--recipes.plain.model.head_init.scale=0.5",
    ]
    design = graph_of(tiny(), *flags).design
    plan, recipe = design.networks["net"].layers["h1"], design.recipes["plain"]
    assert (plan.rule.steps, plan.init.scale, plan.l2) == (3, None, 1e-5)
    assert (recipe.callbacks[0].every, recipe.model.head_init.scale) == (4, 0.5)
    with pytest.raises(ConfigError, match="stepz"):
        graph_of(tiny(), "--networks.net.layers.h1.rule.stepz=3")


def test_a_users_own_classes_of_every_kind_work_in_a_study(tiny, compare, command):
    layer = {
        "class_path": "own_parts.Doubled",
        "init_args": {"half": 3, "hidden": "own_parts.Spin"},
    }
    config = tiny(labels=[9], folds=1, only_methods=["pretrained"])
    config["networks"]["net"]["layers"]["h1"] |= {"layer": layer, "rule": "own_parts.Chained"}
    config["recipes"]["plain"]["model"]["class_path"] = "focal_fine_tuner.FocalFineTuner"
    config["recipes"]["plain"]["callbacks"] = ["own_parts.Shrink"]
    assert (run := compare(config)).status == 0, run.err
    layer = lit_pretrain.load("study/best").layers["h1"]
    assert (type(layer).__name__, type(layer.hidden).__name__, layer.size) == ("Doubled", "Spin", 6)
