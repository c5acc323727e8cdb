from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from lit_pretrain import metrics
from lit_pretrain.datamodules import DataModule, Examples
from lit_pretrain.datamodules.adapters import DataAdapter
from lit_pretrain.datamodules.features import Features
from lit_pretrain.errors import require
from lit_pretrain.layers import Network
from lit_pretrain.layers.looking import looking
from lit_pretrain.modules.fine_tuner import FineTuner
from lit_pretrain.modules.propagation import NeighbourGraph, surest
from lit_pretrain.noise import Noise
from lit_pretrain.transforms import Augmentation, Transform
from lit_pretrain.transforms.transform import as_list
from lit_pretrain.transforms.views import strong_view

# Of the running shares of the classes among the guesses.
DECAY = 0.98
# The most that a guess counts for, however seldom its class is guessed.
HEAVIEST = 5.0
RAREST = 1e-6
ROUNDS_TO_SETTLE = 3


class SelfTrainer(FineTuner):
    """Fine-tunes on labels and on its own guesses for unlabelled examples (Sohn et al., 2020).

    A sure guess for a plain example becomes the target for a strong view of it. Each class's
    guesses get the say that its labels have, so the pool's classes may be of any sizes. If the
    labels are uneven, the guesses are also drawn towards their shares. It logs the share of guesses
    that it accepts as `accepted`, and each class's part as `accepted_CLASS`.

    Args:
        unlabelled_batch: How many unlabelled examples a step takes, besides its labelled batch.
        threshold: The probability at which a guess is accepted, before any label smoothing.
        strong: What makes a strong view. By default, one that suits the input.
        propagated: The share of the steps, at the start, whose targets come from labels spread
            over a graph of nearest neighbours. The graph is of a pretrained stack's features, or
            else of the preprocessed input.

    Attributes:
        guessed: The running share of each class among the guesses.
        accepted: The running share of the unlabelled examples that are accepted as each class.
    """

    drawn_splits = ("unlabelled",)

    def __init__(
        self,
        unlabelled_batch: int = 64,
        threshold: float = 0.9,
        strong: Augmentation | list[Transform] | None = None,
        propagated: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require(unlabelled_batch >= 2, f"unlabelled_batch can't be below 2: {unlabelled_batch}.")
        require(0 <= threshold < 1, f"threshold is a probability below 1, not {threshold}.")
        require(0 <= propagated <= 1, f"propagated is a share, from 0 to 1, not {propagated}.")
        self.unlabelled_batch, self.threshold = unlabelled_batch, threshold
        self.strong, self.propagated = as_list(strong), propagated

    def adapt(self, network: Network, adapter: DataAdapter, noise: Noise) -> None:
        require(
            isinstance(adapter.data, DataModule), "A SelfTrainer needs one of our data modules."
        )
        require(
            adapter.metric != "squared_error",
            "A SelfTrainer guesses classes, and these labels are a quantity. Use a FineTuner.",
        )
        for transform in self.strong:
            transform.check(network.shape_for(transform.after_preprocessing))
        super().adapt(network, adapter, noise)

    def on_fit_start(self) -> None:
        super().on_fit_start()
        data, like = self.adapters[0].data, next(self.network.parameters())
        labels = data.split(self.training_split).labels
        say = labels.bincount(metrics.example_weights(data.metric, labels), data.num_classes)
        self._say = (say / say.sum()).to(like)
        self._shares = (labels.bincount(minlength=data.num_classes) / len(labels)).to(like)
        # Even labels may have been picked class by class, but uneven ones are like their pool.
        self._aligns = metrics.are_uneven(labels)
        self.guessed, self.accepted = self._shares.clone(), torch.zeros_like(self._say)
        self._strong_view = self.strong or [strong_view(self.network.input_format)]
        self._graph_guesses = torch.empty(0, dtype=torch.long)
        steps = self.trainer.estimated_stepping_batches if self.propagated else 0
        require(steps < float("inf"), "propagated needs trainer.max_steps or max_epochs.")
        self._graph_steps = self.propagated * steps

    def on_train_epoch_start(self) -> None:
        super().on_train_epoch_start()
        if self.propagated and self.global_step == 0:  # Later on, a checkpoint has them.
            self._graph_guesses = self._spread_labels()

    def batch_loss(self, inputs: Tensor, labels: Tensor, batch_idx: int) -> Tensor:
        noise = self.step_noise.at(batch_idx)
        plain = self.draw("unlabelled", self.unlabelled_batch, batch_idx)
        guesses, is_accepted = self._guesses(plain, batch_idx)
        weights = self._weights(guesses, is_accepted)
        views = (
            self.view(inputs, self.transforms, noise),
            self.view(plain, self._strong_view, noise),
        )
        logits = self.logits_of(torch.cat(views), noise)
        labelled, strong = logits.split([len(inputs), len(plain)])
        each = F.cross_entropy(
            strong, guesses, reduction="none", label_smoothing=self.label_smoothing
        )
        return self.loss(labelled, labels) + (weights * each).mean()

    @torch.no_grad()
    def on_after_backward(self) -> None:
        """Batch normalisation keeps the statistics of plain input. Strong views spoil them."""
        for buffer, kept in zip(self.network.stack.buffers(), self._statistics, strict=True):
            buffer.copy_(kept)

    def running_measures(self) -> dict[str, Tensor]:
        each = zip(self.network.classes, self.accepted, strict=True)
        by_class = {f"accepted_{name}": share for name, share in each}
        return super().running_measures() | {"accepted": self.accepted.sum()} | by_class

    def rank_state(self) -> dict[str, Any]:
        own = {"guessed": self.guessed, "accepted": self.accepted, "graph": self._graph_guesses}
        return super().rank_state() | own

    def load_rank_state(self, state: dict[str, Any]) -> None:
        super().load_rank_state(state)
        self.guessed, self.accepted = state["guessed"], state["accepted"]
        self._graph_guesses = state["graph"].cpu()

    def _guesses(self, plain: Tensor, batch_idx: int) -> tuple[Tensor, Tensor]:
        """A class for each example, and whether it is accepted."""
        # With gradients on, since only then does batch normalisation follow a batch.
        logits = self.trained_part(self.network)(self.training_view.preprocess(plain)).detach()
        self._statistics = [buffer.clone() for buffer in self.network.stack.buffers()]
        if self.global_step < self._graph_steps:
            places = self.draw_places("unlabelled", len(plain), batch_idx)
            guesses = self._graph_guesses[places].to(self.device)
            return guesses.clamp(min=0), guesses >= 0
        if self._aligns:  # Otherwise a common class's sure guesses would swallow a rare one.
            logits = logits + (self._shares / self.guessed.clamp(min=RAREST)).log()
        sureness, guesses = logits.float().softmax(1).max(1)
        smoothing = self.label_smoothing
        return guesses, sureness > (1 - smoothing) * self.threshold + smoothing / logits.shape[1]

    def _weights(self, guesses: Tensor, is_accepted: Tensor) -> Tensor:
        chosen = (guesses[:, None] == torch.arange(len(self._say), device=self.device)).to(
            self._say
        )
        own = {"guessed": chosen.mean(0), "accepted": (chosen * is_accepted[:, None]).mean(0)}
        shares = self.ranks.sums(own, 1 / self.ranks.count)
        self.guessed = shares["guessed"].lerp(self.guessed, DECAY)
        self.accepted = shares["accepted"].lerp(self.accepted, min(DECAY, self._age))
        by_class: Tensor = (self._say / self.guessed).clamp(max=HEAVIEST)
        return by_class[guesses] * is_accepted

    @property
    def _age(self) -> float:
        """As a decay, it makes a young running mean a plain one."""
        return self.global_step / (self.global_step + 1)

    def _spread_labels(self) -> Tensor:
        network, data = self.training_view, self.adapters[0].data
        train, pool = data.split(self.training_split), data.split("unlabelled")

        def preprocessed(examples: Examples) -> Tensor:
            with looking(network):
                parts = (network.preprocess(inputs) for inputs, _ in examples.batches())
                return torch.cat([part.flatten(1).float().cpu() for part in parts])

        graph = NeighbourGraph.of(
            preprocessed if network.untrained else Features(network), train, pool
        )
        targets = F.one_hot(train.labels, data.num_classes).float()
        scores = graph.scores(targets, metrics.example_weights(data.metric, train.labels).float())
        return surest(graph.settled(scores, targets, ROUNDS_TO_SETTLE)[len(train) :], 1.0)
