import pytest
import torch
from sklearn.metrics import balanced_accuracy_score, r2_score

from lit_pretrain import metrics


def test_the_metrics_are_scikit_learns():
    labels, guesses = torch.tensor([0] * 30 + [1] * 8 + [3] * 2), torch.randint(2, (40,))
    balanced = metrics.score("balanced_error", guesses, labels)
    assert balanced == pytest.approx(1 - balanced_accuracy_score(labels, guesses))
    values, estimates = torch.randn(2, 40)
    assert metrics.score("squared_error", estimates, values) == pytest.approx(
        1 - r2_score(values, estimates)
    )


def test_classes_are_uneven_from_half_as_many_again():
    assert [metrics.are_uneven(torch.tensor([0] * 10 + [1] * n)) for n in (15, 16)] == [False, True]


def test_class_shares_are_believed_as_far_as_chance_doesnt_explain_them():
    by_chance, real = torch.tensor([4.0, 8, 5, 7, 6]), torch.tensor([950.0, 50])
    assert metrics.likely_shares(by_chance).tolist() == pytest.approx([0.2] * 5)
    assert metrics.likely_shares(real).tolist() == pytest.approx([0.95, 0.05], abs=0.001)
    assert metrics.are_surely_uneven(real) and not metrics.are_surely_uneven(by_chance)
