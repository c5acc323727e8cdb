"""The contract that every combination of a layer and a rule meets, for your own classes too."""

import copy

import torch
from torch import Tensor

from lit_pretrain.layers import Init, Layer, Network
from lit_pretrain.layers.input_format import InputFormat
from lit_pretrain.layers.looking import looking
from lit_pretrain.noise import Noise
from lit_pretrain.rules import ContrastiveDivergence, Rule, SolvedRule, UpdateRule
from lit_pretrain.transforms.transform import augmented

__all__ = ["check_contract"]


def check_contract(
    layer: Layer,
    rule: Rule | None = None,
    input_shape: tuple[int, ...] = (3, 7, 9),
    batch: int = 5,
    dtype: torch.dtype = torch.float32,
) -> None:
    """Raise `AssertionError`, with the promise that is broken, unless all are kept.

    Args:
        layer: As a config would give it. It is left unbuilt.
        rule: By default CD-1 for an RBM. Any other layer is then checked alone.
        input_shape: Of one example. Its values lie in [0, 1], and one never changes.
        batch: The number of examples.
        dtype: Of the inputs and the weights.
    """
    if rule is None and isinstance(layer, ContrastiveDivergence.layer_kind):
        rule = ContrastiveDivergence()
    global_state = torch.get_rng_state()
    if rule is not None:
        _expect(isinstance(layer, rule.layer_kind), "A rule must be given its own kind of layer.")
        rule.check(layer)
    network = Network(input_shape, {"h1": layer})
    # In eval mode, since torch's own dropout has no `noise` to draw from.
    network.to(dtype).eval().reinitialise(["h1"], Init(), Noise(0))
    inputs = Noise(0).uniform(torch.empty(batch, *input_shape, dtype=dtype))
    inputs.view(batch, -1)[:, 0] = 0
    original = inputs.clone()
    if rule is not None:
        _check_update(network.layers["h1"], copy.deepcopy(rule), inputs)
    _expect(
        torch.equal(torch.get_rng_state(), global_state),
        "All randomness must come from the `noise` argument.",
    )
    with looking(network):
        _check_layer(network, inputs)
    _expect(torch.equal(inputs, original), "The inputs must be left as they were.")


def _check_update(layer: Layer, rule: Rule, inputs: Tensor) -> None:
    """Leaves the layer with the weights of that update."""
    with Noise(0).as_global():
        rule.build(layer)
    rule.to(inputs.dtype).start(layer)
    trained, again = (_after_one_update(layer, rule, inputs) for _ in range(2))
    _expect(all(p.isfinite().all() for p in trained.parameters()), "An update must stay finite.")
    weights = trained.decayed_weights()
    _expect(
        not all(map(torch.equal, weights, layer.decayed_weights())),
        "An update must move the weights.",
    )
    _expect(
        all(map(torch.equal, weights, again.decayed_weights())),
        "All randomness must come from the `noise` argument.",
    )
    layer.load_state_dict(trained.state_dict())


def _after_one_update(untrained: Layer, rule: Rule, inputs: Tensor) -> Layer:
    (layer, rule), noise = copy.deepcopy((untrained, rule)), Noise(1)
    transforms = rule.views_for(InputFormat(tuple(inputs.shape[1:]), "raw"))
    views = [augmented(inputs.clone(), view, lambda raw: raw, noise) for view in transforms]
    arranged = rule.arrange(layer, torch.cat(views) if views else inputs)
    if isinstance(rule, SolvedRule):
        rule.solve(layer, rule.accumulate(layer, arranged))
        return layer
    assert isinstance(rule, UpdateRule), "A rule must subclass UpdateRule or SolvedRule."
    gradients, parameters = rule.gradients(layer, arranged, noise), rule.trained_parameters(layer)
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
    outputs = layer(inputs)
    _expect(
        outputs.shape == (len(inputs), *layer.output_shape), "The output must be of output_shape."
    )
    _expect(
        _close(layer(inputs[-1:]), outputs[-1:]),
        "An output must not depend on the rest of its batch.",
    )
    for holds, promise in layer.promises(inputs):
        _expect(holds, promise)
    rebuilt = Network.rebuild(network.describe(), network.state_dict()).eval()
    _expect(
        _close(rebuilt(inputs), outputs),
        "A layer must be rebuilt from its arguments and its tensors.",
    )
    layer.make_feed_forward()
    _expect(
        _close(layer(inputs), outputs), "Becoming feed-forward must leave the output as it was."
    )


def _close(first: Tensor, second: Tensor) -> bool:
    return torch.allclose(first, second, rtol=1e-3, atol=1e-4)


def _expect(holds: object, promise: str) -> None:
    if not holds:
        raise AssertionError(promise)
