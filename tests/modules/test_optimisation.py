import pytest
import torch

from lit_pretrain.modules.optimisation import fuse, rate_factor


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ("constant", [1, 1, 1, 1, 1]),
        ("linear", [0.9, 0.7, 0.5, 0.3, 0.1]),
        ("cosine", [0.9755, 0.7939, 0.5, 0.2061, 0.0245]),
        ("one_cycle", [0.5, 0.9619, 0.6913, 0.3087, 0.0381]),
    ],
)
def test_schedules_are_read_at_the_middle_of_each_step(schedule, expected):
    assert [rate_factor(schedule, i, 5) for i in range(5)] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("settings", "fused"), [({}, True), ({"fused": False}, False), ({"foreach": True}, None)]
)
def test_fusing_yields_to_the_config(settings, fused):
    optimizer = torch.optim.Adam([torch.zeros(2, requires_grad=True)], **settings)
    assert fuse(optimizer).param_groups[0]["fused"] is fused
