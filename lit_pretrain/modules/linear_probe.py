from typing import Any

import torch
from torch import Tensor, nn

from lit_pretrain.layers import Network
from lit_pretrain.modules.batches import CACHE_BYTES
from lit_pretrain.modules.classifier import Classifier
from lit_pretrain.noise import Noise


class LinearProbe(Classifier):
    """Trains a softmax on the features of a frozen stack, which are computed once.

    Args:
        scale_features: Whether to centre and scale the features, so that one learning rate suits
            every stack. The scaling is kept in the network.
        cache_bytes: The most memory to spend on keeping the training features.
    """

    takes_replicas = True

    def __init__(
        self, scale_features: bool = True, cache_bytes: int = CACHE_BYTES, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.scale_features, self.cache_bytes = scale_features, cache_bytes

    def frozen_parts(self) -> list[nn.Module]:
        return list(self.network.layers.values())

    def on_fit_start(self) -> None:
        super().on_fit_start()
        self._cached: bool | None = None
        self._validation: dict[int, tuple[Tensor, Tensor]] = {}

    def on_train_epoch_start(self) -> None:
        super().on_train_epoch_start()
        # Not before now, since a callback may have just reinitialised a layer.
        if self._cached is None:
            self._cached = self.batches is not None and self.batches.serve(
                self.training_members, self.input_to_trained_part, self.cache_bytes
            )
            self._fit_scaling()

    @torch.no_grad()
    def input_to_trained_part(self, network: Network, inputs: Tensor) -> Tensor:
        return network.input_to(None, inputs)

    def trained_part(self, network: Network) -> nn.Sequential:
        assert network.head is not None
        scaling = [network.feature_scaling] if network.feature_scaling else []
        return nn.Sequential(*scaling, network.head)

    def training_logits(self, inputs: Tensor, noise: Noise) -> Tensor:
        features = (
            inputs if self._cached else self.input_to_trained_part(self.training_view, inputs)
        )
        logits: Tensor = self.trained_part(self.network)(features)
        return logits

    def validation_batch(self, batch: Any, batch_idx: int) -> tuple[Tensor, Tensor]:
        if self.trainer.state.fn != "fit" or self.trainer.sanity_checking:
            return super().validation_batch(batch, batch_idx)
        if batch_idx not in self._validation:
            self._validation[batch_idx] = super().validation_batch(batch, batch_idx)
        return self._validation[batch_idx]

    def _fit_scaling(self) -> None:
        for index, (member, adapter) in enumerate(
            zip(self.training_members, self.adapters, strict=True)
        ):
            if member.feature_scaling is None:
                continue
            if self._cached and self.batches is not None:
                served = self.batches.replicas[index]
                member.feature_scaling.fit(features for features, _ in served.batches())
            else:
                inputs = adapter.inputs(self.training_split)
                member.feature_scaling.fit(
                    self.input_to_trained_part(member, batch) for batch in inputs
                )
