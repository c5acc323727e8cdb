"""How one layer learns without labels. Plain PyTorch."""

from lit_pretrain.rules.contrastive_divergence import ContrastiveDivergence
from lit_pretrain.rules.marginalised_denoising import MarginalisedDenoising
from lit_pretrain.rules.persistent import PersistentContrastiveDivergence
from lit_pretrain.rules.rule import ClosedFormRule, GradientRule, Rule
from lit_pretrain.rules.score_matching import DenoisingScoreMatching
from lit_pretrain.rules.sparsity import Sparsity

__all__ = [
    "ClosedFormRule",
    "ContrastiveDivergence",
    "DenoisingScoreMatching",
    "GradientRule",
    "MarginalisedDenoising",
    "PersistentContrastiveDivergence",
    "Rule",
    "Sparsity",
]
