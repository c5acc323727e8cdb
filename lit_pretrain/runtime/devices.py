"""Which devices really work on this machine."""

import os

import torch
from pytorch_lightning.accelerators import Accelerator

from lit_pretrain.errors import require


def working_gpus() -> int:
    """How many CUDA devices there are, if their driver can run this build of torch."""
    # Lightning has torch ask NVML, which counts a GPU whose driver is too old. This stays off,
    # since optimisers and Lightning itself call CUDA where it seems to be, even to train on a CPU.
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "0"
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def choose(accelerator: str | Accelerator) -> str | Accelerator:
    """With `auto` settled. Apple's GPU lacks operators, so it is used only when asked for."""
    has_cuda = working_gpus() > 0
    if accelerator == "auto":
        return "cuda" if has_cuda else "cpu"
    if accelerator == "gpu":
        accelerator = "mps" if torch.backends.mps.is_available() else "cuda"
    require(
        has_cuda or accelerator != "cuda",
        "There is no CUDA device, or its driver is too old for this build of torch. "
        "Set the accelerator to auto or cpu.",
    )
    return accelerator
