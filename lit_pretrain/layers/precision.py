"""Double precision, which Apple's GPUs lack."""

from torch import Tensor


def widest(tensor: Tensor) -> Tensor:
    """On its own device, as precise as that allows."""
    return tensor.float() if tensor.is_mps else tensor.double()


def as_double(tensor: Tensor) -> Tensor:
    """In double precision, on the CPU if its own device has none."""
    return (tensor.cpu() if tensor.is_mps else tensor).double()
