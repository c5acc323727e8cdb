"""A finished model's record. It predicts for the test inputs, and never sees their labels."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from lit_pretrain import metrics
from lit_pretrain.datamodules import DataModule, Examples
from lit_pretrain.layers import Network
from lit_pretrain.layers.replicas import separate
from lit_pretrain.modules import Classifier, StageModule

Scorer = Callable[[Examples], Tensor]

MOST_TRAINING_EXAMPLES_SCORED = 5000


def scorer(module: StageModule, network: Network, gpu: int | None) -> Scorer:
    assert isinstance(module, Classifier)
    return partial(module.scores_of, network if gpu is None else separate(network).cuda(gpu))


def error(scores_of: Scorer, examples: Examples, data: DataModule) -> float:
    return _error(scores_of(examples), examples, data)


def record(
    scores_of: Scorer, data: DataModule, network: Network | None, keeps_scores: bool
) -> dict[str, Any]:
    """Without a network, the model can't be stored."""
    val, compact = data.split("val"), torch.uint8 if data.num_classes < 256 else torch.int32
    test_scores = _scores(scores_of, data.split("test").without_labels(), data)
    val_scores = _scores(scores_of, val.without_labels(), data)
    guesses = metrics.guesses(test_scores, data.dataset.regression)
    found = {
        "val_error": _error(val_scores, val, data),
        "train_error": error(scores_of, data.split("train")[-MOST_TRAINING_EXAMPLES_SCORED:], data),
        "test_predictions": guesses.to(torch.float32 if data.dataset.regression else compact),
    }
    if not keeps_scores:
        return found
    return found | {
        "val_scores": val_scores.float(),
        "test_scores": test_scores.float(),
        "class_offsets": network.class_offsets if network else [],
        "can_be_stored": network is not None,
    }


def _scores(scores_of: Scorer, examples: Examples, data: DataModule) -> Tensor:
    return scores_of(examples) if examples else torch.empty(0, data.num_classes)


def _error(scores: Tensor, examples: Examples, data: DataModule) -> float:
    guesses = metrics.guesses(scores, data.dataset.regression)
    return metrics.score(data.metric, guesses, examples.labels)
