from functools import partial

import numpy as np
import pytest
import torch
from sklearn.datasets import make_moons
from torch.nn import functional as F
from torch.testing import assert_close

from lit_pretrain.datamodules import DataModule, Dataset, Examples, neighbours
from lit_pretrain.errors import ConfigError
from lit_pretrain.layers import Backbone, Competitive, Dense, NoisyReLU
from lit_pretrain.modules import PropagatedProbe, RidgeProbe, SelfTrainer, propagation
from lit_pretrain.modules.propagation import NeighbourGraph, surest
from lit_pretrain.transforms import Jitter

ONE_OF_EACH = torch.eye(2), torch.ones(2)


def moons(count, seed=0):
    """The first two are the tips that lie nearest the other class."""
    points, labels = make_moons(count, noise=0.05, random_state=seed)
    points = np.vstack([[[1, 0], [0, 0.5]], points]) - [0.5, 0.25]
    return torch.tensor(points).float(), torch.tensor([0, 1, *labels])


class Moons(DataModule):
    def load(self):
        (points, labels), test = moons(400), Examples(*moons(200, 1))
        return Dataset("ab", Examples(points[:2], labels[:2]), test, test, Examples(points[2:]))


def test_scores_solve_poissons_equation_on_the_dense_graph(monkeypatch):
    monkeypatch.setattr(propagation, "TOLERANCE", 1e-7)
    points, labels, weights = torch.randn(40, 3), torch.tensor([0, 1, 2, 2]), torch.rand(4)
    edges = torch.zeros(40, 40)
    for own, point in enumerate(points):
        distances, places = (points - point).norm(dim=1).sort()
        edges[own, places[1:6]] = (-4 * (distances[1:6] / distances[5]) ** 2).exp()
    edges, targets, sources = (edges + edges.T) / 2, F.one_hot(labels).float(), torch.zeros(40, 3)
    mean = (weights[:, None] * targets).sum(0) / weights.sum()
    sources[:4] = weights[:, None] * (targets - mean)
    expected = torch.linalg.solve(1.001 * edges.sum(1).diag() - edges, sources)
    assert_close(NeighbourGraph(points, 5).scores(targets, weights), expected, rtol=0, atol=2e-3)
    assert expected.abs().mean() > 0.2


def test_settling_is_repeated_averaging_with_the_labels_held(monkeypatch):
    monkeypatch.setattr(propagation, "LEAST_KEPT", 0)
    graph, scores = NeighbourGraph(torch.randn(30, 2), 4), torch.randn(30, 2)
    walk = F.normalize(torch.tensor(graph.edges.toarray()), p=1)
    expected = F.one_hot(scores.argmax(1)).float()
    for _ in range(10):
        expected = walk @ torch.cat([torch.eye(2), expected[2:]])
    assert_close(graph.settled(scores, torch.eye(2), 1), expected)


@pytest.mark.parametrize("every", [2, 10], ids=["even", "uneven"])
@pytest.mark.parametrize("seed", range(3))
def test_settling_lets_no_class_swallow_one_that_it_overlaps(every, seed):
    torch.manual_seed(seed)
    labels = (torch.arange(1040) % every == 0).long()
    graph = NeighbourGraph(torch.randn(1040, 30) + 3 * labels[:, None] * torch.eye(30)[0])
    targets = F.one_hot(labels[:40]).float()
    first = graph.scores(targets, 1 / targets.mean(0)[labels[:40]])

    def least_recall(scores):
        return min((scores[labels == own].argmax(1) == own).float().mean() for own in (0, 1))

    assert least_recall(graph.settled(first, targets, 3)) > least_recall(first) - 0.15 > 0.3


def test_labels_follow_the_clusters_also_when_neighbours_are_found_by_cells(monkeypatch):
    monkeypatch.setattr(neighbours, "MOST_COMPARED_WITH_ALL", 100)
    monkeypatch.setattr(neighbours, "POINTS_A_CELL", 30)
    points, labels = moons(1000)
    graph = NeighbourGraph(points)
    assert graph.edges.nnz <= 20 * len(points)
    assert torch.equal(graph.scores(*ONE_OF_EACH).argmax(1), labels)


def test_what_no_label_reaches_gets_no_guess():
    points = torch.cat([moons(200)[0], 100 + torch.randn(30, 2)])
    graph = NeighbourGraph(points)
    for scores in (first := graph.scores(*ONE_OF_EACH), graph.settled(first, torch.eye(2), 2)):
        assert (surest(scores, 1.0) < 0).tolist() == [False] * 202 + [True] * 30


@pytest.mark.parametrize("points", [torch.zeros(50, 3), torch.eye(3), torch.eye(5).repeat(20, 1)])
def test_copies_and_tiny_pools_give_finite_scores(points):
    assert NeighbourGraph(points).scores(*ONE_OF_EACH).isfinite().all()


def test_wide_features_are_narrowed_a_part_at_a_time(monkeypatch):
    monkeypatch.setattr(propagation, "VALUES_AT_ONCE", 200 * 70)
    labels, sizes = torch.arange(302) % 2, []
    examples = Examples(torch.randn(302, 200) + labels[:, None])

    def features(part):
        sizes.append(len(part))
        return part.inputs()

    graph = NeighbourGraph.of(features, examples[:2], examples[2:])
    assert max(sizes) == 70 and torch.equal(graph.scores(*ONE_OF_EACH).argmax(1), labels)


def test_each_class_keeps_its_own_surest():
    scores = torch.tensor([[9, 0], [8, 0], [7, 0], [6, 0], [0, 1], [0, 2.0]])
    assert surest(scores, 0.5).tolist() == [0, 0, -1, -1, -1, 1]


def error(stage, data):
    test = data.split("test")
    return (stage.network.eval()(test.inputs()).argmax(1) != test.labels).float().mean()


def test_a_self_trainer_that_starts_from_the_graph_learns_the_clusters(train):
    def fit(propagated):
        layers = {name: Dense(32, NoisyReLU(), NoisyReLU()) for name in ("h1", "h2")}
        adam = partial(torch.optim.Adam, lr=0.02)
        view = [Jitter(0.05)]
        stage = SelfTrainer(layers=layers, optimizer=adam, propagated=propagated, strong=view)
        return error(train(stage, Moons(), max_epochs=120), Moons())

    assert fit(0.8) < 0.03 and fit(0) > 0.2


def test_a_probe_gains_from_the_pool_and_then_stands_alone(train, own_data):
    class FewLabels(DataModule):
        def load(self):
            inputs, labels = own_data.blobs(600, 1, 6, 3)
            noisy = Examples(inputs + 0.25 * torch.randn(inputs.shape), labels)
            return Dataset("abc", noisy[:6], noisy[:0], noisy[400:], noisy[:400].without_labels())

    data = FewLabels()
    plain, spread = (train(kind(layers={}), data) for kind in (RidgeProbe, PropagatedProbe))
    assert error(spread, data) < error(plain, data) - 0.08
    assert spread.network.describe() == plain.network.describe()
    assert spread.sources().is_treatment(about_transfer=False)


def test_without_further_examples_it_is_the_plain_probe(toy, train, same):
    layers = {"h1": Competitive(4, 3)}
    plain, spread = (train(kind(layers=layers), toy()) for kind in (RidgeProbe, PropagatedProbe))
    assert same(plain, spread)


def test_folds_share_their_part_of_the_pool(toy, train, monkeypatch):
    pools, of = [], NeighbourGraph.of
    monkeypatch.setattr(
        NeighbourGraph, "of", lambda *given: pools.append(given[2].rows.tolist()) or of(*given)
    )
    for fold in (0, 1):
        layers = {"net": Backbone("test_resnet", pretrained=False, size=16)}
        probe = PropagatedProbe(most_unlabelled=20, layers=layers, flips=False, turns=False, crop=1)
        train(probe, toy(300, labels=6, fold=fold))
    assert len(pools[0]) == 20 and len({*pools[0]} & {*pools[1]}) >= 17


@pytest.mark.parametrize("kind", [PropagatedProbe, SelfTrainer])
def test_a_quantity_is_refused(train, kind):
    class Quantity(DataModule):
        def load(self):
            examples = Examples(torch.rand(9, 2), torch.rand(9))
            return Dataset(["y"], examples, examples, examples, regression=True)

    with pytest.raises(ConfigError, match="these labels are a quantity"):
        train(kind(layers={}), Quantity())
