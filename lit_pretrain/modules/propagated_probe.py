from typing import Any

from torch import Tensor
from torch.nn import functional as F

from lit_pretrain.datamodules.adapters import DataAdapter
from lit_pretrain.errors import require
from lit_pretrain.layers import Network
from lit_pretrain.modules import ridge
from lit_pretrain.modules.propagation import NEIGHBOURS, NeighbourGraph, surest
from lit_pretrain.modules.ridge_probe import RidgeProbe, RowsOf
from lit_pretrain.noise import Noise

# The share of each class's guesses that the head learns from, in each round.
KEPT = (0.5, 0.7)
# A class's guesses together count at most so many times as much as its labels.
SAY = 10.0
# Under that limit, further examples change the head very little.
MOST_FOR_THE_HEAD = 20_000


class PropagatedProbe(RidgeProbe):
    """A `RidgeProbe` that also learns from labels spread over a graph of nearest neighbours.

    The graph (Calder et al., 2020) and the plain probe vote on each unlabelled example's class. The
    head is solved again with the surest guesses, and then once more with its own surest. The model
    needs no graph afterwards.

    Args:
        neighbours: How many each example is joined to.
        most_unlabelled: How many unlabelled examples to use, chosen at random. By default, all.
    """

    drawn_splits = ("unlabelled",)

    def __init__(
        self, neighbours: int = NEIGHBOURS, most_unlabelled: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        require(neighbours >= 1, f"neighbours must be 1 or more, not {neighbours}.")
        require(
            most_unlabelled is None or most_unlabelled >= 1, "most_unlabelled can't be below 1."
        )
        self.neighbours, self.most_unlabelled = neighbours, most_unlabelled

    def adapt(self, network: Network, adapter: DataAdapter, noise: Noise) -> None:
        require(
            adapter.metric != "squared_error",
            "A PropagatedProbe guesses classes, and these labels are a quantity. Use a RidgeProbe.",
        )
        super().adapt(network, adapter, noise)

    def head_for(self, labelled: ridge.Rows, penalty: float, rows_of: RowsOf) -> ridge.Solution:
        plain = head = super().head_for(labelled, penalty, rows_of)
        train = self.adapters[0].data.split(self.training_split)
        if not (pool := self.adapters[0].data.others(train)[: self.most_unlabelled]):
            return plain
        problem = self.problem_of(train)
        graph = NeighbourGraph.of(rows_of, train, pool, self.neighbours)
        rows = rows_of(pool[:MOST_FOR_THE_HEAD])
        spread = graph.scores(problem.targets, problem.weights)[len(train) :][: len(rows)]
        scores = _vote(spread) + _vote(plain(rows))
        for share in KEPT:
            head = ridge.solve(labelled + _guessed(rows, surest(scores, share), labelled), penalty)
            scores = head(rows)
        # Guesses make a head bolder than its labels warrant, and those set the logits' scale.
        return head.scaled(_size(plain(rows)) / _size(scores))


def _guessed(rows: Tensor, guesses: Tensor, labelled: ridge.Rows) -> ridge.Rows:
    """Weighted so that the pool's class shares, which may be anything, don't tilt the head."""
    rows, guesses = rows[guesses >= 0], guesses[guesses >= 0]
    targets = F.one_hot(guesses, labelled.targets.shape[1]).float()
    most = SAY * labelled.weights @ labelled.targets
    return ridge.Rows(rows, targets, (most / targets.sum(0)).clamp(max=1)[guesses])


def _vote(scores: Tensor) -> Tensor:
    return (scores - scores.mean(1, keepdim=True)) / _size(scores)


def _size(scores: Tensor) -> float:
    return float(scores.std(1).median()) or 1.0
