"""A fitted scikit-learn estimator as a `Network`, so that it is stored without a pickle."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from lit_pretrain.layers import Forest, Network

FOREST = "forest"
Array = NDArray[Any]


@dataclass(frozen=True)
class Tree:
    """An entry for each node. A row goes left if its feature is at most the threshold."""

    is_leaf: Array
    feature: Array
    threshold: Array
    left: Array
    right: Array
    values: Array
    depth: int


def as_network(front: Network, estimator: Any) -> Network | None:
    """None for a kind that has no such form. The caller checks that it gives the same answers.

    Args:
        front: What made the estimator's features, with an empty head.
    """
    from sklearn import ensemble, tree

    outputs = len(front.classes)
    if hasattr(estimator, "coef_") and hasattr(estimator, "intercept_"):
        return _with_head(front, np.atleast_2d(estimator.coef_), estimator.intercept_)
    if front.feature_scaling is not None:
        return None
    boosters = ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor
    if isinstance(estimator, boosters):
        # scikit-learn has no public way to its boosted trees.
        rounds, start = estimator._predictors, estimator._baseline_prediction.ravel()
        trees = [_boosted(own.nodes, n, len(start)) for row in rounds for n, own in enumerate(row)]
        return _with_head(front, np.eye(len(start)), start, _forest(trees, gives_votes=False))
    forests = (
        ensemble.ExtraTreesClassifier, ensemble.ExtraTreesRegressor,
        ensemble.RandomForestClassifier, ensemble.RandomForestRegressor,
    )  # fmt: skip
    members = estimator.estimators_ if isinstance(estimator, forests) else [estimator]
    if not isinstance(members[0], tree.BaseDecisionTree):
        return None
    trees = [_grown(member.tree_, share=1 / len(members)) for member in members]
    return _with_head(front, np.eye(outputs), 0.0, _forest(trees, not front.regression))


def _grown(tree: Any, share: float) -> Tree:
    left, right = tree.children_left, tree.children_right
    values = share * tree.value[:, 0]
    return Tree(left < 0, tree.feature, tree.threshold, left, right, values, tree.max_depth)


def _boosted(nodes: Array, output: int, outputs: int) -> Tree:
    return Tree(
        nodes["is_leaf"] > 0,
        nodes["feature_idx"],
        nodes["num_threshold"],
        nodes["left"],
        nodes["right"],
        np.outer(nodes["value"], np.eye(outputs)[output]),
        int(nodes["depth"].max()),
    )


def _forest(trees: list[Tree], gives_votes: bool) -> tuple[Forest, dict[str, Array]]:
    """The layer's pattern, and its tensors."""

    def joined(name: str) -> Array:
        return np.concatenate([getattr(tree, name) for tree in trees])

    sizes = [len(tree.is_leaf) for tree in trees]
    roots, is_leaf = np.cumsum([0, *sizes[:-1]]), joined("is_leaf")
    own, first = np.arange(len(is_leaf)), roots.repeat(sizes)
    leaves = np.concatenate([tree.values[tree.is_leaf].astype(np.float32) for tree in trees])
    values, places = np.unique(leaves, axis=0, return_inverse=True)
    value_of = np.zeros_like(own)
    value_of[is_leaf] = places.ravel()
    tensors = {
        "roots": roots,
        "feature": np.where(is_leaf, 0, joined("feature")),
        "threshold": _rounded_down(joined("threshold")),
        "left": np.where(is_leaf, own, first + joined("left")),
        "right": np.where(is_leaf, own, first + joined("right")),
        "value_of": value_of,
        "values": values,
    }
    depth = max(tree.depth for tree in trees)
    return Forest(len(trees), len(own), depth, len(values), values.shape[1], gives_votes), tensors


def _rounded_down(thresholds: Array) -> Array:
    """To single precision, so that every input goes the way that it went."""
    nearest = thresholds.astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)


@torch.no_grad()
def _with_head(
    front: Network, weight: Array, bias: Any, forest: tuple[Forest, dict[str, Array]] | None = None
) -> Network | None:
    network = front
    if forest is not None:
        network = Network.for_format(
            front.input_format, {FOREST: forest[0]}, front.configured_steps
        )
        network.preprocessing.load_state_dict(front.preprocessing.state_dict())
        network.layers[FOREST].load_state_dict({k: torch.tensor(v) for k, v in forest[1].items()})
        network.add_head(front.classes, regression=front.regression)
        network.untrained.clear()
    head = network.head
    assert head is not None
    # Of two classes, scikit-learn scores only the second.
    rows = slice(1, None) if (len(weight), len(head.bias)) == (1, 2) else slice(None)
    if weight.shape != head.weight[rows].shape:
        return None
    head.weight[rows], head.bias[rows] = torch.tensor(weight), torch.tensor(bias)
    return network.eval()
