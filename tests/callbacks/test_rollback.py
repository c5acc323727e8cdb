from functools import partial

import pytest
import torch

from lit_pretrain.callbacks import Rollback
from lit_pretrain.datamodules.base import Replicas
from lit_pretrain.errors import ConfigError, TrainingError
from lit_pretrain.layers import Convolutional, Standardisation
from lit_pretrain.layers.replicas import separate
from lit_pretrain.modules import FineTuner, LinearProbe


@pytest.fixture
def history(watch, toy):
    """Plain full validation after every batch: (errors, network)."""
    val = toy().split("val")

    def validate(stage):
        return int((stage(val.inputs()).argmax(1) != val.labels).sum()), separate(stage.network)

    return watch("on_train_batch_end", validate)


@pytest.fixture
def erratic(classifier):
    optimizer = partial(torch.optim.SGD, lr=3.0)
    return partial(classifier, optimizer=optimizer, preprocessing=[Standardisation()])


@pytest.mark.parametrize("kind", [FineTuner, LinearProbe])
@pytest.mark.parametrize(
    ("every", "unit", "steps"),
    [(1, "batch", 1), (7, "batch", 7), (1, "epoch", 30), (2, "epoch", 60)],
)
def test_it_chooses_as_full_validation_would(
    erratic, toy, train, history, same, kind, every, unit, steps
):
    rollback = Rollback(every, unit)
    stage = train(erratic(kind), toy(batch_size=2), history, rollback, max_epochs=3)
    checked = [*history.seen[steps - 1 :: steps], history.seen[-1]]
    errors, best = min(reversed(checked), key=lambda check: check[0])
    assert same(stage.network, best)
    assert rollback.records[0].errors == errors


def test_it_chooses_likewise_for_a_convolutional_network(erratic, toy, train, history, same):
    stage = erratic(layers={"conv1": Convolutional(2, 3)})
    train(stage, toy(batch_size=4), history, Rollback(unit="batch"))
    assert same(stage.network, min(reversed(history.seen), key=lambda check: check[0])[1])


def test_a_tie_goes_to_the_later_weights(classifier, toy, train, history, same):
    stage = classifier(optimizer=partial(torch.optim.SGD, lr=1e-6))
    train(stage, toy(), history, Rollback(unit="batch"))
    assert len({errors for errors, _ in history.seen}) == 1
    assert same(stage.network, history.seen[-1][1])
    assert not same(stage.network, history.seen[-2][1])


@pytest.mark.parametrize("patience", [1, 4])
def test_patience_counts_checks_since_the_best(erratic, toy, train, history, same, patience):
    stage = train(erratic(), toy(batch_size=2), history, Rollback(1, "batch", patience))
    errors = [count for count, _ in history.seen]
    waits = [errors[:n][::-1].index(min(errors[:n])) for n in range(1, len(errors) + 1)]
    assert waits.index(patience) == len(errors) - 1
    assert same(stage.network, history.seen[-1 - patience][1])


def test_undo_gives_the_weights_of_a_run_without_it(erratic, toy, train, same):
    rollback, data = Rollback(unit="batch"), toy(batch_size=2)
    plain = train(erratic(LinearProbe), data)
    stage = train(erratic(LinearProbe), data, rollback)
    assert not same(stage, plain)
    rollback.undo()
    assert same(stage, plain)
    assert same(train(erratic(LinearProbe), data, Rollback(1, "batch", restore=False)), plain)


def test_it_does_not_hide_divergence(classifier, toy, train, watch):
    def poison(stage):
        if stage.global_step == 4:
            stage.network.head.weight.data.fill_(torch.nan)

    with pytest.raises(TrainingError, match="diverged"):
        train(classifier(), toy(), Rollback(), watch("on_train_batch_start", poison))


def test_misuse_is_refused(pretrainer, classifier, toy, train):
    with pytest.raises(ConfigError, match="no rollback to undo"):
        Rollback().undo()
    with pytest.raises(ConfigError, match="not on Pretrainer"):
        train(pretrainer(), toy(), Rollback())
    with pytest.raises(ConfigError, match="Replicas can't stop early"):
        train(classifier(), Replicas([toy(), toy(fold=1)]), Rollback(patience=1))
