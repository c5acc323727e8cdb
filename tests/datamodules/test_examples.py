import pytest
import torch

from lit_pretrain.datamodules import Examples
from lit_pretrain.datamodules.examples import interleave
from lit_pretrain.errors import DataError


def test_bytes_are_pixels_and_other_numbers_are_left_alone():
    values = torch.tensor([[0, 51, 255]])
    assert torch.equal(Examples(values.byte()).inputs(), torch.tensor([[0, 0.2, 1]]))
    assert torch.equal(Examples(values).inputs(), values.float())


def test_the_fingerprint_follows_inputs_labels_and_order():
    inputs, labels = torch.rand(4, 2), torch.arange(4)
    whole = Examples(inputs, labels)
    assert whole.fingerprint == Examples(inputs.clone(), labels.clone()).fingerprint
    others = Examples(inputs + 1, labels), Examples(inputs, labels + 1), whole[labels.flip(0)]
    assert len({examples.fingerprint for examples in (whole, whole[:0], *others)}) == 5


def test_labels_must_match_in_number():
    with pytest.raises(DataError, match="4 examples but 3 labels"):
        Examples(torch.rand(4, 2), torch.arange(3))


def test_classes_take_turns_until_one_runs_out():
    labels = torch.tensor([0, 0, 0, 0, 1, 1, 2])
    assert interleave(labels, torch.arange(7)).tolist() == [0, 4, 6, 1, 5, 2, 3]
