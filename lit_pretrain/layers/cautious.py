import math

import torch
from torch import Tensor, nn

from lit_pretrain.errors import require
from lit_pretrain.layers.network import Network

UNSURE_BELOW = 0.8


class Cautious(nn.Module):
    """A study's best model, with what says when not to trust its answer.

    It maps raw input to a tuple with the entries in `names`. `output` is the model's own, and the
    others have one value for each example.

    Args:
        network: From a study's `best/`.
        unsure_below: A class whose probability is lower is `unsure`. By default 0.8. A quantity is
            `unsure` if it lies beyond all the answers on which its interval was measured.
    """

    def __init__(self, network: Network, unsure_below: float | None = None) -> None:
        super().__init__()
        unsure_below = UNSURE_BELOW if unsure_below is None else unsure_below
        require(
            network.familiarity is not None,
            "Only a study's best/ can mark its answers as unsure or unfamiliar, and this model "
            "isn't one, or was saved before they could. Run lit-pretrain compare for one that can.",
        )
        require(0 <= unsure_below <= 1, f"--unsure-below is from 0 to 1, not {unsure_below}.")
        self.network, self.unsure_below = network, unsure_below
        self.train(network.training)

    @property
    def names(self) -> list[str]:
        return ["output", *["low", "high"] * self.network.regression, "unsure", "unfamiliar"]

    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        scores, *cautions = self.with_scores(inputs)
        return self.network.logits_from(scores), *cautions

    def with_scores(self, inputs: Tensor) -> tuple[Tensor, ...]:
        """The same, with `Network.scores` in the place of the output."""
        network = self.network
        assert network.familiarity is not None
        network.check_input(inputs)
        prepared = network.preprocess(inputs)
        top = network.ascend(None, prepared)
        scores = network.scores_from(top)
        is_unfamiliar = network.familiarity(top if network.familiarity.of_top else prepared) > 1
        if network.regression:
            return scores, *self._interval(scores[:, 0]), is_unfamiliar
        probability = network.logits_from(scores).softmax(1).gather(1, scores.argmax(1, True))
        return scores, probability[:, 0] < self.unsure_below, is_unfamiliar

    def _interval(self, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Its two ends, and whether the value is unsure."""
        (least, first), (most, last) = self.network.margins or [[0, math.nan]] * 2
        inside = torch.clamp(values, least, most)
        margin = first + (inside - least) * ((last - first) / (most - least or 1.0))
        return values - margin, values + margin, values != inside
