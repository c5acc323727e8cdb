import pytest

from lit_pretrain.layers import Dense
from lit_pretrain.modules import LayerPlan, Pretrainer


@pytest.mark.parametrize(("min_steps", "updates"), [(0, 6), (6, 6), (7, 9), (12, 12)])
def test_whole_epochs_are_added_to_that_layer_alone(train, toy, watch, min_steps, updates):
    plans = {"h1": LayerPlan(Dense(8), epochs=2, min_steps=min_steps), "h2": LayerPlan(Dense(5))}
    layers = watch("on_train_batch_end", lambda module: module.layer_name)
    train(Pretrainer(plans), toy(), layers)
    assert layers.seen == ["h1"] * updates + ["h2"] * 3


def test_it_equals_asking_for_those_epochs_with_the_schedule_too(pretrainer, train, toy, same):
    by_steps = train(pretrainer({"min_steps": 10, "schedule": "linear"}), toy())
    by_epochs = train(pretrainer({"epochs": 4, "schedule": "linear"}), toy())
    assert same(by_steps.network, by_epochs.network)


def test_it_counts_the_batches_of_the_split_in_training(pretrainer, train, toy, watch):
    layers = watch("on_train_batch_end", lambda module: module.layer_name)
    train(pretrainer({"min_steps": 5}, split="train"), toy(labels=20), layers)
    assert layers.seen == ["h1"] * 5 + ["h2"] * 5


def test_lightnings_default_of_1000_epochs_cuts_no_layer_short(train, toy, watch):
    layers = watch("on_train_batch_end", lambda module: module.layer_name)
    plans = {"h1": LayerPlan(Dense(2), min_steps=1001)}
    train(Pretrainer(plans, split="train"), toy(labels=20), layers)
    assert len(layers.seen) == 1001
