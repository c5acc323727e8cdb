"""Batch normalisation, ours and torch's, with statistics from all processes."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.autograd import Function
from torch.nn import functional as F

from lit_pretrain.layers.convolution.layout import lies_by_position, swap
from lit_pretrain.layers.precision import widest

MOMENTUM, EPSILON = 0.1, 1e-5
TORCH_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)


class BatchNorm(nn.Module):
    """What fine-tuning may put between an RBM's weights and its bias."""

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
            return _with_all_ranks(
                sums, self.mean, self.variance, self.gain, bias, MOMENTUM, EPSILON
            )
        return F.batch_norm(
            sums, self.mean, self.variance, self.gain, bias, learning, MOMENTUM, EPSILON
        )


def share_statistics(norm: Any, across_ranks: bool) -> None:
    """Switch one of torch's batch normalisations. Its SyncBatchNorm runs on GPUs only."""
    vars(norm).pop("forward", None)
    is_plain = type(norm) in TORCH_BATCH_NORMS and norm.affine and norm.track_running_stats
    if across_ranks and is_plain and norm.momentum is not None:
        norm.forward = partial(_shared_forward, norm)


def _shared_forward(norm: Any, sums: Tensor) -> Tensor:
    if not norm.training:
        outputs: Tensor = type(norm).forward(norm, sums)
        return outputs
    norm.num_batches_tracked += 1
    running = norm.running_mean, norm.running_var
    return _with_all_ranks(sums, *running, norm.weight, norm.bias, norm.momentum, norm.eps)


def _with_all_ranks(
    sums: Tensor,
    running_mean: Tensor,
    running_variance: Tensor,
    gain: Tensor,
    bias: Tensor,
    momentum: float,
    epsilon: float,
) -> Tensor:
    values = sums.movedim(1, -1).to(bias.dtype)
    rows = values.flatten(0, -2)
    variance, mean = map(widest, torch.var_mean(rows, 0, correction=0))
    own = len(rows) * torch.stack([torch.ones_like(mean), mean, variance + mean.square()])
    count, total, squares = _SumOfRanks.apply(own)
    mean = total / count
    mean, variance = mean.to(bias.dtype), (squares / count - mean.square()).to(bias.dtype)
    with torch.no_grad():
        running_mean.lerp_(mean, momentum)
        running_variance.lerp_(variance * (count / (count - 1)).to(bias.dtype), momentum)
    normalised: Tensor = (values - mean) * (gain * (variance + epsilon).rsqrt()) + bias
    return normalised.movedim(-1, 1)


class _SumOfRanks(Function):
    @staticmethod
    def forward(ctx: Any, own: Tensor) -> Tensor:
        distributed.all_reduce(total := own.clone(memory_format=torch.contiguous_format))
        return total

    @staticmethod
    def backward(ctx: Any, own: Tensor) -> Tensor:
        return _SumOfRanks.forward(ctx, own)
