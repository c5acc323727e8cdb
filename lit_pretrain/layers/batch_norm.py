"""Batch normalisation, which fine-tuning may put between a layer's weights and its bias."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lit_pretrain.layers.convolution.layout import lies_by_position, swap


class BatchNorm(nn.Module):
    """Uses the batch's statistics in a training step only, so that a look never changes it."""

    mean: Tensor
    variance: Tensor

    def __init__(self, like: Tensor) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones_like(like))
        self.register_buffer("mean", torch.zeros_like(like))
        self.register_buffer("variance", torch.ones_like(like))

    def forward(self, sums: Tensor, bias: Tensor) -> Tensor:
        if lies_by_position(sums):
            rows = swap(sums)
            return swap(self(rows.flatten(0, 2), bias).view(rows.shape))
        # A short last batch may hold one value for each unit, which has no variance.
        learning = self.training and torch.is_grad_enabled() and sums.numel() > len(bias)
        return F.batch_norm(sums, self.mean, self.variance, self.gain, bias, learning)


def learned_tensors(module: nn.Module) -> dict[str, Tensor]:
    """All that a training step changes: the parameters, and batch normalisation's statistics."""
    tensors: dict[str, Tensor] = dict(module.named_parameters())
    for name, part in module.named_modules():
        if isinstance(part, BatchNorm):
            tensors.update(part.named_buffers(name))
    return tensors
