"""Finds examples that are the same, or nearly so, which would let a test leak into training."""

import hashlib
from collections.abc import Callable

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor
from torch.nn import functional as F

from lit_pretrain.datamodules.examples import Examples
from lit_pretrain.layers import Standardisation
from lit_pretrain.layers.input_format import InputFormat
from lit_pretrain.layers.table_encoding import TableEncoding

Ids = NDArray[np.int64]

# Near-copies are at most this many, and are this many times closer than the next example is.
NEIGHBOURS, GAP = 32, 3.0
# The search takes time in proportion to the labelled examples times all of them.
MOST_SEARCHED = 10_000
# A class that would be left with fewer sets of near-copies is simply a tight class.
FEWEST_SETS = 5
THUMBNAIL = 16


def originals(everything: Examples, labelled: Examples, wanted: InputFormat) -> Ids:
    """For every example, the first labelled one that it is a copy or near-copy of, or else −1."""
    rows, hashes = labelled.rows.numpy(), _hashes(everything)
    first = pd.Series(np.arange(len(rows)), hashes[rows]).groupby(level=0).min()
    found: Ids = first.reindex(hashes, fill_value=-1).to_numpy(copy=True)
    if 2 < len(rows) <= MOST_SEARCHED:
        place = _placer(labelled, wanted)
        points = torch.cat([place(inputs) for inputs, _ in labelled.batches()])
        sets, reach = _near_sets(points, found[rows], labelled.labels)
        nearest = [_nearest(place(inputs), points, reach) for inputs, _ in everything.batches()]
        found = np.where(found < 0, np.concatenate(nearest), found)
        found = np.where(found < 0, -1, sets[found])
    return found


def joined(count: int, *links: tuple[Ids, Ids]) -> Ids:
    """For each of so many things, the first of those that the links join it to."""
    starts, ends = map(np.concatenate, zip(*links, strict=True))
    graph = coo_array((np.ones(len(starts), bool), (starts, ends)), (count, count))
    sets = connected_components(graph, directed=False)[1]
    first: Ids = np.unique(sets, return_index=True)[1][sets]
    return first


def _hashes(examples: Examples) -> Ids:
    batches = (inputs.flatten(1).numpy() for inputs, _ in examples.batches())
    digests = (hashlib.sha256(row).digest()[:8] for batch in batches for row in batch)
    return np.frombuffer(b"".join(digests), np.int64)


def _placer(labelled: Examples, wanted: InputFormat) -> Callable[[Tensor], Tensor]:
    """Maps inputs to points, at which every column counts alike and a pixel's noise doesn't."""
    step = TableEncoding.of(wanted) if wanted.values == "table" else Standardisation()

    def shrunk(inputs: Tensor) -> Tensor:
        if inputs.ndim != 4:
            return inputs
        return F.adaptive_avg_pool2d(inputs, [min(side, THUMBNAIL) for side in inputs.shape[2:]])

    step.build(tuple(shrunk(labelled[:1].inputs()).shape[1:]))
    step.fit(shrunk(inputs) for inputs, _ in labelled.batches())
    return lambda inputs: step(shrunk(inputs)).flatten(1)


def _near_sets(points: Tensor, exact: Ids, labels: Tensor) -> tuple[Ids, Tensor]:
    """Each point's set, and how close to it something else must be to count as a near-copy."""
    count = min(NEIGHBOURS + 2, len(points))
    found = [torch.cdist(part, points).topk(count, largest=False) for part in points.split(1000)]
    distances, neighbours = map(torch.cat, zip(*found, strict=True))
    # Each point is its own nearest. Those before the last wide gap are its near-copies.
    is_gap = distances[:, 1:] > GAP * distances[:, :-1]
    inside = 1 + (is_gap * torch.arange(count - 1)).amax(1, keepdim=True)
    reach, is_near = distances.gather(1, inside).flatten() / GAP, torch.arange(count) < inside

    def sets_of(linked: Tensor) -> Ids:
        near = linked.nonzero()[:, 0].numpy(), neighbours[linked].numpy()
        return joined(len(points), near, (np.arange(len(points)), exact))

    classes = torch.zeros(len(labels)) if labels.is_floating_point() else labels
    sets_in_class = pd.Series(sets_of(is_near)).groupby(classes.numpy()).transform("nunique")
    is_tight = torch.tensor(sets_in_class.to_numpy() < FEWEST_SETS)
    return sets_of(is_near & ~is_tight[:, None] & ~is_tight[neighbours]), reach * ~is_tight


def _nearest(asked: Tensor, points: Tensor, reach: Tensor) -> Ids:
    distance, nearest = torch.cdist(asked, points).min(1)
    return nearest.where(distance < reach[nearest], -1).numpy()
