"""Picks the examples that best stand for the rest."""

import torch
from torch import Tensor

ROUNDS = 3


def covering(points: Tensor, weights: Tensor, taken: Tensor, count: int) -> list[int]:
    """Places of points that make the weighted squared distance to the nearest pick small.

    These are k-medoids around the points that are `taken` already. Picks are made one by one, so
    the first matter most, and then each moves to the middle of the points that it serves.
    """
    apart = torch.cdist(points, points).square_()
    served = torch.full((len(points),), float(apart.max()))
    for part in taken.split(len(points)) if len(taken) else ():
        served = served.minimum(torch.cdist(points, part).square_().amin(1))
    picks = _one_by_one(apart, weights, served.clone(), min(count, len(points)))
    for _ in range(ROUNDS if picks else 0):
        nearest, cells = apart[picks].min(0)
        for place, pick in enumerate(picks):
            members = ((cells == place) & (nearest < served)).nonzero().flatten()
            members = members[~torch.isin(members, torch.tensor(picks)) | (members == pick)]
            if len(members):
                picks[place] = int(
                    members[(apart[members][:, members] @ weights[members]).argmin()]
                )
    return picks


def _one_by_one(apart: Tensor, weights: Tensor, served: Tensor, count: int) -> list[int]:
    """A pick changes the others' gains only through the points that it comes nearer to."""
    gains, picks = weights @ (served[:, None] - apart).clamp_(min=0), []
    for _ in range(count):
        picks.append(pick := int(gains.argmax()))
        nearer = (apart[pick] < served).nonzero().flatten()
        before, after = served[nearer, None], apart[pick, nearer, None]
        gains -= weights[nearer] @ (before - apart[nearer].maximum(after)).clamp_(min=0)
        served[nearer], gains[pick] = after[:, 0], -torch.inf
    return picks


def worth(probabilities: Tensor, counts: Tensor) -> Tensor:
    """Of each example's label: the model's doubt, times the rarity of its likely classes."""
    first, second = probabilities.topk(2).values.unbind(1)
    rarity = 1 / (1 + counts)
    return (1 - first + second).clamp(min=1e-4) * (probabilities @ rarity)
