from functools import partial

import pytest
import torch

from lit_pretrain.callbacks import Reinitialisation
from lit_pretrain.errors import ConfigError
from lit_pretrain.layers import Dense, Init, Standardisation
from lit_pretrain.modules import LinearProbe


@pytest.mark.parametrize("names", [["h1"], ["h2", "head"]])
def test_only_the_named_layers_change_and_only_once(classifier, toy, train, watch, weights, names):
    before, after = (watch("on_train_epoch_start", lambda s: weights(s.network)) for _ in "ab")
    train(classifier(), toy(), before, Reinitialisation(names, epoch=1), after, max_epochs=3)
    changed = [
        {key.split(".")[-2] for key in old if not torch.equal(old[key], new[key])}
        for old, new in zip(before.seen, after.seen, strict=True)
    ]
    assert changed == [set(), set(names), set()]


@pytest.mark.parametrize(
    ("init", "deviation", "peak"),
    [(None, 0.01, (3, 6)), (Init("uniform", 0.3), 0.173, (1.7, 1.75))],
)
def test_the_weights_have_the_chosen_distribution(
    classifier, toy, train, watch, weights, init, deviation, peak
):
    after = watch("on_train_epoch_start", lambda s: weights(s.network.layers["h1"]))
    train(classifier(layers={"h1": Dense(200)}), toy(), Reinitialisation(["h1"], init, 1), after)
    fresh = after.seen[1]
    assert float(fresh["weight"].std()) == pytest.approx(deviation, rel=0.05)
    assert peak[0] < fresh["weight"].abs().max() / deviation < peak[1]
    assert not fresh["hidden_bias"].any()


@pytest.mark.parametrize("optimizer", [partial(torch.optim.SGD, momentum=0.9), torch.optim.Adam])
def test_only_their_optimiser_state_is_cleared(classifier, toy, train, watch, optimizer):
    def remembered(stage):
        state = stage.trainer.optimizers[0].state
        return {
            name.split(".")[-2]
            for name, parameter in stage.network.named_parameters()
            if any(value.any() for value in state.get(parameter, {}).values())
        }

    after = watch("on_train_epoch_start", remembered)
    reset = Reinitialisation(["h1"], epoch=1)
    train(classifier(optimizer=optimizer), toy(), reset, after, max_epochs=3)
    assert after.seen[1:] == [{"h2", "head"}, {"h1", "h2", "head"}]


def test_a_new_bottom_layer_takes_input_of_another_size(classifier, toy, train, watch):
    parent = train(classifier(preprocessing=[Standardisation()]), toy()).network
    stage, data = classifier(), toy(side=4)
    stage.start_from(parent)
    upper = watch("on_train_batch_start", lambda s: s.network.layers["h2"].weight.clone())
    network = train(stage, data, Reinitialisation(["h1"]), upper).network
    images = data.split("unlabelled").inputs()
    assert torch.equal(upper.seen[0], parent.layers["h2"].weight)
    assert network(images).shape == (60, 3)
    torch.testing.assert_close(network.preprocessing[0].mean, images.mean(0))


def test_a_probes_features_cannot_change_half_way(classifier, toy, train):
    with pytest.raises(ConfigError, match="h2 can only be reset at epoch 0"):
        train(classifier(LinearProbe), toy(), Reinitialisation(["h2"], epoch=1))


def test_an_unknown_name_is_refused_before_its_epoch(classifier, toy, train):
    with pytest.raises(ConfigError, match=r"No layer is named h3.*h1, h2, head"):
        train(classifier(), toy(), Reinitialisation(["h3"], epoch=50))
