import pytest
import torch
from tiny_rbms import MODELS, Joint, tiny
from torch.testing import assert_close

from lit_pretrain import LayerPlan, Pretrainer
from lit_pretrain.datamodules.base import Replicas
from lit_pretrain.errors import ConfigError
from lit_pretrain.layers import Dense
from lit_pretrain.noise import Noise
from lit_pretrain.rules import ContrastiveDivergence, PersistentContrastiveDivergence, Sparsity


@pytest.mark.parametrize("name", MODELS)
def test_settled_chains_give_the_gradient_of_the_likelihood(name):
    layer = tiny(name).layers["h1"].requires_grad_()
    with torch.no_grad():
        joint = Joint(layer)
    data = joint.visible[joint.table.sum(1).multinomial(3)]
    cost = layer.free_energy(data).mean() + (-layer.free_energy(joint.visible)).logsumexp(0)
    (cost / layer.positions).backward()

    rule = PersistentContrastiveDivergence(steps=10, chains=10_000)
    rule.gradients(layer, data, Noise(0))
    for parameter, gradient in rule.gradients(layer, data, Noise(1)).items():
        assert_close(gradient, layer.get_parameter(parameter).grad, atol=0.06, rtol=0.03)


@pytest.mark.parametrize(("chains", "kept"), [(None, 10), (4, 4), (25, 25)])
def test_a_short_last_batch_leaves_the_chains_whole(train, toy, watch, chains, kept):
    plan = LayerPlan(Dense(3), PersistentContrastiveDivergence(chains=chains), epochs=2)
    sizes = watch("on_train_batch_end", lambda stage: len(stage.rules[0].state["chains"]))
    train(Pretrainer({"h1": plan}), toy(13, batch_size=10), sizes)
    assert sizes.seen == [kept] * 4


def test_layers_that_are_given_one_rule_keep_their_own_chains(train, toy, pretrainer):
    stage = train(pretrainer({"rule": PersistentContrastiveDivergence(centred=True)}), toy())
    assert [rule.state["chains"].shape[1] for rule in stage.rules] == [8, 5]


@pytest.mark.parametrize(
    "rule",
    [
        PersistentContrastiveDivergence(),
        ContrastiveDivergence(centred=True),
        ContrastiveDivergence(sparsity=Sparsity(0.1)),
    ],
)
def test_replicas_dont_share_chains_or_means(train, toy, pretrainer, rule):
    with pytest.raises(ConfigError, match="can't be trained in replicas"):
        train(pretrainer({"rule": rule}), Replicas([toy(), toy()]))
