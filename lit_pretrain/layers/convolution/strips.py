from typing import Any

from torch import Tensor
from torch.autograd import Function
from torch.nn import functional as F

from lit_pretrain.layers.convolution.form import Form
from lit_pretrain.layers.convolution.layout import swap


class Strips(Form):
    """One matrix product for each row of the output: for input with few channels.

    The input is unfolded along its width alone. The patches of an output row are then a run of
    neighbouring strips, and need no copy of their own (Cho and Brand, 2017).
    """

    def up(self, visible: Tensor, weight: Tensor) -> Tensor:
        hidden: Tensor = _Up.apply(self, visible, weight)
        return swap(hidden.view(*self.geometry.maps, len(visible), self.geometry.filters))

    def down(self, hidden: Tensor, weight: Tensor) -> Tensor:
        visible: Tensor = _Down.apply(self, hidden, weight)
        return visible

    def correlate(self, visible: Tensor, hidden: Tensor) -> Tensor:
        g = self.geometry
        by_row = self.patches(visible).bmm(self.rows(hidden))
        return swap(by_row.sum(0).view(*g.kernel, g.channels, g.filters).mT)

    def patches(self, visible: Tensor) -> Tensor:
        """(output rows, values in a patch, output columns × batch), with overlapping memory."""
        g = self.geometry
        if any(g.zeros):
            (top, left), (rows, columns) = g.margin, g.zeros
            visible = F.pad(visible, (left, columns - left, top, rows - top))
        batch_last = visible.permute(2, 1, 3, 0).contiguous()
        strips = batch_last.unfold(2, g.kernel[1], g.stride[1]).permute(0, 4, 1, 2, 3)
        depth = g.kernel[1] * g.channels
        flat = strips.contiguous().view(g.padded[0] * depth, g.maps[1] * len(visible))
        return flat.unfold(0, g.kernel[0] * depth, g.stride[0] * depth).mT

    def rows(self, hidden: Tensor) -> Tensor:
        """(output rows, output columns × batch, filters)."""
        return swap(hidden).contiguous().flatten(1, 2)

    def fold(self, hidden: Tensor, weight: Tensor) -> Tensor:
        """Each output's patch of weights, added up where it lies in the input."""
        g, batch, matrix = self.geometry, len(hidden), _as_matrix(weight)
        (height, width), (top, left) = g.size, g.margin
        strips = hidden.new_zeros(g.padded[0], g.kernel[1], g.channels, g.maps[1], batch)
        for index, row in enumerate(self.rows(hidden)):
            run = strips.narrow(0, index * g.stride[0], g.kernel[0])
            run.view(len(matrix), len(row)).addmm_(matrix, row.T)
        visible = hidden.new_zeros(height, g.channels, g.padded[1], batch)
        for offset, strip in enumerate(strips[top : top + height].unbind(1)):
            visible[:, :, offset :: g.stride[1]][:, :, : g.maps[1]].add_(strip)
        return visible[:, :, left : left + width].permute(3, 1, 0, 2).contiguous()


def _as_matrix(weight: Tensor) -> Tensor:
    """(values in a patch, filters)."""
    return swap(weight).mT.flatten(0, 2).contiguous()


# Autograd would copy the overlapping patches. Each pass's derivatives are the other two passes.
class _Up(Function):
    @staticmethod
    def forward(ctx: Any, form: Strips, visible: Tensor, weight: Tensor) -> Tensor:
        ctx.form = form
        ctx.save_for_backward(visible, weight)
        patches = form.patches(visible)
        return patches.mT.bmm(_as_matrix(weight).expand(len(patches), -1, -1))

    @staticmethod
    def backward(ctx: Any, rows: Tensor) -> tuple[Tensor | None, ...]:
        (visible, weight), form = ctx.saved_tensors, ctx.form
        hidden = swap(rows.unflatten(1, (form.geometry.maps[1], len(visible))))
        return (
            None,
            form.down(hidden, weight) if ctx.needs_input_grad[1] else None,
            form.correlate(visible, hidden) if ctx.needs_input_grad[2] else None,
        )


class _Down(Function):
    @staticmethod
    def forward(ctx: Any, form: Strips, hidden: Tensor, weight: Tensor) -> Tensor:
        ctx.form = form
        ctx.save_for_backward(hidden, weight)
        return form.fold(hidden, weight)

    @staticmethod
    def backward(ctx: Any, visible: Tensor) -> tuple[Tensor | None, ...]:
        (hidden, weight), form = ctx.saved_tensors, ctx.form
        return (
            None,
            form.up(visible, weight) if ctx.needs_input_grad[1] else None,
            form.correlate(visible, hidden) if ctx.needs_input_grad[2] else None,
        )
