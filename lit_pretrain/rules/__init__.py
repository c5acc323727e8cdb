"""How one layer learns without labels. Plain PyTorch."""

from lit_pretrain.rules.contrastive import Contrastive
from lit_pretrain.rules.rbm.base import ClosedFormRule, GradientRule
from lit_pretrain.rules.rbm.contrastive_divergence import ContrastiveDivergence
from lit_pretrain.rules.rbm.marginalised_denoising import MarginalisedDenoising
from lit_pretrain.rules.rbm.persistent import PersistentContrastiveDivergence
from lit_pretrain.rules.rbm.score_matching import DenoisingScoreMatching
from lit_pretrain.rules.rbm.sparsity import Sparsity
from lit_pretrain.rules.rule import Rule, SolvedRule, UpdateRule
from lit_pretrain.rules.soft_hebb import SoftHebb

__all__ = [
    "ClosedFormRule",
    "Contrastive",
    "ContrastiveDivergence",
    "DenoisingScoreMatching",
    "GradientRule",
    "MarginalisedDenoising",
    "PersistentContrastiveDivergence",
    "Rule",
    "SoftHebb",
    "SolvedRule",
    "Sparsity",
    "UpdateRule",
]
