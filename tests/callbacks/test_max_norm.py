import pytest
import torch

from lit_pretrain.callbacks import MaxNorm
from lit_pretrain.errors import ConfigError
from lit_pretrain.layers import Convolutional, Dense, Init
from lit_pretrain.modules import LinearProbe


@pytest.mark.parametrize("names", [None, ["conv1"]])
def test_only_long_filters_shrink(classifier, toy, train, watch, weights, names):
    stage = classifier(layers={"conv1": Convolutional(8, 3), "h1": Dense(8)})
    before, after = (watch("on_train_batch_end", lambda s: weights(s.network)) for _ in "ab")
    train(stage, toy(), before, MaxNorm(1.4, names), after)
    norms = before.seen[0]["stack.conv1.weight"].flatten(1).norm(dim=1)
    assert norms.min() < 1.4 < norms.max()
    limited = [f"stack.{name}.weight" for name in names or ("conv1", "h1")]
    for old, new in zip(before.seen, after.seen, strict=True):
        torch.testing.assert_close(new, old | {key: old[key].renorm(2, 0, 1.4) for key in limited})


def test_a_waiting_layer_is_left_alone(pretrainer, toy, train, watch):
    def within(stage):
        return [bool(x.weight.norm(dim=1).max() < 0.51) for x in stage.network.layers.values()]

    after = watch("on_train_epoch_end", within)
    train(pretrainer({"init": Init(), "epochs": 1}), toy(), MaxNorm(0.5), after)
    assert after.seen == [[True, False], [True, True]]


def test_a_frozen_stack_is_left_alone(classifier, toy, train, same):
    limited = train(classifier(LinearProbe), toy(), MaxNorm(0.1))
    assert same(limited, train(classifier(LinearProbe), toy()))


def test_an_unknown_layer_is_refused(classifier, toy, train):
    with pytest.raises(ConfigError, match="No layer is named h3"):
        train(classifier(), toy(), MaxNorm(1, ["h3"]))
