"""What the tests run in processes of their own."""

import os
import sys
import threading
from functools import partial
from pathlib import Path

import torch
from denoising_autoencoder import DenoisingAutoencoder
from own_data import BoltsStyle, Toy
from own_parts import Chained, Consistent, Normalised
from pytorch_lightning import Callback, Trainer
from resnet import ResNet18
from torchmetrics.classification import MulticlassAUROC, MulticlassCohenKappa

from lit_pretrain import FineTuner, LayerPlan, LinearProbe, Pretrainer, cli, training
from lit_pretrain.callbacks import (
    MaxNorm,
    MomentumRamp,
    Monitor,
    OnlineProbe,
    Reinitialisation,
    Rollback,
)
from lit_pretrain.datamodules.examples import digest
from lit_pretrain.layers import (
    Backbone,
    Competitive,
    Convolutional,
    Dense,
    Gaussian,
    NoisyReLU,
    ProbabilisticMaxPooling,
    Standardisation,
)
from lit_pretrain.modules import Augmentation, PropagatedProbe, RidgeProbe, SelfTrainer
from lit_pretrain.noise import Noise
from lit_pretrain.rules import (
    Contrastive,
    ContrastiveDivergence,
    DenoisingScoreMatching,
    MarginalisedDenoising,
    PersistentContrastiveDivergence,
    SoftHebb,
    Sparsity,
)


def start(work, arguments, environment, folder, log):
    os.setsid()
    os.environ.update(environment)
    os.chdir(folder)
    torch.set_num_threads(1)
    with Path(log).open("w", buffering=1) as sys.stdout:
        sys.stderr = sys.stdout
        try:
            globals()[work](*arguments)
        except Exception:
            sys.excepthook(*sys.exc_info())
            sys.exit(1)
        finally:
            sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
            # Exit as an interpreter does. Multiprocessing would first wait for joblib's idle
            # workers, which only this sends away.
            threading._shutdown()


def command(*arguments):
    cli.main(arguments)


def pretrainer(layer, rule):
    plans = {"h1": LayerPlan(layer, rule, epochs=2), "h2": LayerPlan(Dense(3), epochs=2)}
    steps = [Standardisation()] if isinstance(layer.visible, Gaussian) else []
    return Pretrainer(plans, steps), [MomentumRamp(), MaxNorm(0.5), OnlineProbe(), Monitor()]


def alone(layer, rule, **plan):
    return Pretrainer({"h1": LayerPlan(layer, rule, epochs=2, **plan)}), []


def classifier(kind, layers=None, **settings):
    layers = layers or {"conv1": Convolutional(8, 3, pool=2, hidden=NoisyReLU()), "h2": Dense(5)}
    optimizer = partial(torch.optim.SGD, lr=0.3, momentum=0.9)
    stage = kind(layers=layers, preprocessing=[Standardisation()], optimizer=optimizer, **settings)
    return stage, [Reinitialisation(["head"], epoch=1), Rollback(unit="batch")]


CASES = {
    "cd": lambda: pretrainer(Convolutional(8, 3), ContrastiveDivergence(2, "sample", dropout=0.1)),
    "dsm": lambda: pretrainer(Dense(6, Gaussian(learn_sigma=True)), DenoisingScoreMatching(1.0)),
    "msda": lambda: pretrainer(Dense(visible=Gaussian()), MarginalisedDenoising()),
    "example": lambda: pretrainer(Dense(6), DenoisingAutoencoder()),
    "chains": lambda: pretrainer(Dense(6), Chained()),
    "pcd": lambda: pretrainer(Dense(6), PersistentContrastiveDivergence(2, centred=True)),
    "sparse pooling": lambda: pretrainer(
        Convolutional(8, 3, pool=2, hidden=ProbabilisticMaxPooling()),
        ContrastiveDivergence(sparsity=Sparsity(0.1)),
    ),
    "fine-tuner": lambda: classifier(FineTuner, dropout=0.1, augmentation=Augmentation(shift=0.1)),
    "batch norm": lambda: classifier(FineTuner, batch_norm=True),
    "probe": lambda: classifier(LinearProbe),
    "torch's batch norm": lambda: classifier(FineTuner, {"h1": Normalised()}),
    "hebbian": lambda: alone(Competitive(8, 3, pool=2, grid=2), SoftHebb(), momentum=0),
    "contrastive": lambda: alone(Normalised(), Contrastive(width=8, size=4)),
    "self-trainer": lambda: classifier(
        SelfTrainer, batch_norm=True, unlabelled_batch=8, threshold=0.4, propagated=0.4
    ),
    "propagation": lambda: (PropagatedProbe(layers={"h1": Competitive(4, 3)}), []),
    "drawn": lambda: classifier(Consistent),
}


class FixedNoise(Callback):
    """Every draw is one number, so it doesn't matter which rank has which example."""

    def on_train_batch_start(self, trainer, module, *_):
        module.step_noise._draw = lambda like, _: torch.full_like(like, 0.4)


def settings(ranks):
    several = {"devices": ranks, "strategy": "ddp"} if ranks > 1 else {}
    return training.SILENT | {"accelerator": "cpu", "num_sanity_val_steps": 0} | several


def weights(case, ranks, size, fixed):
    stage, callbacks = CASES[case]()
    length = {} if isinstance(stage, Pretrainer) else {"max_epochs": 2}
    own = {"callbacks": callbacks + [FixedNoise()] * fixed, "precision": "64-true", **length}
    labels = 12 if case == "propagation" else None  # It leaves the labelled out of its pool.
    data = Toy(size, batch_size=20 // ranks, labels=labels).variant(seed=1)
    training.train(stage, data, settings(ranks) | own)
    return stage


def scores(ranks):
    """On 45 examples, by our own loader and by torch's sampler."""
    found = {}
    for data in (Toy(), BoltsStyle()):
        torch.manual_seed(3)
        data.prepare_data()
        metrics = {"kappa": MulticlassCohenKappa(3), "area": MulticlassAUROC(3)}
        stage = FineTuner(layers={"h1": Dense(5)}, metrics=metrics)
        data.test_dataloader = (
            data.val_dataloader if isinstance(data, BoltsStyle) else partial(small_batches, data)
        )
        [found[type(data).__name__]] = Trainer(**settings(ranks)).test(stage, data, verbose=False)
    return found


def small_batches(data):
    loader = data.val_dataloader()
    loader.batch_size = 7
    return loader


def every_case():
    """As one of two ranks. The last step has 7 examples in one size, and 21 in the other."""
    rank, found = os.environ["RANK"], {"scores": scores(2)}
    for case in CASES:
        stage = weights(case, 2, 47, fixed=False)
        found[case] = stage.state_dict()
        found[case, "noise"] = Noise(stage.step_noise.seeds).uniform(torch.empty(4))
        found[case, "state"] = getattr(stage, "rules", [stage])[0].__dict__.get("state")
        found[case, "fixed"] = weights(case, 2, 47, fixed=True).state_dict()
    resnet = FineTuner(layers={"resnet": ResNet18()}, optimizer=partial(torch.optim.SGD, lr=0.01))
    own = {"callbacks": [Rollback()], "max_steps": 2}
    training.train(resnet, Toy(batch_size=10).variant(seed=1), settings(2) | own)
    found["resnet"] = digest(*resnet.state_dict().values())
    for name in ("test_vit", "test_resnet"):
        probe = RidgeProbe(layers={"net": Backbone(name, pretrained=False, size=16, depths=2)})
        training.train(probe, Toy(20, batch_size=5).variant(seed=1), settings(2) | {"max_steps": 1})
        (tuner := FineTuner()).start_from(probe.network)
        training.train(tuner, Toy(20, batch_size=5).variant(seed=1), settings(2) | {"max_steps": 3})
        found[name] = [digest(*stage.state_dict().values()) for stage in (probe, tuner)]
    found["odd one"] = weights("batch norm", 2, 41, fixed=False).state_dict()
    torch.save(found, f"rank{rank}.pt")
