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
from lit_pretrain.datamodules.neighbours import MOST_COMPARED_WITH_ALL, Neighbours
from lit_pretrain.layers import Preprocessing, Standardisation
from lit_pretrain.layers.input_format import InputFormat
from lit_pretrain.layers.preprocessing.table_encoding import TableEncoding
from lit_pretrain.pictures import thumbnails

Ids = NDArray[np.int64]

# Near-copies are at most this many, and are this many times closer than the next example is.
NEIGHBOURS, GAP = 128, 3.0
THUMBNAIL, PROJECTED = 16, 128
# With fewer values in an example, gaps arise by chance more often, and so must be wider.
FEW_VALUES = 4
# With this chance of an equal row, likeness proves nothing.
BY_CHANCE = 0.05
# A gap around a greater share of all examples sets a cluster or an outlier apart.
LARGEST_SHARE = 1 / 3
# So many equal rows with different labels are a common state, such as all zeros.
COMMON = 20
ASKED_AT_ONCE = 2**24


def search(
    everything: Examples, labelled: Examples, wanted: InputFormat, most: int = NEIGHBOURS
) -> Ids:
    """Three rows, with a column for every example.

    The first is the first labelled example that it is a copy or near-copy of, or else −1. For a
    labelled example, the second is 1 if its whole class might be near-copies, and the third is 1
    if it is a common row, which others equal by chance. Near-copies come in sets of up to `most`.
    """
    if dates := [place for place, column in enumerate(wanted.inputs) if column.role == "date"]:
        # A row that was entered twice is a copy, whenever that was.
        undated = Examples(everything.storage).inputs().index_fill(1, torch.tensor(dates), 0)
        everything, labelled = Examples(undated), Examples(undated, labelled.labels, labelled.rows)
    rows, places = labelled.rows.numpy(), np.arange(len(labelled))
    is_tight, is_common = np.zeros((2, len(everything)), np.int64)
    if not labelled:
        return np.stack([np.full(len(everything), -1), is_tight, is_common])
    hashes = _hashes(everything)
    first = pd.Series(places, hashes[rows]).groupby(level=0).min()
    found = first.reindex(hashes, fill_value=-1).to_numpy(copy=True)
    distinct = np.sort(first.to_numpy())
    common = np.append(_are_common(labelled, found[rows]), False)  # The last is for −1.
    if len(distinct) > 2:
        gap = GAP ** max(1, FEW_VALUES / math.prod(labelled.shape))
        originals, place = labelled[torch.from_numpy(distinct)], _placer(labelled, wanted)
        neighbours = Neighbours(torch.cat([place(inputs) for inputs, _ in originals.batches()]))
        sets, reach, tight = _near_sets(neighbours, originals.labels, common[distinct], gap, most)
        is_tight[rows] = tight[np.searchsorted(distinct, found[rows])]
        if len(others := np.flatnonzero(found < 0)):
            parts = torch.from_numpy(others).split(
                max(1, ASKED_AT_ONCE // neighbours.points.shape[1])
            )
            asked = (torch.cat([place(x) for x, _ in everything[own].batches()]) for own in parts)
            pairs = zip(*(neighbours.of(points, 1) for points in asked), strict=True)
            distance, nearest = (torch.cat(own)[:, 0].numpy() for own in pairs)
            is_near = _before_a_gap(distance, nearest, reach.numpy(), gap)
            found[others] = np.where(is_near, distinct[nearest], -1)
        found = np.where(found < 0, -1, distinct[sets[np.searchsorted(distinct, found)]])
    is_common[rows] = common[found[rows]]
    found[common[found]] = -1
    found[rows] = np.where(is_common[rows], places, found[rows])
    return np.stack([found, is_tight, is_common])


def _before_a_gap(
    distances: NDArray[np.float32], nearest: Ids, reach: NDArray[np.float32], gap: float
) -> NDArray[np.bool_]:
    """Whether each unlabelled example is set apart from the others around its labelled one too.

    Among few labels, many others lie within reach by chance, and those show no gap.
    """
    table = pd.DataFrame({"to": nearest, "distance": distances}).sort_values(
        "distance", ascending=False
    )
    following = np.fmin(table.groupby("to")["distance"].shift(), gap * reach[table["to"]])
    is_near = (following > gap * table["distance"]).groupby(table["to"]).cummax()
    return np.asarray(is_near.sort_index())


def _are_common(labelled: Examples, exact: Ids) -> NDArray[np.bool_]:
    """Whether each row would be likely to repeat if every column were drawn on its own."""
    if len(labelled.shape) > 1 or not labelled:
        return np.zeros(len(labelled), bool)
    chance = np.full(len(labelled), math.log(len(labelled)))
    for column in labelled.inputs().numpy().T:
        _, values, counts = np.unique(column, return_inverse=True, return_counts=True)
        # Its own copies would make each of a row's values look usual.
        others = counts[values] - np.bincount(exact)[exact]
        chance += np.log(np.maximum(others, 1e-3) / len(labelled))
        if chance.max() < math.log(BY_CHANCE):
            break
    sets = pd.Series(labelled.labels.numpy()).groupby(exact)
    is_state = (sets.transform("size") >= COMMON) & (sets.transform("nunique") > 1)
    return np.asarray((chance >= math.log(BY_CHANCE)) | is_state)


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
    # Adding zero turns −0 into 0.
    batches = ((inputs + 0.0).flatten(1).numpy() for inputs, _ in examples.batches())
    digests = (hashlib.sha256(row).digest()[:8] for batch in batches for row in batch)
    return np.frombuffer(b"".join(digests), np.int64)


def _placer(labelled: Examples, wanted: InputFormat) -> Callable[[Tensor], Tensor]:
    """Maps inputs to points, at which every column counts alike and a pixel's noise doesn't."""
    step, shrunk = encoding_of(wanted), partial(thumbnails, side=THUMBNAIL)
    step.build(tuple(shrunk(labelled[:1].inputs()).shape[1:]))
    step.fit(shrunk(inputs) for inputs, _ in labelled.batches())
    width = math.prod(step.output_shape)
    if len(labelled) <= MOST_COMPARED_WITH_ALL or width <= PROJECTED:
        return lambda inputs: step(shrunk(inputs)).flatten(1)
    # A random projection keeps distances to within about a tenth, which a gap easily survives.
    projection = torch.randn(width, PROJECTED, generator=torch.Generator().manual_seed(0))
    return lambda inputs: step(shrunk(inputs)).flatten(1) @ projection


def _near_sets(
    neighbours: Neighbours, labels: Tensor, are_common: NDArray[np.bool_], gap: float, most: int
) -> tuple[Ids, Tensor, Ids]:
    """Each point's set, how close a near-copy of it is at most, and whether its class is tight."""
    count = min(most + 2, len(labels))
    distances, places = neighbours.of(neighbours.points, count)
    # Each point is its own nearest. Those before the last wide gap are its near-copies.
    is_gap, before = distances[:, 1:] > gap * distances[:, :-1], torch.arange(1, count)
    classes = torch.zeros_like(labels).long() if labels.is_floating_point() else labels
    # A gap around a whole class may only show that it is easy to tell.
    class_sizes = classes.bincount()[classes].unsqueeze(1)
    holds_class = before >= class_sizes
    is_small = before <= max(2, LARGEST_SHARE * len(labels))
    inside = (before * (is_gap & is_small & ~holds_class)).amax(1, keepdim=True).clamp(min=1)
    is_rare = torch.from_numpy(~are_common)
    is_near = (torch.arange(count) < inside) & is_rare[places] & is_rare.unsqueeze(1)
    sets = joined(len(labels), (is_near.nonzero()[:, 0].numpy(), places[is_near].numpy()))
    is_tight = (is_gap & (before == class_sizes)).any(1).long().numpy()
    return sets, distances.gather(1, inside).flatten() / gap, is_tight
