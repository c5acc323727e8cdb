import pytest
import torch

from lit_pretrain.datamodules.adapters import adapter_of, unpack
from lit_pretrain.errors import ConfigError


def test_a_batch_may_lack_labels_or_have_more():
    inputs, labels = torch.rand(2, 3), torch.tensor([1, 0])
    assert unpack(inputs)[1].tolist() == unpack([inputs])[1].tolist() == [-1, -1]
    assert unpack((inputs, labels, "ids"))[1] is labels


def test_a_foreign_module_has_only_the_usual_splits(own_data):
    data = own_data.BoltsStyle()
    data.prepare_data()
    data.setup()
    adapter = adapter_of(data)
    assert adapter.classes == ["0", "1", "2"]
    assert adapter.sample("unlabelled").shape == (60, 1, 6, 6)
    assert [len(adapter.sample(split)) for split in ("train", "val", "test")] == [60, 45, 30]
    with pytest.raises(ConfigError, match="source split needs a subclass"):
        adapter.batches("source")
