"""Runs one stage, and scores its network: all that `fit` and `compare` share."""

from lit_pretrain.modules.scores import scores
from lit_pretrain.training.evaluation import evaluate
from lit_pretrain.training.trainer import SILENT, alone, join_ranks, train

__all__ = ["SILENT", "alone", "evaluate", "join_ranks", "scores", "train"]
