"""A matrix product with a bias, in whichever form is fastest."""

import torch
from torch import Tensor
from torch.nn import functional as F

# From this many examples, a product is faster with the weight on the left.
LARGE_BATCH = 64


def affine(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`F.linear`, which also takes a leading replica axis on every argument."""
    if weight.ndim == 2:
        is_plain = inputs.ndim != 2 or torch.compiler.is_compiling()
        if bias is None or is_plain or len(inputs) < LARGE_BATCH:
            return F.linear(inputs, weight, bias)
        return torch.addmm(bias.unsqueeze(1), weight, inputs.T).T
    # With the weight on the left, its gradient needs no copy, and shared inputs take one product.
    on_left = torch.is_grad_enabled() or inputs.stride(-1) != 1 or inputs.ndim == 2
    product = (weight @ inputs.mT).mT if on_left else inputs @ weight.mT
    return product if bias is None else product + bias
