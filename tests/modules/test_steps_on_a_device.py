"""What a GPU needs of a step, checked on whichever device there is."""

import pytest
import torch
from pytorch_lightning import Callback
from torch.utils._python_dispatch import TorchDispatchMode

from lit_pretrain.layers import (
    Competitive,
    Convolutional,
    Dense,
    Gaussian,
    NoisyReLU,
    PatchWhitening,
    ProbabilisticMaxPooling,
)
from lit_pretrain.modules import (
    Augmentation,
    FineTuner,
    LayerPlan,
    Patches,
    Pretrainer,
    SelfTrainer,
)
from lit_pretrain.rules import (
    Contrastive,
    ContrastiveDivergence,
    DenoisingScoreMatching,
    PersistentContrastiveDivergence,
    SoftHebb,
    Sparsity,
)

READS_BACK = ("_local_scalar_dense", "nonzero", "masked_select", "unique", "is_nonzero", "equal")


def pretraining():
    learned = Gaussian(0.5, learn_sigma=True, energy="denoising")
    bottom = Convolutional(8, 3, hidden=NoisyReLU(), visible=learned)
    top = Convolutional(4, 2, hidden=NoisyReLU(), visible=NoisyReLU())
    plans = {
        "conv1": LayerPlan(bottom, DenoisingScoreMatching(0.5), lr=1e-3, patches=Patches(4)),
        "conv2": LayerPlan(top, ContrastiveDivergence(dropout=0.1), schedule="linear", l1=0.1),
    }
    return Pretrainer(plans, [PatchWhitening(3)])


def generative():
    rule = PersistentContrastiveDivergence(centred=True, sparsity=Sparsity(0.1))
    bottom = Convolutional(8, 3, pool=2, hidden=ProbabilisticMaxPooling())
    return Pretrainer({"conv1": LayerPlan(bottom, rule), "h2": LayerPlan(Dense(4), rule)})


def fine_tuning():
    return FineTuner(
        layers={"conv1": Convolutional(8, 3, pool=2, hidden=NoisyReLU())},
        augmentation=Augmentation(rotation=5, flip=True, colour=0.1),
        dropout=0.1,
        batch_norm=True,
        schedule="cosine",
    )


def two_rules():
    bottom = LayerPlan(Competitive(8, 3), SoftHebb(), lr=1e-3, momentum=0)
    return Pretrainer({"conv1": bottom, "h2": LayerPlan(Competitive(4), Contrastive(), lr=1e-3)})


def self_training():
    layers = {"conv1": Convolutional(8, 3, pool=2, hidden=NoisyReLU())}
    return SelfTrainer(layers=layers, batch_norm=True, propagated=0.5)


class Operators(TorchDispatchMode, Callback):
    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.names.add(operator.overloadpacket.__name__)
        return operator(*args, **kwargs or {})

    def on_train_batch_start(self, *_):
        self.__enter__()

    def on_train_batch_end(self, *_):
        self.__exit__(None, None, None)


@pytest.mark.parametrize("make", [pretraining, generative, fine_tuning, two_rules, self_training])
def test_a_step_reads_no_value_back(make, train, toy):
    operators = Operators()
    train(make(), toy(), operators)
    assert "bmm" in operators.names and not operators.names & set(READS_BACK)


@pytest.mark.parametrize("make", [pretraining, generative, fine_tuning, two_rules, self_training])
def test_mixed_precision_learns_nearly_the_same_single_precision_weights(make, train, toy):
    exact, mixed = (
        train(make(), toy(), precision=precision).network for precision in ("32-true", "bf16-mixed")
    )
    for ours, theirs in zip(mixed.parameters(), exact.parameters(), strict=True):
        assert ours.dtype == torch.float32 and (ours - theirs).abs().max() < 0.02
    assert not torch.equal(next(mixed.parameters()), next(exact.parameters()))
