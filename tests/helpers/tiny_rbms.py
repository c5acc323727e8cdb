"""RBMs small enough to sum over every joint state, from their energy alone."""

import math
from itertools import product

import torch
from torch.nn import functional as F

from lit_pretrain.layers import Convolutional, Dense, Gaussian, Network, ProbabilisticMaxPooling


def pooled(kernel, window):
    return Convolutional(1, kernel, pool=window, hidden=ProbabilisticMaxPooling())


BINARY = {
    "dense": (Dense(3), (4,)),
    "wide": (Dense(5), (3,)),
    "convolutional": (Convolutional(2, 2), (1, 2, 3)),
    "pooling": (pooled((1, 2), 2), (1, 2, 3)),
    "pooling with a remainder": (pooled(1, (1, 2)), (1, 2, 3)),
}
CONTINUOUS = {
    "classic": (Dense(3, Gaussian(0.7)), (2,)),
    "denoising": (Dense(3, Gaussian(1.3, learn_sigma=True, energy="denoising")), (2,)),
    "gaussian convolution": (Convolutional(2, 1, visible=Gaussian(0.8)), (1, 1, 2)),
    "gaussian hidden": (Dense(2, hidden=Gaussian()), (3,)),
    "both gaussian": (Dense(1, Gaussian(0.8), Gaussian()), (2,)),
}
MODELS = BINARY | CONTINUOUS


def random_network(shape, *layers, preprocessing=(), spread=1.0):
    named = {f"h{depth}": layer for depth, layer in enumerate(layers, 1)}
    network, generator = Network(shape, named, preprocessing), torch.Generator().manual_seed(1)
    for layer in network.double().layers.values():
        for parameter in layer.requires_grad_(False).parameters(recurse=False):
            parameter.normal_(std=spread, generator=generator)
    network.untrained = set()
    return network


def tiny(name):
    layer, shape = MODELS[name]
    return random_network(shape, layer, spread=0.4 if name == "both gaussian" else 1.0)


def states(units, shape):
    """Every state, or a fine grid of them, and the logarithm of the volume that each stands for."""
    size = math.prod(shape)
    if isinstance(units, Gaussian):
        axis = torch.arange(-12, 12, 0.4).double()
        return torch.cartesian_prod(*[axis] * size).view(-1, *shape), size * math.log(0.4)
    every = torch.tensor(list(product([0.0, 1.0], repeat=size))).double().view(-1, *shape)
    if isinstance(units, ProbabilisticMaxPooling):
        on = F.avg_pool2d(every, units.window, ceil_mode=True, divisor_override=1)
        every = every[on.flatten(1).amax(1) <= 1]
    return every, 0.0


class Joint:
    """p(v, h) as a table, without the layer's own methods."""

    def __init__(self, layer):
        is_dense = isinstance(layer, Dense)
        shape = (layer.fan_in,) if is_dense else layer.input_shape
        self.visible, volume = states(layer.visible, shape)
        sums = (F.linear if is_dense else F.conv2d)(self.visible, layer.weight)
        self.hidden, hidden_volume = states(layer.hidden, sums.shape[1:])
        v, b, sigma = self.visible, layer.visible_bias, layer.visible.sigma
        a = layer.hidden_bias if is_dense else layer.hidden_bias.view(-1, 1, 1)
        if not isinstance(layer.visible, Gaussian):
            own, field = -b * v, sums + a
        elif layer.visible.centred:
            own, field = (v - b) ** 2 / (2 * sigma**2), sums / sigma + a
        else:
            own, field = (v**2 / 2 - b * v) / sigma**2, (sums + a) / sigma**2
        h = self.hidden.flatten(1)
        logs = field.flatten(1) @ h.T - own.flatten(1).sum(1, keepdim=True)
        if isinstance(layer.hidden, Gaussian):
            logs += hidden_volume - (h**2 + math.log(2 * math.pi)).sum(1) / 2
        self.log_z = float(logs.logsumexp((0, 1))) + volume
        self.log_p_visible = logs.logsumexp(1) - self.log_z
        self.table = (logs + volume - self.log_z).exp()


def assert_drawn_from(samples, possible, probabilities):
    """Independent samples: each state's count is within five deviations of its expectation."""
    powers = 2.0 ** torch.arange(possible[0].numel()).double()
    drawn, listed = (batch.flatten(1).double() @ powers for batch in (samples, possible))
    counts, expected = (drawn[:, None] == listed).sum(0), len(samples) * probabilities
    assert counts.sum() == len(samples), "an impossible state was drawn"
    assert ((counts - expected).abs() <= 5 * expected.sqrt() + 1).all(), (counts, expected)
