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

    def up(self, inputs: Tensor, weight: Tensor) -> Tensor:
        outputs: Tensor = _Up.apply(self, inputs, weight)
        return swap(outputs.view(*self.geometry.maps, len(inputs), self.geometry.filters))

    def down(self, outputs: Tensor, weight: Tensor) -> Tensor:
        inputs: Tensor = _Down.apply(self, outputs, weight)
        return inputs

    def correlate(self, inputs: Tensor, outputs: Tensor) -> Tensor:
        g = self.geometry
        by_row = self.patches(inputs).bmm(self.rows(outputs))
        return swap(by_row.sum(0).view(*g.kernel, g.channels, g.filters).mT)

    def patches(self, inputs: Tensor) -> Tensor:
        """(output rows, values in a patch, output columns × batch), with overlapping memory."""
        g = self.geometry
        if any(g.zeros):
            (top, left), (rows, columns) = g.margin, g.zeros
            inputs = F.pad(inputs, (left, columns - left, top, rows - top))
        batch_last = inputs.permute(2, 1, 3, 0).contiguous()
        strips = batch_last.unfold(2, g.kernel[1], g.stride[1]).permute(0, 4, 1, 2, 3)
        depth = g.kernel[1] * g.channels
        flat = strips.contiguous().view(g.padded[0] * depth, g.maps[1] * len(inputs))
        return flat.unfold(0, g.kernel[0] * depth, g.stride[0] * depth).mT

    def rows(self, outputs: Tensor) -> Tensor:
        """(output rows, output columns × batch, filters)."""
        return swap(outputs).contiguous().flatten(1, 2)

    def scatter(self, outputs: Tensor, weight: Tensor) -> Tensor:
        """Each output's patch of weights, added up where it lies in the input."""
        g, batch, matrix = self.geometry, len(outputs), _as_matrix(weight)
        (height, width), (top, left) = g.size, g.margin
        strips = outputs.new_zeros(g.padded[0], g.kernel[1], g.channels, g.maps[1], batch)
        for index, row in enumerate(self.rows(outputs)):
            run = strips.narrow(0, index * g.stride[0], g.kernel[0])
            run.view(len(matrix), len(row)).addmm_(matrix, row.T)
        inputs = outputs.new_zeros(height, g.channels, g.padded[1], batch)
        for offset, strip in enumerate(strips[top : top + height].unbind(1)):
            inputs[:, :, offset :: g.stride[1]][:, :, : g.maps[1]].add_(strip)
        return inputs[:, :, left : left + width].permute(3, 1, 0, 2).contiguous()


def _as_matrix(weight: Tensor) -> Tensor:
    """(values in a patch, filters)."""
    return swap(weight).mT.flatten(0, 2).contiguous()


# Autograd would copy the overlapping patches. Each pass's derivatives are the other two passes.
class _Up(Function):
    @staticmethod
    def forward(ctx: Any, form: Strips, inputs: Tensor, weight: Tensor) -> Tensor:
        ctx.form = form
        ctx.save_for_backward(inputs, weight)
        patches = form.patches(inputs)
        return patches.mT.bmm(_as_matrix(weight).expand(len(patches), -1, -1))

    @staticmethod
    def backward(ctx: Any, rows: Tensor) -> tuple[Tensor | None, ...]:
        (inputs, weight), form = ctx.saved_tensors, ctx.form
        outputs = swap(rows.unflatten(1, (form.geometry.maps[1], len(inputs))))
        return (
            None,
            form.down(outputs, weight) if ctx.needs_input_grad[1] else None,
            form.correlate(inputs, outputs) if ctx.needs_input_grad[2] else None,
        )


class _Down(Function):
    @staticmethod
    def forward(ctx: Any, form: Strips, outputs: Tensor, weight: Tensor) -> Tensor:
        ctx.form = form
        ctx.save_for_backward(outputs, weight)
        return form.scatter(outputs, weight)

    @staticmethod
    def backward(ctx: Any, inputs: Tensor) -> tuple[Tensor | None, ...]:
        (outputs, weight), form = ctx.saved_tensors, ctx.form
        return (
            None,
            form.up(inputs, weight) if ctx.needs_input_grad[1] else None,
            form.correlate(inputs, outputs) if ctx.needs_input_grad[2] else None,
        )
