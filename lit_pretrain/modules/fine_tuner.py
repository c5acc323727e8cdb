from typing import Any

from torch import Tensor, nn

from lit_pretrain.datamodules.feed import Feed
from lit_pretrain.errors import require
from lit_pretrain.layers import RBM, Network
from lit_pretrain.modules.augmentation import Augmentation
from lit_pretrain.modules.classifier import Classifier
from lit_pretrain.noise import Noise


class FineTuner(Classifier):
    """Trains the whole stack and a softmax head, from a pretrained run or from random weights.

    Args:
        dropout: The probability of dropping each output of each layer.
        augmentation: Distortions of the training images.
        batch_norm: Whether to add batch normalisation to every layer. The network keeps it.
    """

    def __init__(
        self,
        dropout: float = 0.0,
        augmentation: Augmentation | None = None,
        batch_norm: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require(0 <= dropout < 1, f"dropout is a probability below 1, not {dropout}.")
        self.dropout, self.augmentation, self.batch_norm = dropout, augmentation, batch_norm

    def adapt(self, network: Network, feed: Feed, noise: Noise) -> None:
        require(
            self.augmentation is None or len(network.input_shape) == 3,
            "Augmentation needs images, but the data is flat. Set model.augmentation to null.",
        )
        super().adapt(network, feed, noise)
        if self.batch_norm:
            for layer in network.layers.values():
                layer.add_batch_norm()
        require(
            len(self.feeds) == 1 or not any(layer.norm for layer in network.layers.values()),
            "Replicas can't share batch normalisation. Train one network at a time.",
        )

    def on_fit_start(self) -> None:
        super().on_fit_start()
        self._training_path = [*self.training_view.preprocessing, *self.trained_part(self.network)]

    def frozen_part(self, network: Network, inputs: Tensor) -> Tensor:
        return network.preprocess(inputs)

    def trained_part(self, network: Network) -> nn.Sequential:
        assert network.head is not None
        scaling = [network.feature_scaling] if network.feature_scaling else []
        return nn.Sequential(*network.layers.values(), *scaling, network.head)

    def training_logits(self, inputs: Tensor, noise: Noise) -> Tensor:
        state = inputs.to(self._training_path[-1].get_parameter("weight").dtype)
        if self.augmentation is not None:
            state = self.augmentation(state, noise)
        for part in self._training_path:
            state = part(state)
            if self.dropout and isinstance(part, RBM):
                state = state * noise.dropout_mask(state, self.dropout)
        return state
