"""A layer, paired with how it is pretrained."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from torch.optim import SGD, Adam, Optimizer

from lit_pretrain.errors import require
from lit_pretrain.layers import Init, Layer
from lit_pretrain.modules.optimisation import Schedule, fuse
from lit_pretrain.rules import Rule, UpdateRule
from lit_pretrain.transforms.patches import Patches


@dataclass
class LayerPlan:
    """A layer, and how it is pretrained.

    Args:
        layer: What is trained.
        rule: How it learns. By default CD-1, but a layer with outside weights is left as it is.
        epochs: Passes over the data.
        min_steps: Adds epochs until the layer gets this many updates, however small the data.
        optimizer: `sgd` or `adam`.
        lr: The learning rate.
        momentum: SGD's momentum, or Adam's first beta.
        schedule: How the learning rate changes over the layer's epochs.
        l1: Adds l1·|w| to the cost, for weights but not biases.
        l2: Adds l2·w²/2, likewise.
        inputs: Whether it trains on the `means` of the layer below, or on `samples`.
        init: Its starting weights. By default the rule's: for an RBM normal, with a deviation
            of 0.01.
        visible_bias: Whether it starts at `zero`, or where the units have the means of the `data`.
        patches: Has a convolutional layer train on patches of its input, without padding.
        from_layer: A layer below, from which this plan trains all the layers up to its own
            together. Of their own plans, only `layer` and `init` then count.
    """

    layer: Layer
    rule: Rule | None = None
    epochs: int = 1
    min_steps: int = 0
    optimizer: Literal["sgd", "adam"] = "sgd"
    lr: float = 0.01
    momentum: float = 0.9
    schedule: Schedule = "constant"
    l1: float = 0.0
    l2: float = 0.0
    inputs: Literal["means", "samples"] = "means"
    init: Init | None = None
    patches: Patches | None = None
    visible_bias: Literal["zero", "data"] = "zero"
    from_layer: str | None = None

    def __post_init__(self) -> None:
        require(
            self.epochs >= 1, f"A layer needs 1 epoch or more to be pretrained, not {self.epochs}."
        )
        require(self.lr > 0, f"A layer needs an lr above 0 to be pretrained, not {self.lr}.")
        require(0 <= self.momentum < 1, f"momentum must be from 0 to below 1, not {self.momentum}.")
        require(min(self.l1, self.l2) >= 0, "l1 and l2 can't be negative.")
        require(
            self.patches is None or type(self.layer).for_patches is not Layer.for_patches,
            "Only a convolutional layer can train on patches.",
        )

    @property
    def starts_at_means(self) -> bool:
        return self.visible_bias == "data"

    def as_trained(self, layer: Layer) -> Layer:
        """The built layer, or a view of it that takes this plan's patches."""
        return layer if self.patches is None else layer.for_patches(self.patches.size)

    def epochs_of(self, batches: int) -> int:
        """How many epochs it trains for, given the batches in one."""
        return max(self.epochs, math.ceil(self.min_steps / batches))

    def make_optimizer(self, layer: Layer, rule: Rule) -> Optimizer:
        decayed = layer.decayed_weights()
        shared, sharers = rule.shared_parameters(layer) if isinstance(rule, UpdateRule) else ([], 1)
        apart = {*decayed, *shared}
        rest = [p for p in (*layer.parameters(), *rule.parameters()) if p not in apart]
        shared_lr = self.lr / (sharers if self.optimizer == "sgd" else 1)  # Adam makes up for it.
        groups: list[dict[str, Any]] = [
            {"params": parameters, "lr": lr, "initial_lr": lr, "weight_decay": decay}
            for parameters, lr, decay in [
                (decayed, self.lr, self.l2),
                (rest, self.lr, 0.0),
                (shared, shared_lr, 0.0),
            ]
            if parameters
        ]
        if self.optimizer == "adam":
            return fuse(Adam(groups, betas=(self.momentum, 0.999)))
        return fuse(SGD(groups, momentum=self.momentum))
