import pytest
import torch

from lit_pretrain.datamodules import Examples
from lit_pretrain.datamodules.loader import Loader

EXAMPLES = Examples(torch.arange(13.0)[:, None], torch.arange(13))


def order(loader):
    return torch.cat([labels for _, labels in loader], dim=-1).tolist()


@pytest.mark.parametrize("gathered", [1, 9, 1000])
def test_a_pass_serves_each_example_once_with_its_label(monkeypatch, gathered):
    monkeypatch.setattr("lit_pretrain.datamodules.loader.GATHERED_VALUES", gathered)
    loader = Loader([EXAMPLES], 4, [0])
    assert len(loader) == 4
    assert [len(inputs) for inputs, _ in loader] == [4, 4, 4, 1]
    assert all(inputs[:, 0].tolist() == labels.tolist() for inputs, labels in loader)
    assert sorted(order(loader)) == list(range(13))


def test_the_order_is_a_function_of_seed_layer_and_epoch():
    def at(seed, stream, epoch):
        loader = Loader([EXAMPLES], 4, [seed])
        loader.begin(stream, epoch)
        return tuple(order(loader))

    places = [(0, "h1", 0), (1, "h1", 0), (0, "h2", 0), (0, "h1", 1)]
    assert len({at(*place) for place in places * 2}) == 4
    assert order(Loader([EXAMPLES], 4)) == list(range(13))


def test_its_state_gives_the_next_pass():
    loader, resumed = Loader([EXAMPLES], 4, [0]), Loader([EXAMPLES], 4, [0])
    first = order(loader)
    resumed.load_state_dict(loader.state_dict())
    assert order(resumed) == order(loader) != first


@pytest.mark.parametrize("start", range(4))
def test_a_resumed_pass_has_each_batch_at_the_same_place_in_memory(monkeypatch, start):
    monkeypatch.setattr("lit_pretrain.datamodules.loader.GATHERED_VALUES", 9)

    def served(start):
        (loader := Loader([EXAMPLES], 3, [0])).begin("h1", 0, start)
        return [(inputs.tolist(), inputs.storage_offset()) for inputs, _ in loader]

    assert served(start) == served(0)[start:]


def test_each_replica_gets_the_order_it_would_have_alone():
    alone = [order(Loader([EXAMPLES], 4, [seed])) for seed in (3, 4)]
    assert order(Loader([EXAMPLES] * 2, 4, [3, 4])) == alone
