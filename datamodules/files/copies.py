"""Finds examples that are the same, or nearly so, which would let a test leak into training."""

import hashlib
import math
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from lit_pretrain.datamodules.examples import Examples
from lit_pretrain.layers import Preprocessing, Standardisation
from lit_pretrain.layers.input_format import InputFormat
from lit_pretrain.layers.table_encoding import TableEncoding
from lit_pretrain.pictures import thumbnails

Ids = NDArray[np.int64]

# Near-copies are at most this many, and are this many times closer than the next example is.
NEIGHBOURS, GAP = 128, 3.0
# The search takes time in proportion to the labelled examples times all of them.
MOST_SEARCHED = 10_000
THUMBNAIL = 16
# With fewer values in an example, or with this share of chance repeats, likeness proves nothing.
FEWEST_VALUES, BY_CHANCE = 4, 0.05


def search(everything: Examples, labelled: Examples, wanted: InputFormat) -> Ids:
    """Two rows, with a column for every example.

    The first row is the first labelled example that it is a copy or near-copy of, or else −1. The
    second is 1 if it is labelled, and its whole class might be near-copies.
    """
    rows, is_tight = labelled.rows.numpy(), np.zeros(len(everything), np.int64)
    if repeat_by_chance(labelled):
        found = np.full(len(everything), -1)
        found[rows] = np.arange(len(rows))
        return np.stack([found, is_tight])
    hashes = _hashes(everything)
    first = pd.Series(np.arange(len(rows)), hashes[rows]).groupby(level=0).min()
    found = first.reindex(hashes, fill_value=-1).to_numpy(copy=True)
    if 2 < len(rows) <= MOST_SEARCHED and math.prod(labelled.shape) >= FEWEST_VALUES:
        place = _placer(labelled, wanted)
        points = torch.cat([place(inputs) for inputs, _ in labelled.batches()])
        sets, reach, is_tight[rows] = _near_sets(points, found[rows], labelled.labels)
        nearest = [_nearest(place(inputs), points, reach) for inputs, _ in everything.batches()]
        found = np.where(found < 0, np.concatenate(nearest), found)
        found = np.where(found < 0, -1, sets[found])
    return np.stack([found, is_tight])


def repeat_by_chance(labelled: Examples) -> bool:
    """Whether rows would still repeat if each column were shuffled on its own."""
    if len(labelled.shape) > 1 or not labelled:
        return False
    rows = labelled.spread(2**22).inputs().numpy()
    shuffled = pd.DataFrame(np.random.default_rng(0).permuted(rows, axis=0))
    return bool(shuffled.duplicated().mean() > BY_CHANCE)


def joined(count: int, *links: tuple[Ids, Ids]) -> Ids:
    """For each of so many things, the first of those that the links join it to."""
    starts, ends = map(np.concatenate, zip(*links, strict=True))
    graph = coo_array((np.ones(len(starts), bool), (starts, ends)), (count, count))
    sets = connected_components(graph, directed=False)[1]
    first: Ids = np.unique(sets, return_index=True)[1][sets]
    return first


def encoding_of(wanted: InputFormat) -> Preprocessing:
    """The step after which every feature counts alike."""
    return TableEncoding.of(wanted) if wanted.values == "table" else Standardisation()


def _hashes(examples: Examples) -> Ids:
    batches = (inputs.flatten(1).numpy() for inputs, _ in examples.batches())
    digests = (hashlib.sha256(row).digest()[:8] for batch in batches for row in batch)
    return np.frombuffer(b"".join(digests), np.int64)


def _placer(labelled: Examples, wanted: InputFormat) -> Callable[[Tensor], Tensor]:
    """Maps inputs to points, at which every column counts alike and a pixel's noise doesn't."""
    step, shrunk = encoding_of(wanted), partial(thumbnails, side=THUMBNAIL)
    step.build(tuple(shrunk(labelled[:1].inputs()).shape[1:]))
    step.fit(shrunk(inputs) for inputs, _ in labelled.batches())
    return lambda inputs: step(shrunk(inputs)).flatten(1)


def _near_sets(points: Tensor, exact: Ids, labels: Tensor) -> tuple[Ids, Tensor, Ids]:
    """Each point's set, how close a near-copy of it is at most, and whether its class is tight."""
    count = min(NEIGHBOURS + 2, len(points))
    found = [torch.cdist(part, points).topk(count, largest=False) for part in points.split(1000)]
    distances, neighbours = map(torch.cat, zip(*found, strict=True))
    # Each point is its own nearest. Those before the last wide gap are its near-copies.
    is_gap, before = distances[:, 1:] > GAP * distances[:, :-1], torch.arange(1, count)
    classes = torch.zeros_like(labels).long() if labels.is_floating_point() else labels
    # A gap around a whole class may only show that it is easy to tell.
    holds_class = before >= classes.bincount()[classes].unsqueeze(1)
    inside = (before * (is_gap & ~holds_class)).amax(1, keepdim=True).clamp(min=1)
    is_near = torch.arange(count) < inside
    near = is_near.nonzero()[:, 0].numpy(), neighbours[is_near].numpy()
    sets = joined(len(points), near, (np.arange(len(points)), exact))
    return (
        sets,
        distances.gather(1, inside).flatten() / GAP,
        (is_gap & holds_class).any(1).long().numpy(),
    )


def _nearest(asked: Tensor, points: Tensor, reach: Tensor) -> Ids:
    distance, nearest = torch.cdist(asked, points).min(1)
    return nearest.where(distance < reach[nearest], -1).numpy()
