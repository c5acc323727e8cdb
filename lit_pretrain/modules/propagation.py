"""Spreads labels over a graph of nearest neighbours, by Poisson learning (Calder et al., 2020)."""

from collections.abc import Callable
from itertools import chain

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import cg
from torch import Tensor
from torch.nn import functional as F

from lit_pretrain.datamodules import Examples
from lit_pretrain.datamodules.neighbours import Neighbours
from lit_pretrain.noise import Noise

NEIGHBOURS = 10
# Wider features are cut down to so many principal components.
WIDEST, MOST_FOR_COMPONENTS = 64, 5000
VALUES_AT_ONCE = 2**24
# An edge to the farthest neighbour weighs e⁻⁴ of one to a copy.
FALL = 4.0
# What each example loses of a class's flow. Without it, a part of the graph that is cut off from
# the rest would have no solution.
LEAK = 1e-3
TOLERANCE = 1e-3
STEPS_TO_SETTLE, LEAST_KEPT = 10, 0.8


class NeighbourGraph:
    """Joins each example to its nearest others. Time and memory grow with the number of edges.

    Args:
        points: (examples, features), with the labelled examples first.
    """

    def __init__(self, points: Tensor, neighbours: int = NEIGHBOURS) -> None:
        count = len(points)
        distances, places = Neighbours(points).of(points, min(neighbours + 1, count))
        reach = distances.nan_to_num().amax(1, keepdim=True).clamp(min=1e-12)
        weights = (-FALL * (distances / reach).square()).exp().nan_to_num()
        own = torch.arange(count)[:, None].expand_as(places)
        ends = own.flatten().numpy(), places.flatten().numpy()
        edges = sparse.csr_array(
            (weights.where(places != own, 0).flatten().numpy(), ends), (count, count)
        )
        self.edges = (edges + edges.T) * np.float32(0.5)
        self.degrees = np.maximum(self.edges.sum(1), np.float32(1e-12))

    @classmethod
    def of(
        cls,
        features: Callable[[Examples], Tensor],
        labelled: Examples,
        pool: Examples,
        neighbours: int = NEIGHBOURS,
    ) -> "NeighbourGraph":
        """It holds only a part of the pool's whole features at a time."""
        known = features(labelled)
        size = max(VALUES_AT_ONCE // known.shape[1], 1)
        parts = (features(pool[start : start + size]) for start in range(0, len(pool), size))
        first = torch.cat([known, next(parts)])
        narrowed = _narrowing(first)
        return cls(torch.cat([narrowed(part) for part in chain([first], parts)]), neighbours)

    def scores(self, targets: Tensor, weights: Tensor) -> Tensor:
        """(examples, classes), from the labelled examples' one-hot targets and their weights.

        Each label is a source of its class and a sink of the others. An example that no path joins
        to a label has zeros.
        """
        centred = targets - weights @ targets / weights.sum()
        sources = F.pad(weights[:, None] * centred, (0, 0, 0, len(self.degrees) - len(targets)))
        laplacian = (sparse.diags_array((1 + LEAK) * self.degrees) - self.edges).tocsr()
        inverse = sparse.diags_array(1 / self.degrees)
        solved = [cg(laplacian, own.numpy(), rtol=TOLERANCE, M=inverse)[0] for own in sources.T]
        return torch.from_numpy(np.stack(solved, 1))

    def settled(self, scores: Tensor, targets: Tensor, rounds: int) -> Tensor:
        """Each example takes its neighbourhood's class, so borders move to where edges are few.

        Where classes overlap there is no such place, and the largest would swallow the others. So
        it stops short of a round that shrinks a class much.
        """
        votes = _votes(scores)
        fewest = LEAST_KEPT * votes.sum(0)
        for _ in range(rounds):
            shares = votes
            for _ in range(STEPS_TO_SETTLE):
                shares[: len(targets)] = targets
                shares = torch.from_numpy(self.edges @ shares.numpy() / self.degrees[:, None])
            if ((votes := _votes(shares)).sum(0) < fewest).any():
                break
            scores = shares
        return scores


def surest(scores: Tensor, share: float) -> Tensor:
    """Each example's class, or −1 unless it is among that share of its class with the widest lead.

    Taking a share of each class keeps a hard class from losing its guesses to an easy one.
    """
    top = scores.topk(2)
    guesses = top.indices[:, 0].where(_is_reached(scores)[:, 0], -1)
    order = (top.values[:, 1] - top.values[:, 0]).argsort(stable=True)
    for members in [order[guesses[order] == label] for label in range(scores.shape[1])]:
        guesses[members[max(round(share * len(members)), 1) :]] = -1
    return guesses


def _votes(scores: Tensor) -> Tensor:
    return (F.one_hot(scores.argmax(1), scores.shape[1]) * _is_reached(scores)).float()


def _is_reached(scores: Tensor) -> Tensor:
    return scores.ne(0).any(1, keepdim=True)


def _narrowing(sample: Tensor) -> Callable[[Tensor], Tensor]:
    """Among many features an example's length says little, so only its direction is kept."""
    if sample.shape[1] <= WIDEST:
        return lambda features: features
    sample = sample[:: -(-len(sample) // MOST_FOR_COMPONENTS)]
    with Noise(0).as_global():
        axes = torch.pca_lowrank(sample, min(WIDEST, len(sample)), niter=4)[2]
    centre = sample.mean(0) @ axes
    return lambda features: F.normalize(features @ axes - centre)
