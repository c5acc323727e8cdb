import numpy as np
import pytest
import torch
from scipy import stats

from lit_pretrain import metrics
from lit_pretrain.study.analysis.choice import HeldOut, shares_without_each
from lit_pretrain.study.analysis.estimate import Estimate, estimate, gain_of_refitting

ROWS, EVEN = np.arange(100), torch.arange(100) % 2


@pytest.mark.parametrize("wrong", [0, 3, 40])
def test_independent_examples_get_wilsons_interval(wrong):
    found = estimate("error", 1.0 * (wrong > ROWS), EVEN, ROWS)
    expected = stats.binomtest(wrong, 100).proportion_ci(method="wilson")
    assert (found.low, found.high) == pytest.approx((expected.low, expected.high), abs=3e-3)


def test_examples_are_worth_no_more_than_their_series_has_independent_stretches():
    found = estimate("error", 1.0 * (ROWS < 20), EVEN, ROWS, most_independent=20)
    expected = stats.binomtest(4, 20).proportion_ci(method="wilson")
    assert (found.low, found.high) == pytest.approx((expected.low, expected.high), abs=3e-3)
    steady = estimate("squared_error", np.full(100, 0.2), EVEN.double(), ROWS, most_independent=20)
    assert steady.high / steady.error == pytest.approx(np.exp(1.984 * 0.1**0.5), abs=1e-3)


def groups(random):
    wrong = random.random((20, 5)) < random.beta(0.4, 1.6, (20, 1))
    return estimate("error", 1.0 * wrong.ravel(), EVEN, ROWS // 5), 0.2


def uneven(random):
    labels = torch.tensor(ROWS < 10).long()
    guesses = labels ^ torch.tensor(random.random(100) < np.where(labels, 0.35, 0.05))
    losses = metrics.losses("balanced_error", guesses, labels).numpy()
    return estimate("balanced_error", losses, labels, ROWS), 0.2


def quantity(random):
    signal, noise = torch.tensor(random.standard_t(8, size=(2, 100)))
    losses = metrics.losses("squared_error", 2 * signal, 2 * signal + noise).numpy()
    return estimate("squared_error", losses, 2 * signal + noise, ROWS), 0.2


@pytest.mark.parametrize("kind", [groups, uneven, quantity])
def test_it_covers_the_truth_and_is_no_wider_than_that_takes(kind):
    random = np.random.default_rng(0)
    found = [kind(random) for _ in range(400)]
    assert 0.92 <= np.mean([own.low <= truth <= own.high for own, truth in found]) <= 0.99


def test_the_luck_of_the_best_of_many_equals_is_taken_out():
    random, naive, fair = np.random.default_rng(0), [], []
    for _ in range(60):
        losses = 1.0 * (random.random((10, 100)) < 0.3)
        naive.append(losses.mean(1).min())
        fair.append((shares_without_each(losses, ROWS) * losses).sum(0).mean())
    assert np.mean(naive) < 0.25 and np.mean(fair) == pytest.approx(0.3, abs=0.015)


def test_a_shy_method_that_is_right_beats_a_bold_one_that_errs():
    held, right = HeldOut("error", EVEN, ROWS), torch.nn.functional.one_hot(EVEN).float()
    erring = torch.cat([1 - right[:10], right[10:]])
    assert held.costs(0.01 * right).mean() < held.costs(3 * erring).mean()


@pytest.mark.parametrize(
    ("error", "margin", "train_error", "gain"),
    [(0.1, 0.1, 0.0, 0.016), (0.1, 0.01, 0.0, 0.0025), (0.1, 0.1, 0.1, 0.0), (0.5, 0.1, 0.0, 0.0)],
)
def test_more_labels_are_credited_only_where_they_could_help(error, margin, train_error, gain):
    held_out = Estimate(error, error - margin, error + margin)
    assert gain_of_refitting(held_out, train_error, guessing=0.5, folds=5) == pytest.approx(gain)
