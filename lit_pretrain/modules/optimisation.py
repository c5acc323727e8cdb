"""What pretraining and fine-tuning share about their updates."""

import math
from typing import Literal

import torch
from torch import Tensor
from torch.optim import SGD, Adam, AdamW, Optimizer

Schedule = Literal["constant", "linear", "cosine", "one_cycle"]
WARM_UP = 0.2


def rate_factor(schedule: Schedule, step: int, steps: int) -> float:
    """The share of the learning rate to use at a step, counted from 0."""
    progress = min((step + 0.5) / steps, 1.0)
    match schedule:
        case "constant":
            return 1.0
        case "linear":
            return 1 - progress
        case "cosine":
            return (1 + math.cos(math.pi * progress)) / 2
        case "one_cycle" if progress < WARM_UP:
            return progress / WARM_UP
        case "one_cycle":
            return (1 + math.cos(math.pi * (progress - WARM_UP) / (1 - WARM_UP))) / 2


def fuse(optimizer: Optimizer) -> Optimizer:
    """Update each tensor in one pass over memory, where torch can and the config is silent."""
    if type(optimizer) in (SGD, Adam, AdamW):
        for group in optimizer.param_groups:
            if group["fused"] is None and not (group["foreach"] or group["differentiable"]):
                group["fused"] = all(p.device.type in ("cpu", "cuda") for p in group["params"])
    return optimizer


@torch.no_grad()
def add_decay(weight: Tensor, l1: float, l2: float) -> None:
    """Add the gradient of l1·|w| + l2·w²/2."""
    if weight.grad is not None and l1:
        weight.grad.add_(weight.sign(), alpha=l1)
    if weight.grad is not None and l2:
        weight.grad.add_(weight, alpha=l2)
