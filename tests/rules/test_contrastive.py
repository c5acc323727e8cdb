import math

import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from lit_pretrain import LayerPlan, Pretrainer
from lit_pretrain.errors import ConfigError
from lit_pretrain.layers import Backbone, Competitive, Convolutional, Dense, NoisyReLU
from lit_pretrain.layers.input_format import ArrayLayout, InputFormat
from lit_pretrain.rules import Contrastive
from lit_pretrain.rules.contrastive import Projector, pair_loss
from lit_pretrain.testing import check_contract
from lit_pretrain.transforms import Augmentation, Jitter


def test_the_loss_is_the_papers_view_by_view():
    pairs = torch.randn(2, 5, 3, dtype=torch.float64)
    views, terms = [(side, n) for side in range(2) for n in range(5)], []
    for side, n in views:
        odds = {
            other: math.exp(F.cosine_similarity(pairs[side, n], pairs[other], 0) / 0.3)
            for other in views
            if other != (side, n)
        }
        terms.append(-math.log(odds[1 - side, n] / sum(odds.values())))
    assert float(pair_loss(pairs, 0.3)) == pytest.approx(sum(terms) / 10)


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (Convolutional(8, 3, hidden=NoisyReLU()), (3, 7, 9)),
        (Competitive(8, 3), (1, 7, 9)),
        (Dense(6), (5,)),
        (Backbone("test_vit", pretrained=False, size=16), (3, 7, 9)),
    ],
)
def test_it_meets_the_contract(layer, shape):
    check_contract(layer, Contrastive(), shape)


def test_large_maps_are_projected_by_their_means():
    maps, projector = torch.rand(3, 5, 30, 30), Projector((5, 30, 30), 4, 2)
    assert_close(projector(maps), projector(maps.flip(-1)))


def test_the_views_suit_the_input_unless_they_are_given(toy, train):
    def view(*described, **settings):
        [first], [second] = Contrastive().views_for(InputFormat(*described, **settings))
        assert first == second
        return first

    assert view((3, 9, 9), "bytes").colour > 0
    # Bands and floats may have units of their own, which recolouring would blend.
    for bands in (view((5, 9, 9), "bytes"), view((3, 9, 9), "raw"), view((1, 9, 9), "deep")):
        assert bands.rotation > 0 and bands.colour == 0
    sensors = view((1, 6, 90), "raw", array=ArrayLayout((6, 90)))
    assert sensors == view((9,), "table") == Jitter(0.3)
    plans = {"h1": LayerPlan(Dense(4), Contrastive(Augmentation(5)))}
    with pytest.raises(ConfigError, match="needs images"):
        train(Pretrainer(plans), toy(flat=True))


@pytest.mark.parametrize("is_greedy", [True, False])
def test_layers_learn_in_turn_or_together(toy, train, watch, is_greedy):
    def plan(**settings):
        layer = Dense(16, NoisyReLU(), NoisyReLU())
        return LayerPlan(layer, Contrastive([Jitter(0.1)]), 8, optimizer="adam", **settings)

    lower = plan() if is_greedy else LayerPlan(plan().layer)
    stage = Pretrainer({"h1": lower, "h2": plan(from_layer=None if is_greedy else "h1")})
    losses = watch("on_train_batch_end", lambda m: m.rule_of["h2"].latest_loss)
    bottoms = watch("on_train_batch_end", lambda m: m.network.layers["h1"].weight.clone())
    train(stage, toy(), losses, bottoms)
    assert sum(losses.seen[-3:]) < 0.8 * sum(losses.seen[-24:-21])
    assert torch.equal(*bottoms.seen[-2:]) == is_greedy
    assert "loss_h2" in stage.trainer.callback_metrics


def test_it_continues_a_backbone_from_its_outside_weights(toy, train, watch, weights, tiny_weights):
    backbone = Backbone("test_resnet", tiny_weights("test_resnet"), size=16)
    stage = Pretrainer({"net": LayerPlan(backbone, Contrastive(), optimizer="adam", lr=1e-4)})
    start = watch("on_train_start", lambda module: weights(module.network))
    first = "stack.net.module.conv1.0.weight"
    moved = train(stage, toy(), start).network.state_dict()[first] - start.seen[0][first]
    assert 0 < moved.abs().max() < 1e-3
    assert stage.sources().outside_weights and stage.sources().is_treatment(about_transfer=False)
