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


def validation(scores_of: Scorer, data: DataModule) -> dict[str, Any]:
    """A refit's record takes this part from its trial, which hadn't seen those examples."""
    scores = _scores(scores_of, (val := data.split("val")).without_labels(), data)
    return {"val_error": _error(scores, val, data), "val_scores": scores.float()}


def record(
    scores_of: Scorer, data: DataModule, network: Network | None, keeps_scores: bool
) -> dict[str, Any]:
    """Without a network, the model can't be stored."""
    compact = torch.uint8 if data.num_classes < 256 else torch.int32
    train = data.split("train")[-MOST_TRAINING_EXAMPLES_SCORED:]
    test_scores = _scores(scores_of, data.split("test").without_labels(), data)
    validated = validation(scores_of, data)
    guesses = metrics.guesses(test_scores, data.dataset.regression)
    found = {
        "val_error": validated["val_error"],
        "train_error": _error(scores_of(train), train, data),
        "test_predictions": guesses.to(torch.float32 if data.dataset.regression else compact),
    }
    if not keeps_scores:
        return found
    return found | {
        "val_scores": validated["val_scores"],
        "test_scores": test_scores.float(),
        "class_offsets": network.class_offsets if network else [],
        "can_be_stored": network is not None,
    }


def _scores(scores_of: Scorer, examples: Examples, data: DataModule) -> Tensor:
    return scores_of(examples) if examples else torch.empty(0, data.num_classes)


def _error(scores: Tensor, examples: Examples, data: DataModule) -> float:
    guesses = metrics.guesses(scores, data.dataset.regression)
    return metrics.score(data.metric, guesses, examples.labels)
