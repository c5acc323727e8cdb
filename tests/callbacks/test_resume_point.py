import resource
import signal
from functools import partial
from importlib import import_module

import pytest
import torch
from pytorch_lightning.callbacks import ModelCheckpoint
from torch.optim import lr_scheduler

import lit_pretrain
from lit_pretrain.callbacks import MomentumRamp, Reinitialisation, Rollback
from lit_pretrain.callbacks.resume_point import ResumePoint
from lit_pretrain.errors import RunError, Stopped
from lit_pretrain.layers import (
    Convolutional,
    Dense,
    Gaussian,
    ProbabilisticMaxPooling,
    Standardisation,
)
from lit_pretrain.modules import (
    Augmentation,
    LayerPlan,
    LinearProbe,
    Pretrainer,
    PropagatedProbe,
    SelfTrainer,
)
from lit_pretrain.rules import (
    DenoisingScoreMatching,
    MarginalisedDenoising,
    PersistentContrastiveDivergence,
    Sparsity,
)


class Crash(Exception):
    pass


def place(stage):
    return stage.current_epoch, stage.trainer.fit_loop.batch_idx


@pytest.fixture
def last(tmp_path):
    return tmp_path / "last.ckpt"


@pytest.fixture
def crash_in(watch):
    def make(epoch, batch=0):
        def crash(stage):
            if place(stage) == (epoch, batch):
                raise Crash

        return watch("on_train_batch_end", crash)

    return make


@pytest.fixture
def resumes_exactly(toy, train, watch, same, last, crash_in):
    """Whether a run that crashes in an epoch ends as if it hadn't, and repeats no saved step."""

    def check(make, epoch, **trainer):
        batches = [n for n in range(3) if not 0 < trainer.get("max_steps", 0) <= 3 * epoch + n]
        return all(crashing(make, epoch, batch, **trainer) for batch in batches)

    def crashing(make, epoch, batch, **trainer):
        whole, *callbacks = make()
        train(whole, toy(), *callbacks, **trainer)
        stage, *callbacks = make()
        with pytest.raises(Crash):
            train(stage, toy(), *callbacks, crash_in(epoch, batch), ResumePoint(last, 0), **trainer)
        stage, *callbacks = make()
        epochs = watch("on_train_batch_end", place)
        train(stage, toy(), *callbacks, epochs, resume=last, **trainer)
        return epochs.seen[0] == (epoch, batch) and same(stage, whole)

    return check


@pytest.mark.parametrize(("epoch", "max_steps"), [(1, -1), (2, -1), (3, -1), (4, -1), (2, 11)])
def test_pretraining_resumes_within_and_between_layers(resumes_exactly, epoch, max_steps):
    def make():
        first = Dense(8, Gaussian(learn_sigma=True))
        layers = {
            "h1": LayerPlan(
                first, DenoisingScoreMatching(), 2, optimizer="adam", schedule="linear"
            ),
            "h2": LayerPlan(Dense(), MarginalisedDenoising()),
            "h3": LayerPlan(Dense(5), epochs=2, inputs="samples"),
        }
        return Pretrainer(layers, [Standardisation()]), MomentumRamp(epochs=2)

    assert resumes_exactly(make, epoch, max_steps=max_steps)


@pytest.mark.parametrize("epoch", [1, 3])
def test_persistent_chains_and_running_means_resume(resumes_exactly, epoch):
    def make():
        layers = {
            "conv1": Convolutional(8, 3, pool=2, hidden=ProbabilisticMaxPooling()),
            "h2": Dense(5),
        }
        rule = PersistentContrastiveDivergence(chains=70, centred=True, sparsity=Sparsity(0.1))
        return [Pretrainer({name: LayerPlan(layer, rule, 2) for name, layer in layers.items()})]

    assert resumes_exactly(make, epoch)


@pytest.mark.parametrize("rollback", [{"unit": "batch"}, {"patience": 2}, {"restore": False}])
@pytest.mark.parametrize("validation", [0, 1.0])
def test_fine_tuning_resumes(resumes_exactly, classifier, rollback, validation):
    def make():
        stage = classifier(dropout=0.3, augmentation=Augmentation(shift=0.1), schedule="one_cycle")
        return stage, Reinitialisation(["h1"]), Rollback(**rollback)

    assert resumes_exactly(make, 2, max_epochs=None, max_steps=14, limit_val_batches=validation)


@pytest.mark.parametrize("case", ["hebbian", "contrastive"])
def test_the_rules_for_other_layers_resume(resumes_exactly, case):
    assert resumes_exactly(lambda: import_module("jobs").CASES[case]()[:1], 1)


@pytest.mark.parametrize("epoch", [1, 2])
def test_self_training_resumes_while_it_follows_the_graph_and_after(
    resumes_exactly, classifier, epoch
):
    def make():
        return [classifier(SelfTrainer, batch_norm=True, threshold=0.4, propagated=0.6)]

    assert resumes_exactly(make, epoch, max_epochs=3)


def test_a_propagated_probe_resumes(toy, train, same, last):
    def fit(*callbacks, resume=None):
        return train(PropagatedProbe(layers={}), toy(labels=9), *callbacks, resume=resume)

    whole = fit(ModelCheckpoint(last.parent, last.stem, every_n_train_steps=1))
    assert same(fit(resume=last), whole) and whole.network.head.weight.any()


def test_the_best_weights_survive_a_resume(resumes_exactly, classifier):
    def make():
        return classifier(layers={}), Reinitialisation(["head"], epoch=5), Rollback()

    assert resumes_exactly(make, 5, max_epochs=None, max_steps=16)


@pytest.mark.parametrize(
    "scheduler",
    [
        partial(lr_scheduler.ExponentialLR, gamma=0.5),
        partial(lr_scheduler.ReduceLROnPlateau, patience=0, threshold=1.0),
    ],
    ids=["exponential", "plateau"],
)
@pytest.mark.parametrize("max_steps", [-1, 12])
def test_a_torch_scheduler_resumes(resumes_exactly, classifier, scheduler, max_steps):
    def make():
        return [classifier(lr_scheduler=scheduler)]

    assert resumes_exactly(make, 2, max_epochs=4, max_steps=max_steps, limit_val_batches=1.0)


def test_a_probe_resumes(resumes_exactly, classifier):
    assert resumes_exactly(lambda: [classifier(LinearProbe)], 2, max_epochs=4)


def test_a_users_checkpoint_from_within_an_epoch_is_continued(pretrainer, toy, train, tmp_path):
    train(pretrainer(), toy(), ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=7))
    stage = train(pretrainer(), toy(), resume=tmp_path / "step=7.ckpt")
    assert stage.global_step == 12


def test_a_finished_layer_is_saved_at_once_but_is_no_model(pretrainer, toy, train, last, crash_in):
    with pytest.raises(Crash):
        train(pretrainer(), toy(), crash_in(1), ResumePoint(last, 1e9))
    assert not last.exists()
    with pytest.raises(Crash):
        train(pretrainer(), toy(), crash_in(3), ResumePoint(last, 1e9))
    with pytest.raises(RunError, match="untrained layers: h2"):
        lit_pretrain.load(last)


def test_the_checkpoint_of_another_network_is_refused(classifier, toy, train, last):
    train(classifier(), toy(), ResumePoint(last, 0))
    with pytest.raises(RunError, match="another network"):
        train(classifier(layers={"h1": Dense(3)}), toy(), resume=last)


def test_a_rules_own_state_parameters_and_global_noise_resume(resumes_exactly, own_data):
    def make():
        torch.manual_seed(0)
        return [Pretrainer({"h1": LayerPlan(Dense(4), import_module("own_parts").Chained(), 3)})]

    assert resumes_exactly(make, 1)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.parametrize("step", [4, 6])
def test_a_signal_finishes_the_step_saves_and_stops(
    classifier, toy, train, watch, same, last, number, step
):
    def send(stage):
        if stage.global_step == step - 1:
            signal.raise_signal(number)

    handler = signal.getsignal(number)
    with pytest.raises(Stopped) as stop:
        train(
            classifier(),
            toy(),
            watch("on_train_batch_start", send),
            ResumePoint(last),
            max_epochs=3,
        )
    assert stop.value.status == 128 + number and signal.getsignal(number) == handler
    assert torch.load(last)["global_step"] == step
    assert same(
        train(classifier(), toy(), resume=last, max_epochs=3),
        train(classifier(), toy(), max_epochs=3),
    )


def test_a_full_disk_is_named_and_leaves_the_last_save_whole(classifier, toy, train, watch, last):
    def fill(stage):
        if stage.global_step == 2:
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        with pytest.raises(RunError, match=r"Can't write .*last.ckpt: File too large"):
            train(classifier(), toy(), watch("on_train_batch_end", fill), ResumePoint(last, 0))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(last.parent.iterdir()) == [last] and torch.load(last)["global_step"] == 1
