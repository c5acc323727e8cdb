"""Nearest neighbours: exact among thousands of points, and by cells among more."""

import math
import warnings
from collections.abc import Iterator

import torch
from torch import Tensor

MOST_COMPARED_WITH_ALL = 10_000
# Each point is entered in the cells of its nearest centres, so that a close twin shares one.
POINTS_A_CELL, CELLS_A_POINT = 400, 8
SAMPLED_A_CELL = 30
DISTANCES_AT_ONCE = 2**23


class Neighbours:
    """Finds a point that is much closer than the rest all but surely, and the others roughly.

    Args:
        points: (count, features).
    """

    def __init__(self, points: Tensor) -> None:
        self.points, self._centres = points, _centres(points)
        nearest = _nearest(points, self._centres, CELLS_A_POINT)[1]
        cells, order = nearest.flatten().sort(stable=True)
        sizes = cells.bincount(minlength=len(self._centres)).tolist()
        self._members = (order // nearest.shape[1]).split(sizes)

    def of(self, asked: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """(asked, count) distances, rising, and places. Any that a cell lacks are NaN and 0."""
        distances = torch.full((len(asked), count), math.nan)
        places = torch.zeros(len(asked), count, dtype=torch.int64)
        for rows, members in self._by_cell(asked):
            near, found = _nearest(asked[rows], self.points[members], count)
            distances[rows, : near.shape[1]], places[rows, : near.shape[1]] = near, members[found]
        return distances, places

    def _by_cell(self, asked: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        cells, order = _nearest(asked, self._centres, 1)[1].flatten().sort(stable=True)
        by_cell = order.split(cells.bincount(minlength=len(self._centres)).tolist())
        pairs = zip(by_cell, self._members, strict=True)
        return ((rows, members) for rows, members in pairs if len(rows) and len(members))


def _centres(points: Tensor) -> Tensor:
    if len(points) <= MOST_COMPARED_WITH_ALL:
        return points[:1]
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    count, generator = len(points) // POINTS_A_CELL, torch.Generator().manual_seed(0)
    sample = points[torch.randperm(len(points), generator=generator)[: SAMPLED_A_CELL * count]]
    # On one thread, so that every machine's sums, and so its cells, come out alike.
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        means = KMeans(count, init="random", n_init=1, max_iter=5, random_state=0).fit(
            sample.numpy()
        )
    return torch.from_numpy(means.cluster_centers_)


def _nearest(asked: Tensor, points: Tensor, count: int) -> tuple[Tensor, Tensor]:
    parts = asked.split(max(1, DISTANCES_AT_ONCE // len(points)))
    found = [
        torch.cdist(part, points).topk(min(count, len(points)), largest=False) for part in parts
    ]
    distances, places = map(torch.cat, zip(*found, strict=True))
    return distances, places
