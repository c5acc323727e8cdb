import torch
from torch import Tensor

from lit_pretrain.errors import ConfigError, require
from lit_pretrain.layers.initialisation import Init
from lit_pretrain.layers.layer import Layer
from lit_pretrain.layers.part import Shape
from lit_pretrain.noise import Noise

TREES_AT_ONCE = 50
# A class that no tree votes for is unlikely, and not impossible.
LEAST_PROBABILITY = 1e-3


class Forest(Layer):
    """Decision trees as tensors: (batch, ...) → (batch, outputs), the sum of the leaves reached.

    A study makes one of a rival's fitted trees. It can't be trained.

    Args:
        trees: Their number.
        nodes: Their number in all trees. A leaf is its own two children.
        depth: The longest way from a root to a leaf.
        values: The number of different values that the leaves have.
        outputs: The length of each value.
        gives_votes: Whether the sums are probabilities, whose logarithms are then the output.
    """

    roots: Tensor
    feature: Tensor
    threshold: Tensor
    left: Tensor
    right: Tensor
    value_of: Tensor
    values: Tensor

    def __init__(
        self, trees: int, nodes: int, depth: int, values: int, outputs: int, gives_votes: bool
    ) -> None:
        super().__init__()
        require(0 <= depth < nodes, "A forest can't be deeper than it has nodes.")
        self.trees, self.nodes, self.depth, self.gives_votes = trees, nodes, depth, gives_votes
        self.values_shape = values, outputs

    def build(self, input_shape: Shape) -> None:
        self.input_shape, self.output_shape = input_shape, self.values_shape[1:]
        self.register_buffer("roots", torch.empty(self.trees, dtype=torch.int32))
        for name in ("feature", "left", "right", "value_of"):
            self.register_buffer(name, torch.empty(self.nodes, dtype=torch.int32))
        self.register_buffer("threshold", torch.empty(self.nodes))
        self.register_buffer("values", torch.empty(self.values_shape))

    def forward(self, inputs: Tensor) -> Tensor:
        flat = inputs.flatten(1)
        nodes = self.roots.long().expand(flat.shape[0], -1)
        for _ in range(self.depth):
            goes_left = flat.gather(1, self.feature[nodes].long()) <= self.threshold[nodes]
            nodes = torch.where(goes_left, self.left[nodes], self.right[nodes]).long()
        leaves = self.value_of[nodes].long().split(TREES_AT_ONCE, 1)
        total = torch.stack([self.values[some].sum(1) for some in leaves]).sum(0)
        return (total + LEAST_PROBABILITY).log() if self.gives_votes else total

    def reset(self, init: Init, noise: Noise) -> None:
        raise ConfigError("A Forest comes from a rival such as ExtraTrees, and can't start afresh.")
