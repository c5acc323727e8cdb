import pytest
import torch

from lit_pretrain.callbacks import MomentumRamp
from lit_pretrain.errors import ConfigError


@pytest.mark.parametrize(("shape", "middle"), [("linear", 0.5), ("exponential", 0.4)])
def test_it_ramps_adams_first_beta_and_then_holds(classifier, toy, train, watch, shape, middle):
    betas = watch("on_train_epoch_end", lambda s: s.trainer.optimizers[0].param_groups[0]["betas"])
    train(classifier(), toy(), MomentumRamp(0.2, 0.8, 2, shape), betas, max_epochs=4)
    assert [first for first, _ in betas.seen] == pytest.approx([0.2, middle, 0.8, 0.8])
    assert {second for _, second in betas.seen} == {0.999}


def test_it_starts_afresh_for_each_layer(pretrainer, toy, train, watch):
    def momentum(stage):
        return stage.trainer.optimizers[stage.layer_name == "h2"].param_groups[0]["momentum"]

    used = watch("on_train_epoch_end", momentum)
    train(pretrainer(), toy(), MomentumRamp(0, 0.8, 2, "linear"), used)
    assert used.seen == pytest.approx([0, 0.4, 0, 0.4])


def test_an_optimiser_without_momentum_is_refused(classifier, toy, train):
    with pytest.raises(ConfigError, match="Adagrad has no momentum"):
        train(classifier(optimizer=torch.optim.Adagrad), toy(), MomentumRamp())


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"start": 0}, "exponential"), ({"end": 1}, "below 1"), ({"epochs": 0}, "1 epoch")],
)
def test_bad_settings_are_refused(settings, cause):
    with pytest.raises(ConfigError, match=cause):
        MomentumRamp(**settings)
