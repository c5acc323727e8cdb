import pytest
import torch
from pytorch_lightning.loggers import CSVLogger

from lit_pretrain.callbacks import OnlineProbe
from lit_pretrain.callbacks.online_probe import RIDGES, ridge_guesses
from lit_pretrain.errors import ConfigError


def test_the_ridge_is_the_one_that_does_best_leaving_one_out():
    known, asked = torch.randn(20, 6).double(), torch.randn(200, 6).double()
    labels = (known[:, :3] + torch.randn(20, 3)).argmax(1)
    targets = torch.eye(3).double()[labels]
    scale = (known - known.mean(0)).square().sum(1).mean()

    def predict(ridge, rows, inputs):
        x, y = known[rows], targets[rows]
        centred = x - x.mean(0)
        weights = torch.linalg.solve(
            centred.T @ centred + ridge * scale * torch.eye(6), centred.T @ y
        )
        return (inputs - x.mean(0)) @ weights + y.mean(0)

    def left_out(ridge):
        rows = torch.arange(20)
        return sum((predict(ridge, rows != i, known[i]) - targets[i]).square().sum() for i in rows)

    expected = predict(min(RIDGES, key=left_out), slice(None), asked).argmax(1)
    assert torch.equal(ridge_guesses(known, labels, asked), expected)


def test_it_logs_each_layer_from_its_start_and_leaves_training_alone(
    pretrainer, train, toy, same, tmp_path
):
    probe, logger = OnlineProbe(every=2), CSVLogger(tmp_path, "", "")
    watched = train(pretrainer(), toy(), probe, logger=logger)
    assert same(watched.network, train(pretrainer(), toy()).network)
    looks = [(name, step) for name, step, _ in probe.history]
    assert looks == [("h1", n) for n in (0, 2, 3, 5, 6)] + [("h2", n) for n in (6, 8, 9, 11, 12)]
    assert probe.history[4][2] < 0.5
    assert "probe_error_h2" in (tmp_path / "metrics.csv").read_text()


def test_it_belongs_to_pretraining(classifier, train, toy):
    with pytest.raises(ConfigError, match="works on a Pretrainer"):
        train(classifier(), toy(), OnlineProbe())
