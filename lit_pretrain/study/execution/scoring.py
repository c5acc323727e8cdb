"""A finished model's record. It predicts for the test inputs, and never sees their labels."""

from typing import Any

import torch

from lit_pretrain import metrics, training
from lit_pretrain.datamodules import DataModule, Examples
from lit_pretrain.layers import Network
from lit_pretrain.layers.replicas import separate
from lit_pretrain.rivals import Guesser

MOST_TRAINING_EXAMPLES_SCORED = 5000


def guesser(network: Network, gpu: int | None) -> Guesser:
    scored = (network if gpu is None else separate(network).cuda(gpu)).eval()
    return lambda examples: metrics.guesses(training.scores(scored, examples), scored.regression)


def error(guess: Guesser, examples: Examples, data: DataModule) -> float:
    return metrics.score(data.metric, guess(examples), examples.labels)


def record(guess: Guesser, data: DataModule) -> dict[str, Any]:
    compact = torch.uint8 if data.num_classes < 256 else torch.int32
    predictions = guess(data.split("test").without_labels())
    return {
        "val_error": error(guess, data.split("val"), data),
        "train_error": error(guess, data.split("train")[-MOST_TRAINING_EXAMPLES_SCORED:], data),
        "test_predictions": predictions.to(torch.float32 if data.dataset.regression else compact),
    }
