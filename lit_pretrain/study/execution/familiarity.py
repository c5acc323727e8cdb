"""Fits the part of `best/` that knows input unlike the training data."""

import math
import warnings

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from lit_pretrain.datamodules import DataModule, Examples
from lit_pretrain.datamodules.features import Features
from lit_pretrain.layers import Forest, Network
from lit_pretrain.layers.familiarity import Familiarity
from lit_pretrain.layers.looking import looking

# Of the examples that the limit wasn't fitted to, this share lies within it.
FAMILIAR_SHARE, FOLDS = 0.98, 5
# A network has drawn its training examples together, so new ones lie further out than they show.
ROOM_AT_THE_TOP = 1.25
# The greatest of n distances leaves 1 in n + 1 beyond it, so the limit grows by this over n.
ROOM_FOR_FEW = 3
# An unlabelled example beyond the labelled ones' limit may be junk, and isn't learned. A row's
# limit has no room of its own, so it must be this far beyond.
STRAY = 2.0
# Labelled and unlabelled examples that are used. A layer's features are costly, and input isn't.
MOST_AT_THE_TOP, MOST_OF_INPUT = (400, 200), (2000, 2000)
MOST_DIRECTIONS, EXAMPLES_A_DIRECTION = 32, 3
MOST_CLUSTERS, EXAMPLES_A_CLUSTER = 16, 60
# A smaller cluster would pass a few outliers as usual, and would give their values away.
SMALLEST_CLUSTER = 10
# Each cluster's covariance is drawn towards that of all, as if by so many examples.
BORROWED = 5
# The least variance of a feature, and of one with only two values, such as a rare category's.
FLOOR, TWO_VALUED_FLOOR = 1e-3, 0.05
# No feature of a layer is divided by less than this share of their typical spread.
LEAST_SPREAD = 0.3


def reads_the_top(network: Network) -> bool:
    """Whether examples are compared by its top layer's output. A row says enough as it is."""
    layers = network.layers.values()
    has_features = bool(layers) and not any(isinstance(layer, Forest) for layer in layers)
    return has_features and len(network.shape_for(after_preprocessing=True)) > 1


def features_of(network: Network, examples: Examples) -> Tensor:
    if reads_the_top(network):
        return Features(network)(examples)
    with looking(network):
        return torch.cat([network.preprocess(x).flatten(1).float() for x, _ in examples.batches()])


def familiarity_of(network: Network, data: DataModule) -> Familiarity:
    """Of a network that was trained on this data."""
    of_top = reads_the_top(network)
    most_labelled, most_unlabelled = MOST_AT_THE_TOP if of_top else MOST_OF_INPUT
    train = data.split("train")
    labelled = train[: max(most_labelled, 2 * data.num_classes)]
    known, units = features_of(network, labelled), data.units_of(labelled)
    found = _limited(known, units, of_top)
    # Which unlabelled examples are of one group isn't known, and they would set too tight a limit.
    if not data.has_groups and (pool := data.others(train)[:most_unlabelled]):
        more = features_of(network, pool)
        more = more[found(more) < (1 if of_top else STRAY)]
        units = torch.cat([units, units.max() + 1 + torch.arange(len(more))])
        found = _limited(torch.cat([known, more]), units, of_top)
    return found


def _limited(features: Tensor, units: Tensor, of_top: bool) -> Familiarity:
    """With a limit from held-out examples."""
    places = units.unique(return_inverse=True)[1]
    places = places if places.max() else torch.arange(len(places))
    folds = [places % FOLDS == fold for fold in range(min(FOLDS, int(places.max()) + 1))]
    held_out = [_fitted(features[~own], of_top)(features[own]) for own in folds if not own.all()]
    found = _fitted(features, of_top)
    distances = torch.cat(held_out or [found(features)]).sort().values
    rank = min(math.ceil(FAMILIAR_SHARE * (len(distances) + 1)), len(distances))
    room = (1 + ROOM_FOR_FEW / len(distances)) * (ROOM_AT_THE_TOP if of_top else 1)
    found.limit.fill_(room * max(distances[rank - 1].item(), 1.0))
    return found


def _fitted(features: Tensor, of_top: bool) -> Familiarity:
    (count, width), centre = features.shape, features.median(0).values
    lows, highs = features.aminmax(dim=0)
    is_two_valued = ((features == lows) | (features == highs)).all(0)
    spread = (features - centre).abs().mean(0)
    spread = spread.where(~is_two_valued, (highs - lows).where(highs > lows, 1.0))
    spread = spread.clamp(min=LEAST_SPREAD * float(spread.mean()) * of_top)
    floors = torch.where(is_two_valued, TWO_VALUED_FLOOR, FLOOR)

    directions = max(min(MOST_DIRECTIONS, count // EXAMPLES_A_DIRECTION, width), 1)
    scaling = Familiarity(width, directions, 1, of_top)
    scaling.centre, scaling.scale = centre, spread
    tamed = scaling.tamed(features)
    centred = tamed - (mean := tamed.mean(0))
    basis = main_directions(centred, directions)
    main = centred @ basis
    whitening, shifts = _clusters(main, basis.T @ (floors[:, None] * basis))
    unexplained = width - directions
    rest = (centred - main @ basis.T).square().sum(1).mean() + unexplained * floors.mean()

    found = Familiarity(width, directions, len(shifts), of_top)
    rest_weight = min(unexplained, directions) / rest if unexplained else torch.zeros(())
    found.load_state_dict({
        "centre": centre, "scale": spread, "mean": mean, "basis": basis, "whitening": whitening,
        "shifts": shifts, "rest_weight": rest_weight[None], "limit": torch.ones(1),
    })  # fmt: skip
    return found


def main_directions(centred: Tensor, count: int) -> Tensor:
    from sklearn.utils.extmath import randomized_svd

    return torch.tensor(randomized_svd(centred.numpy(), count, n_iter=3, random_state=0)[2].T)


def _clusters(points: Tensor, floor: Tensor) -> tuple[Tensor, Tensor]:
    """`Familiarity`'s whitening and shifts, from a mixture of Gaussians."""
    from sklearn.mixture import GaussianMixture

    points, shares = points.double(), np.ones((len(points), 1))
    if (count := min(MOST_CLUSTERS, len(points) // EXAMPLES_A_CLUSTER)) > 1:
        mixture = GaussianMixture(count, reg_covar=FLOOR, max_iter=20, random_state=0)
        with threadpool_limits(1), warnings.catch_warnings(action="ignore"):  # A rough fit will do.
            shares = mixture.fit(points.numpy()).predict_proba(points.numpy())
        shares = shares[:, shares.sum(0) >= SMALLEST_CLUSTER]
    members = torch.tensor(shares.T)
    sizes = members.sum(1)[:, None]
    means = members @ points / sizes
    away = points - means[:, None]
    scatters = (members[..., None] * away).mT @ away
    pooled = scatters.sum(0) / sizes.sum()
    covariances = (scatters + BORROWED * pooled) / (sizes[..., None] + BORROWED) + floor
    whitenings = torch.linalg.cholesky(covariances).inverse().mT
    return torch.cat(list(whitenings), 1), (means[:, None] @ whitenings)[:, 0]
