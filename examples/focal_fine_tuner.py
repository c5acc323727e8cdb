"""A module of your own, which changes only the loss.

From this folder:
lit-pretrain fit --config sample/finetune --model focal_fine_tuner.FocalFineTuner --model.focus 1
"""

from typing import Any

from torch import Tensor
from torch.nn import functional as F

from lit_pretrain import FineTuner


class FocalFineTuner(FineTuner):
    """Gives examples that are already right less weight (Lin et al., 2017).

    Args:
        focus: With 0, the loss is the plain cross-entropy.
    """

    def __init__(self, focus: float = 2.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.focus = focus

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        surprise = F.cross_entropy(outputs, labels, reduction="none")
        doubt = (1 - (-surprise).exp()).clamp(min=1e-6)
        return (doubt**self.focus * surprise).mean()
