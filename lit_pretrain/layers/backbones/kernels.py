"""Faster routes to operations that torch computes slowly on x86 processors.

A route takes the arguments of the function that it stands in for. Where it has no advantage, it
gives None.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module, Parameter
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from lit_pretrain.layers.backbones.depthwise import depthwise
from lit_pretrain.layers.precision import has_bfloat16, product_type

# oneDNN's own depthwise gradient is faster for narrower kernels, and for larger maps in float32.
NARROWEST_KERNEL, MOST_POSITIONS = 5, 32 * 32
# Unfused attention holds a weight for each pair of tokens.
MOST_TOKENS = 1025

_packed: ContextVar[dict[object, Tensor] | None] = ContextVar("packed", default=None)


def fast_kernels(model: Module, images: Tensor) -> AbstractContextManager[object]:
    """Reroutes a model's own calls, so its modules, weights and exports stay timm's."""
    if _is_replayed(model) or not images.is_cpu or images.dtype == torch.float64:
        return nullcontext()
    is_x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return _Rerouting() if is_x86 and torch.backends.mkldnn.is_available() else nullcontext()


def _is_replayed(model: Module) -> bool:
    """Traces, `torch.func` and gradient checkpoints all count on torch's own operations."""
    return (
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]
        or torch._C._are_functorch_transforms_active()
        or any(vars(part).get("grad_checkpointing") for part in model.modules())
    )


@contextmanager
def constant_weights() -> Iterator[None]:
    """No weight may change inside, so that each is cast and laid out once for all batches."""
    before = _packed.set({})
    try:
        yield
    finally:
        _packed.reset(before)


def _linear(inputs: Tensor, *parameters: Tensor | None, **named: object) -> Tensor | None:
    packed, (weight, bias) = _packed.get(), (*parameters, None, None)[:2]
    if packed is None or named or not isinstance(weight, Parameter) or torch.is_grad_enabled():
        return None
    dtype = product_type(weight)
    is_fast = dtype == torch.bfloat16 and has_bfloat16(weight.device)
    if not (is_fast or dtype == torch.float32):
        return None
    if (weight, dtype) not in packed:
        packed[weight, dtype] = torch.ops.mkldnn._reorder_linear_weight(weight.to(dtype))
    arguments = inputs.to(dtype), packed[weight, dtype], bias if bias is None else bias.to(dtype)
    outputs: Tensor = torch.ops.mkldnn._linear_pointwise(*arguments, "none", [], "")
    return outputs


def _attention(*tensors: Tensor, **options: object) -> Tensor | None:
    """The fused kernel gains from bfloat16 only with Intel's AMX. In training it saves memory."""
    has_options = any(isinstance(option, Tensor) or option for option in options.values())
    if len(tensors) != 3 or has_options or torch.is_grad_enabled():
        return None
    fit = all(own.dtype == torch.bfloat16 and own.shape[-2] <= MOST_TOKENS for own in tensors)
    if not fit or torch.cpu._is_amx_tile_supported():
        return None
    query, key, value = tensors
    weights: Tensor = (query * query.shape[-1] ** -0.5 @ key.contiguous().mT).softmax(-1)
    return weights @ value


def _convolution(
    maps: Tensor, weight: Tensor, bias: Tensor | None = None, *layout: Any, **named: object
) -> Tensor | None:
    """Only gradients are slow. `layout` is the stride, padding, dilation and groups."""
    is_trained = torch.is_grad_enabled() and weight.requires_grad and maps.ndim == 4
    if named or [*map(type, layout)] != [tuple, tuple, tuple, int] or not is_trained:
        return None
    (stride, padding, dilation, groups), side = layout, weight.shape[-1]
    keeps_size = stride == dilation == (1, 1) and padding == (side // 2,) * 2 and side % 2 == 1
    is_depthwise = groups > 1 and weight.shape[:3] == (groups, 1, side)
    if is_depthwise and keeps_size and side >= NARROWEST_KERNEL:
        pays = _is_mixed() or maps.shape[2:].numel() <= MOST_POSITIONS
        return depthwise(maps, weight, bias) if pays else None
    # In bfloat16, oneDNN's gradient reads stray memory if a map is narrower than the stride.
    if _is_mixed() and (maps.shape[-1] < stride[-1] or (is_depthwise and stride != (1, 1))):
        with torch.autocast("cpu", enabled=False):
            return F.conv2d(*map(_single, (maps, weight, bias)), *layout).bfloat16()
    if groups == 1 and keeps_size and weight.shape[2:] == (1, 1) and _is_mixed():
        matrix = weight.movedim(1, -1).flatten(1)  # Its gradient is then channels last, for DDP.
        return F.linear(maps.movedim(1, -1), matrix, bias).movedim(-1, 1)
    return None


def _layer_norm(inputs: Tensor, *settings: Any, **named: Any) -> Tensor | None:
    """Its gradient is slow in bfloat16. On a GPU, autocast also keeps it in single precision."""
    is_slow = inputs.requires_grad and inputs.dtype == torch.bfloat16 and _is_mixed()
    if not is_slow:
        return None
    named = {name: _single(value) for name, value in named.items()}
    return F.layer_norm(inputs.float(), *map(_single, settings), **named)


def _gelu(maps: Tensor, **named: Any) -> Tensor | None:
    """torch hands it to oneDNN only if the axes are in the order of memory."""
    if maps.requires_grad and maps.ndim == 4 and not maps.is_contiguous():
        return F.gelu(maps.movedim(1, -1), **named).movedim(-1, 1)
    return None


def _single(argument: Any) -> Any:
    return argument.float() if isinstance(argument, Tensor) else argument


def _is_mixed() -> bool:
    return torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu") == torch.bfloat16


ROUTES: dict[object, Callable[..., Tensor | None]] = {
    F.linear: _linear,
    F.scaled_dot_product_attention: _attention,
    F.conv2d: _convolution,
    F.layer_norm: _layer_norm,
    F.gelu: _gelu,
}


class _Rerouting(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        routed = ROUTES[func](*args, **kwargs) if func in ROUTES and args else None
        return func(*args, **kwargs) if routed is None else routed
