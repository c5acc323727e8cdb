"""Batch normalisation, which fine-tuning may put between a layer's weights and its bias."""

from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.autograd import Function
from torch.nn import functional as F

from lit_pretrain.layers.convolution.layout import lies_by_position, swap
from lit_pretrain.layers.precision import widest

MOMENTUM, EPSILON = 0.1, 1e-5


class BatchNorm(nn.Module):
    """Uses the batch's statistics in a training step only, so that a look never changes it."""

    mean: Tensor
    variance: Tensor
    across_ranks = False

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
        if self.across_ranks and self.training and torch.is_grad_enabled():
            return self._with_all_ranks(sums, bias)
        return F.batch_norm(
            sums, self.mean, self.variance, self.gain, bias, learning, MOMENTUM, EPSILON
        )

    def _with_all_ranks(self, sums: Tensor, bias: Tensor) -> Tensor:
        """torch's SyncBatchNorm runs on GPUs only."""
        values = sums.movedim(1, -1).to(bias.dtype)
        rows = values.flatten(0, -2)
        variance, mean = map(widest, torch.var_mean(rows, 0, correction=0))
        own = len(rows) * torch.stack([torch.ones_like(mean), mean, variance + mean.square()])
        count, total, squares = _SumOfRanks.apply(own)
        mean = total / count
        mean, variance = mean.to(bias.dtype), (squares / count - mean.square()).to(bias.dtype)
        with torch.no_grad():
            self.mean.lerp_(mean, MOMENTUM)
            self.variance.lerp_(variance * (count / (count - 1)).to(bias.dtype), MOMENTUM)
        normalised: Tensor = (values - mean) * (self.gain * (variance + EPSILON).rsqrt()) + bias
        return normalised.movedim(-1, 1)


class _SumOfRanks(Function):
    @staticmethod
    def forward(ctx: Any, own: Tensor) -> Tensor:
        distributed.all_reduce(total := own.clone(memory_format=torch.contiguous_format))
        return total

    @staticmethod
    def backward(ctx: Any, own: Tensor) -> Tensor:
        return _SumOfRanks.forward(ctx, own)


def learned_tensors(module: nn.Module) -> dict[str, Tensor]:
    """All that a training step changes: the parameters, and batch normalisation's statistics."""
    tensors: dict[str, Tensor] = dict(module.named_parameters())
    for name, part in module.named_modules():
        if isinstance(part, BatchNorm):
            tensors.update(part.named_buffers(name))
    return tensors
