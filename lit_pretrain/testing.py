"""The contract that every combination of units, layer and rule meets, for your own classes too."""

import copy

import torch
from torch import Tensor

from lit_pretrain.layers import RBM, Init, Network
from lit_pretrain.noise import Noise
from lit_pretrain.rules import ClosedFormRule, ContrastiveDivergence, GradientRule, Rule

__all__ = ["check_contract"]


def check_contract(
    layer: RBM,
    rule: Rule | None = None,
    input_shape: tuple[int, ...] = (3, 7, 9),
    batch: int = 5,
    dtype: torch.dtype = torch.float32,
) -> None:
    """Raise `AssertionError`, with the promise that is broken, unless all are kept.

    Args:
        layer: As a config would give it, with its units. It is left unbuilt.
        rule: By default, CD-1.
        input_shape: Of one example. Its values lie in [0, 1], and one never changes.
        batch: The number of examples.
        dtype: Of the inputs and the weights.
    """
    rule = copy.deepcopy(rule) or ContrastiveDivergence()
    rule.check(layer)
    network = Network(input_shape, {"h1": layer})
    rule.build(untrained := network.layers["h1"])
    network.to(dtype).reinitialise(["h1"], Init(), Noise(0))
    rule.start(untrained)
    inputs = Noise(0).uniform(torch.empty(batch, *input_shape, dtype=dtype))
    inputs.view(batch, -1)[:, 0] = 0
    original, global_state = inputs.clone(), torch.get_rng_state()

    trained, again = (_after_one_update(untrained, rule.to(dtype), inputs) for _ in range(2))
    _expect(all(p.isfinite().all() for p in trained.parameters()), "An update must stay finite.")
    _expect(not torch.equal(trained.weight, untrained.weight), "An update must move the weights.")
    _expect(
        torch.equal(trained.weight, again.weight)
        and torch.equal(torch.get_rng_state(), global_state),
        "All randomness must come from the `noise` argument.",
    )
    untrained.load_state_dict(trained.state_dict())
    with torch.no_grad():
        _check_layer(network, inputs)
    _expect(torch.equal(inputs, original), "The inputs must be left as they were.")


def _after_one_update(untrained: RBM, rule: Rule, inputs: Tensor) -> RBM:
    layer, rule = copy.deepcopy((untrained, rule))
    visible = layer.as_visible(inputs)
    if isinstance(rule, ClosedFormRule):
        rule.solve(layer, rule.accumulate(layer, visible))
        return layer
    assert isinstance(rule, GradientRule), "A rule must subclass GradientRule or ClosedFormRule."
    gradients, parameters = rule.gradients(layer, visible, Noise(1)), rule.trained_parameters(layer)
    _expect(
        all(map(torch.equal, layer.parameters(), untrained.parameters())),
        "Only the optimiser may change a parameter.",
    )
    for name, gradient in gradients.items():
        _expect(name in parameters, f"{name} isn't among the rule's trained_parameters.")
        like = parameters[name].shape, parameters[name].dtype
        _expect((gradient.shape, gradient.dtype) == like, f"{name}'s gradient must be of {like}.")
        parameters[name].data.sub_(1e-3 * gradient.sign())
    return layer


def _check_layer(network: Network, inputs: Tensor) -> None:
    layer = network.layers["h1"]
    state, outputs = layer.as_visible(inputs), layer(inputs)
    energy, reconstruction = layer.free_energy(state), layer.reconstruct(state)
    _expect(
        energy.shape == (len(inputs),) and energy.isfinite().all(),
        "Each example needs a finite free energy.",
    )
    _expect(
        reconstruction.shape == state.shape and reconstruction.isfinite().all(),
        "A reconstruction must be finite, and shaped as its input.",
    )
    _expect(
        outputs.shape == (len(inputs), *layer.output_shape), "The output must be of output_shape."
    )
    _expect(
        _close(layer(inputs[-1:]), outputs[-1:]),
        "An output must not depend on the rest of its batch.",
    )
    hidden = Noise(2).uniform(layer.up(state, None))
    product = (layer.up(state, None) * hidden).sum()
    _expect(
        _close((layer.down(hidden, None) * state).sum(), product),
        "`down` must be the transpose of `up`.",
    )
    _expect(
        _close((layer.correlate(state, hidden) * layer.weight).sum(), product),
        "`correlate` must be the derivative of hᵀWv by W.",
    )
    rebuilt = Network.rebuild(network.describe(), network.state_dict())
    _expect(
        _close(rebuilt(inputs), outputs),
        "A layer must be rebuilt from its arguments and its tensors.",
    )
    layer.fold()
    _expect(_close(layer(inputs), outputs), "Folding must leave the output as it was.")


def _close(first: Tensor, second: Tensor) -> bool:
    return torch.allclose(first, second, rtol=1e-3, atol=1e-4)


def _expect(holds: object, promise: str) -> None:
    if not holds:
        raise AssertionError(promise)
