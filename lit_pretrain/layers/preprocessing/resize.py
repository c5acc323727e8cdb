import torch
from torch import Tensor

from lit_pretrain.errors import require
from lit_pretrain.layers.part import Shape, format_shape
from lit_pretrain.layers.preprocessing.steps import Preprocessing

LARGEST_SIDE = 1024


class Resize(Preprocessing):
    """Stretches images to another size, by antialiased bicubic interpolation.

    It is two matrix products, which every export computes as we do.

    Args:
        size: The side of a square, or a height and a width.
        crop: The share of each side that is kept, around the centre.
    """

    rows: Tensor
    columns: Tensor

    def __init__(self, size: int | list[int], crop: float = 1.0) -> None:
        super().__init__()
        self.size = (size, size) if isinstance(size, int) else tuple(size)
        require(
            len(self.size) == 2 and 1 <= min(self.size) <= max(self.size) <= LARGEST_SIDE,
            f"A size is one or two numbers from 1 to {LARGEST_SIDE:,}, not {size}.",
        )
        require(0 < crop <= 1, f"crop is a share of the side, above 0 and up to 1, not {crop}.")
        self.crop = crop

    @property
    def output_shape(self) -> Shape:
        return self.shape[0], *self.size

    def build(self, shape: Shape) -> None:
        require(len(shape) == 3, f"Resize takes images, but its input is {format_shape(shape)}.")
        super().build(shape)
        for name, old, new in zip(("rows", "columns"), shape[1:], self.size, strict=True):
            self.register_buffer(name, torch.empty(new, old), persistent=False)
        self.crop_to(self.crop)

    def crop_to(self, share: float) -> None:
        self.crop = share
        for matrix in (self.rows, self.columns):
            new, old = matrix.shape
            margin = min(round(old * (1 - share) / 2), (old - 1) // 2)
            matrix.zero_()[:, margin : old - margin] = _bicubic(old - 2 * margin, new)

    def forward(self, inputs: Tensor) -> Tensor:
        if self.crop == 1 and tuple(inputs.shape[-2:]) == self.size:
            return inputs
        return self.rows.to(inputs.dtype) @ inputs @ self.columns.to(inputs.dtype).T


def _bicubic(old: int, new: int) -> Tensor:
    """(new, old): Keys's kernel, as wide as a new pixel where that is wider than an old one."""
    step = old / new
    centres = step * (torch.arange(new, dtype=torch.float64) + 0.5)
    gaps = (torch.arange(old) + 0.5 - centres[:, None]).abs() / max(step, 1)
    near, far = (1.5 * gaps - 2.5) * gaps**2 + 1, -0.5 * (gaps - 1) * (gaps - 2) ** 2
    weights = near.where(gaps < 1, far).where(gaps < 2, 0)
    return weights / weights.sum(1, keepdim=True)
