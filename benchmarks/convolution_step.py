"""Convolutional steps at batch 128, through Lightning, against plain PyTorch and learnergy."""

import argparse
import logging
from typing import Any

import torch
from interleave import Stopwatch, interleave, report, whole
from learnergy.models.bernoulli import ConvRBM
from torch import nn
from torch.utils.data import TensorDataset

from lit_pretrain import FineTuner, LayerPlan, Pretrainer, training
from lit_pretrain.datamodules import Examples, Sample
from lit_pretrain.layers import Convolutional, NoisyReLU
from lit_pretrain.modules import StageModule
from lit_pretrain.rules import ContrastiveDivergence
from lit_pretrain.runtime.memory import keep_freed_memory

BATCH, STEPS = 128, 16


def sgd(parameters: Any) -> torch.optim.SGD:
    return torch.optim.SGD(parameters, lr=0.05)


def ours(stage: StageModule, data: Sample) -> float:
    stopwatch = Stopwatch()
    settings = {"accelerator": "cpu", "max_epochs": 1, "limit_val_batches": 0}
    training.train(stage, data, training.SILENT | settings | {"callbacks": [stopwatch]})
    return stopwatch.seconds


def fine_tuner() -> FineTuner:
    layers = {
        "conv1": Convolutional(48, 9, pool=2, hidden=NoisyReLU()),
        "conv2": Convolutional(48, 7, padding="full", pool=2, hidden=NoisyReLU()),
    }
    return FineTuner(layers=layers, optimizer=sgd)


def sequential(digits: Examples) -> None:
    network = nn.Sequential(
        *(nn.Conv2d(1, 48, 9), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(48, 48, 7, padding=6), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(48 * 8 * 8, 10)),
    )
    optimizer = sgd(network.parameters())
    for images, labels in digits.batches(BATCH):
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(images), labels).backward()
        optimizer.step()


def pretrainer() -> Pretrainer:
    rule = ContrastiveDivergence(reconstruction="sample")  # As learnergy's is.
    return Pretrainer({"conv1": LayerPlan(Convolutional(48, 9), rule)}, split="train")


def learnergy(digits: Examples) -> None:
    model = ConvRBM((28, 28), (9, 9), n_filters=48, learning_rate=1e-5, momentum=0.9)
    model.fit(TensorDataset(digits.inputs(), digits.labels), batch_size=BATCH, epochs=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    logging.disable(logging.INFO)
    keep_freed_memory()  # As the command line does. The rivals gain from it too.
    data = Sample(labels=BATCH * STEPS, batch_size=BATCH)
    digits = data.split("train")
    rivals = {
        "fine-tuning": lambda: ours(fine_tuner(), data),
        "nn.Sequential": whole(lambda: sequential(digits)),
        "CD-1": lambda: ours(pretrainer(), data),
        "learnergy ConvRBM": whole(lambda: learnergy(digits)),
    }
    seconds, names = interleave(rivals, options.rounds, warm_up=True), list(rivals)
    print(f"Seconds for {STEPS} steps")
    for pair in (names[:2], names[2:]):
        report({name: seconds[name] for name in pair}, pair[0], torch.get_num_threads())


if __name__ == "__main__":
    main()
