from collections.abc import Iterator
from typing import Any

from torch import Tensor, nn

from lit_pretrain.datamodules.adapters import DataAdapter
from lit_pretrain.errors import require
from lit_pretrain.layers import Layer, Network, Resize
from lit_pretrain.modules.batches import CACHE_BYTES
from lit_pretrain.modules.classifier import Classifier
from lit_pretrain.noise import Noise
from lit_pretrain.transforms import Augmentation, Symmetries, Transform
from lit_pretrain.transforms.transform import as_list, augmented


class FineTuner(Classifier):
    """Trains the whole stack and a softmax head, from a pretrained run or from random weights.

    After a `RidgeProbe`, it adds the flips and turns that the probe has found to help.

    Args:
        dropout: The probability of dropping each output of each layer.
        augmentation: Distortions of the training images, or a list of any transforms.
        batch_norm: Whether to add batch normalisation to every RBM. The network keeps it.
        frozen: The layers, or their parts by dotted name, that keep their weights and statistics.
    """

    takes_replicas = True

    def __init__(
        self,
        dropout: float = 0.0,
        augmentation: Augmentation | list[Transform] | None = None,
        batch_norm: bool = False,
        frozen: list[str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require(0 <= dropout < 1, f"dropout is a probability below 1, not {dropout}.")
        self.dropout, self.batch_norm, self.frozen = dropout, batch_norm, frozen or []
        self.transforms = as_list(augmentation)

    def adapt(self, network: Network, adapter: DataAdapter, noise: Noise) -> None:
        for transform in self.transforms:
            transform.check(network.shape_for(transform.after_preprocessing))
        super().adapt(network, adapter, noise)
        for name, layer in network.layers.items():
            if self.batch_norm and name not in self.frozen:
                layer.add_batch_norm()

    def frozen_parts(self) -> list[nn.Module]:
        return [self.network.part(name) for name in self.frozen]

    def replicated_parts(self) -> Iterator[tuple[str, object]]:
        yield from super().replicated_parts()
        yield from ((type(transform).__name__, transform) for transform in self.transforms)

    def on_fit_start(self) -> None:
        super().on_fit_start()
        self._training_path = list(self.trained_part(self.network))
        found = dict.fromkeys(self.network.symmetries, True)
        self._symmetries = [Symmetries(**found)] if found else []
        if self._resizes and self.batches is not None:
            self.batches.serve(self.members, self._resized, CACHE_BYTES)

    def input_to_trained_part(self, network: Network, inputs: Tensor) -> Tensor:
        return network.preprocess(inputs)

    def trained_part(self, network: Network) -> nn.Sequential:
        assert network.head is not None
        scaling = [network.feature_scaling] if network.feature_scaling else []
        return nn.Sequential(*network.layers.values(), *scaling, network.head)

    def training_logits(self, inputs: Tensor, noise: Noise) -> Tensor:
        return self.logits_of(self.view(inputs, self.transforms, noise), noise)

    def view(self, inputs: Tensor, transforms: list[Transform], noise: Noise) -> Tensor:
        """Raw input, changed at random and preprocessed."""
        raw = inputs.to(next(self._training_path[-1].parameters()).dtype)
        raw = self._resized(self.network, raw) if self._resizes else raw
        every = [*self._symmetries, *transforms]
        return augmented(raw, every, self.training_view.preprocessing, noise)

    def logits_of(self, state: Tensor, noise: Noise) -> Tensor:
        """From preprocessed input, with dropout."""
        for part in self._training_path:
            state = part(state)
            if self.dropout and isinstance(part, Layer):
                state = state * noise.dropout_mask(state, self.dropout)
        return state

    @property
    def _resizes(self) -> bool:
        """A first step that shrinks the images goes before their distortion, which it speeds up."""
        first = next(iter(self.network.preprocessing), None)
        return isinstance(first, Resize) and first.crop == 1

    def _resized(self, network: Network, inputs: Tensor) -> Tensor:
        resized: Tensor = network.preprocessing[0](inputs.to(self.device))
        return resized
