import pytest
import torch

from lit_pretrain.modules.hardest_first import HardestFirst


def linear(weights):
    return lambda indices: lambda inputs: inputs @ weights[indices]


@pytest.mark.parametrize("count", [1, 65, 2500])
@pytest.mark.parametrize("candidates", [1, 20])
def test_it_agrees_with_a_plain_count_as_the_model_drifts(count, candidates):
    inputs, weights = torch.randn(count, 5).double(), torch.randn(1, 5, 4).double()
    labels = (inputs @ weights[0]).argmax(1)
    examples = HardestFirst(inputs, labels)
    for _ in range(10):
        weights = weights[-1] + 0.1 * torch.randn(3, 5, 4)[torch.randint(3, [candidates])]
        errors = ((inputs @ weights).argmax(2) != labels).sum(1).tolist()
        fewest = min(errors)
        last = max(index for index, found in enumerate(errors) if found == fewest)
        for limit in (fewest // 2, fewest - 1, fewest, count, 0):
            expected = (last, fewest) if fewest <= limit else None
            assert examples.best(linear(weights), candidates, limit) == expected


def test_known_errors_are_met_first():
    logits, labels, sizes = torch.tensor([[1.0, 0.0]]).repeat(2000, 1), torch.zeros(2000), []
    labels[-20:] = 1
    examples = HardestFirst(logits, labels)
    assert examples.best(linear(torch.eye(2)[None]), 1, limit=2000) == (0, 20)
    assert examples.best(lambda _: lambda x: sizes.append(len(x)) or x[None], 1, limit=19) is None
    assert sum(sizes) < 100


def test_equal_logits_count_as_a_prediction_would():
    examples = HardestFirst(torch.ones(3, 2), torch.tensor([0, 0, 1]))
    assert examples.best(linear(torch.eye(2)[None]), 1, limit=3) == (0, 1)
