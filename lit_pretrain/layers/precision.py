"""The precisions that a device has. Apple's GPUs lack double, and many processors bfloat16."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor


def widest(tensor: Tensor) -> Tensor:
    """On its own device, as precise as that allows."""
    return tensor.float() if tensor.is_mps else tensor.double()


def as_double(tensor: Tensor) -> Tensor:
    """In double precision, on the CPU if its own device has none."""
    return (tensor.cpu() if tensor.is_mps else tensor).double()


def product_type(tensor: Tensor) -> torch.dtype:
    """What a matrix product or a convolution of it is computed in, with or without autocast."""
    kind = tensor.device.type
    return torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else tensor.dtype


def has_bfloat16(device: torch.device) -> bool:
    """In hardware. Where it is only emulated, it is far slower than single precision."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    if device.type != "cpu" or not torch.cpu._is_avx512_bf16_supported():
        return False
    # oneDNN does the work, and ONEDNN_MAX_CPU_ISA can hold it to older instructions.
    return bool(
        torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


def fast_precision(device: torch.device) -> AbstractContextManager[object]:
    """Computes in bfloat16 where that is faster, unless a precision has been chosen already."""
    if has_bfloat16(device) and not torch.is_autocast_enabled(device.type):
        return torch.autocast(device.type, torch.bfloat16)
    return nullcontext()
