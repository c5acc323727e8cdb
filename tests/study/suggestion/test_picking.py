import torch

from lit_pretrain.study.suggestion import picking

CENTRES = 10 * torch.eye(5)
POINTS = CENTRES.repeat_interleave(40, 0) + torch.randn(200, 5, generator=torch.manual_seed(0))


def clusters(weights=None, taken=POINTS[:0], count=5):
    weights = torch.ones(len(POINTS)) if weights is None else weights
    return [pick // 40 for pick in picking.covering(POINTS, weights, taken, count)]


def test_each_cluster_gets_its_most_central_point():
    picks = picking.covering(POINTS, torch.ones(200), POINTS[:0], 5)
    groups = POINTS.view(5, 40, 5)
    central = (groups - groups.mean(1, keepdim=True)).norm(dim=2).argmin(1) + 40 * torch.arange(5)
    assert sorted(picks) == central.tolist()


def test_what_is_labelled_is_covered_already_and_weight_draws_picks():
    assert sorted(clusters(taken=CENTRES[:3], count=2)) == [3, 4]
    assert clusters(torch.arange(200).div(40).floor().eq(2) + 1e-4, count=3) == [2, 2, 2]


def test_no_point_is_picked_twice_even_among_equals():
    assert sorted(picking.covering(torch.zeros(4, 2), torch.ones(4), POINTS[:0], 9)) == [0, 1, 2, 3]


def test_doubt_and_rarity_add_to_a_labels_worth():
    probabilities = torch.tensor([[0.9, 0.1, 0], [0.5, 0.5, 0], [0, 0.1, 0.9]])
    sure, torn, rare = picking.worth(probabilities, torch.tensor([9, 9, 1]))
    assert torn > 4 * sure and rare > 4 * sure
