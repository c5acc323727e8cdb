"""What a GPU needs of a step, checked on whichever device there is."""

import pytest
import torch
from pytorch_lightning import Callback
from torch.utils._python_dispatch import TorchDispatchMode

from lit_pretrain.layers import (
    Convolutional,
    Dense,
    Gaussian,
    NoisyReLU,
    PatchWhitening,
    ProbabilisticMaxPooling,
)
from lit_pretrain.modules import Augmentation, FineTuner, LayerPlan, Patches, Pretrainer
from lit_pretrain.rules import (
    ContrastiveDivergence,
    DenoisingScoreMatching,
    PersistentContrastiveDivergence,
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


@pytest.mark.parametrize("make", [pretraining, generative, fine_tuning])
def test_a_step_reads_no_value_back(make, train, toy):
    operators = Operators()
    train(make(), toy(), operators)
    assert "bmm" in operators.names and not operators.names & set(READS_BACK)


@pytest.mark.parametrize("make", [pretraining, generative, fine_tuning])
def test_mixed_precision_learns_nearly_the_same_single_precision_weights(make, train, toy):
    exact, mixed = (
        train(make(), toy(), precision=precision).network for precision in ("32-true", "bf16-mixed")
    )
    for ours, theirs in zip(mixed.parameters(), exact.parameters(), strict=True):
        assert ours.dtype == torch.float32 and (ours - theirs).abs().max() < 0.02
    assert not torch.equal(next(mixed.parameters()), next(exact.parameters()))
