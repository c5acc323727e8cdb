"""Centred gradients (Montavon and Müller, 2012; Melchior et al., 2016).

An RBM whose weights join v − μ to h − λ is an ordinary one with other biases. So the layer stays
ordinary, and takes the steps that the centred one would take.
"""

import math

from torch import Tensor

from lit_pretrain.layers import RBM, Gradients
from lit_pretrain.layers.rbm.rbm import Phase

# A batch's share in the running means.
DRIFT = 0.01


def track_offsets(state: dict[str, Tensor], layer: RBM, data: Phase) -> tuple[Tensor, Tensor]:
    """μ and λ: running means of the data and of its hidden means, one for each bias."""
    for name, batch in zip(("visible_offset", "hidden_offset"), data, strict=True):
        mean = layer.average(batch).to(layer.weight.dtype)
        state[name] = state.get(name, mean).lerp(mean, DRIFT)
    return state["visible_offset"], state["hidden_offset"]


def centre(
    layer: RBM, gradients: Gradients, visible_offset: Tensor, hidden_offset: Tensor
) -> Gradients:
    """The centred model's gradients, as changes to the ordinary one. The given ones are spent."""
    weight_gain, bias_gain = layer.gains()
    # A convolution's edges meet fewer filters, but share a bias, so all get the mean number.
    cover = layer.positions * len(visible_offset) / math.prod(layer.input_shape)
    mu = visible_offset * (weight_gain / bias_gain)
    lam = hidden_offset * (weight_gain * layer.visible.sigma**2 * cover)

    weight, hidden_bias, visible_bias = (
        gradients[name].to(mu.dtype) for name in ("weight", "hidden_bias", "visible_bias")
    )
    if weight.ndim == 2:
        by_pair = weight.addr_(hidden_bias, mu, alpha=-1).addr_(lam, visible_bias, alpha=-1)
    else:
        shift = hidden_bias.outer(mu) + lam.outer(visible_bias.flatten())
        by_pair = weight.sub_(shift[..., None, None]).sum((2, 3))
    return gradients | {
        "weight": weight,
        "hidden_bias": hidden_bias - (by_pair @ mu).to(mu.dtype),
        "visible_bias": visible_bias - (lam @ by_pair).to(mu.dtype).view_as(visible_bias),
    }
