from importlib import import_module
from inspect import isabstract
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from apple_gpu import apple_gpu
from device_cases import CASES
from torch.utils._pytree import tree_map

import lit_pretrain
from lit_pretrain import FineTuner, Pretrainer, generative, modules, rules, training
from lit_pretrain.callbacks import Pictures
from lit_pretrain.errors import ConfigError
from lit_pretrain.layers import AsSignal, Backbone, Cautious, Convolutional, NoisyReLU
from lit_pretrain.modules import Augmentation, RidgeProbe
from lit_pretrain.noise import Noise
from lit_pretrain.transforms import Warping

STORED = Path(__file__).parents[1] / "stored/format-4"


def test_no_module_or_rule_is_left_out(own_data):
    stages = [import_module("jobs").CASES[case]()[0] for case in CASES]
    plans = [plan for stage in stages for plan in getattr(stage, "plans", {}).values()]
    tried = {kind for own in (*stages, *(p.rule for p in plans)) for kind in type(own).__mro__}
    public = [getattr(home, name) for home in (modules, rules) for name in home.__all__]
    wanted = {k for k in public if issubclass(k, modules.StageModule | rules.Rule)}
    assert {kind for kind in wanted - tried if not isabstract(kind)} == set()


@pytest.mark.parametrize("case", CASES)
def test_each_module_and_callback_matches_its_cpu_result(toy, train, tmp_path, case):
    jobs = import_module("jobs")

    def trained(accelerator):
        stage, callbacks = jobs.CASES[case]()
        data = toy(side=11, labels=45).variant(seed=1)  # Maps of 9×9 are too large for the probe.
        callbacks += [jobs.FixedNoise(), Pictures()]
        train(stage, data, *callbacks, accelerator=accelerator, default_root_dir=tmp_path)
        scores = training.evaluate(stage.network, data, "val", accelerator)
        return stage.network.cpu().state_dict(), scores

    with apple_gpu() as operators:
        found = trained("mps")
    assert {"mm", "addmm", "convolution"} & operators
    torch.testing.assert_close(found, trained("cpu"), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("name", ["test_vit", "test_resnet"])
@pytest.mark.usefixtures("single_precision")
def test_a_backbone_is_probed_and_tuned_as_on_the_cpu(toy, train, tiny_weights, name):
    def answers(accelerator):
        data, backbone = toy(20), Backbone(name, weights=tiny_weights(name), size=32, depths=2)
        probe = train(RidgeProbe(layers={"net": backbone}), data, accelerator=accelerator)
        (tuner := FineTuner()).start_from(probe.network)
        train(tuner, data, accelerator=accelerator, max_steps=1)
        return training.evaluate(tuner.network, data, "val", accelerator)["val_loss"]

    with apple_gpu() as operators:
        found = answers("mps")
    assert "convolution_backward" in operators and found == pytest.approx(answers("cpu"), abs=0.01)


def test_a_signal_is_warped_and_learned_there(toy, train):
    layers = {"conv1": Convolutional(4, (1, 5), hidden=NoisyReLU())}
    stage = FineTuner(layers=layers, preprocessing=[AsSignal(2)], augmentation=Warping(stretch=0.1))
    with apple_gpu() as operators:
        train(stage, toy(), accelerator="mps")
    assert "gather" in operators


@pytest.mark.parametrize("run", ["trees/best", "dates/best", "signals"])
def test_a_finished_model_answers_there_as_on_the_cpu(run):
    network = lit_pretrain.load(STORED / run)
    model = Cautious(network) if network.familiarity else network
    expected = model(inputs := torch.rand(5, *network.input_shape))
    with apple_gpu() as operators:
        found = tree_map(torch.Tensor.cpu, model.to("mps")(inputs.to("mps")))
    assert operators
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("labels", [[0, 0, 0, 1], [0.5, 1.25, 7.75, 3.5, 2.25]])
def test_fit_trains_on_a_table_of_uneven_classes_or_a_quantity(command, finetune_config, labels):
    table = pd.DataFrame(torch.rand(100, 3).numpy()).add_prefix("x")
    table.assign(label=np.resize(labels, 100)).to_csv("data.csv", index=False)
    task = "regression" if isinstance(labels[0], float) else "classes"
    del finetune_config["data"]
    flags = "--data=data.csv", f"--task={task}", "--trainer.accelerator=mps"
    with apple_gpu() as operators:
        run = command("fit", finetune_config, *flags, "--trainer.callbacks=[Rollback]")
    assert run.status == 0 and "val_error" in run.out and operators, run.err


def test_augmentation_repeats_the_border_as_on_the_cpu():
    images, distort = torch.rand(30, 3, 7, 12), Augmentation(40, 0.5, 20, 0.4, flip=True)
    with apple_gpu() as operators:
        found = distort(images.to("mps"), Noise(0)).cpu()
    assert "grid_sampler_2d" in operators
    torch.testing.assert_close(found, distort(images, Noise(0)))


@pytest.mark.parametrize("case", ["dsm", "pcd"])
def test_a_network_there_has_its_likelihood(toy, train, case):
    stage: Pretrainer = import_module("jobs").CASES[case]()[0]
    network, inputs = train(stage, toy()).network, torch.rand(9, 1, 6, 6)
    expected = generative.likelihood(network, inputs, 4, 5, estimate=True).mean
    with apple_gpu():
        found = generative.likelihood(network.to("mps"), inputs.to("mps"), 4, 5, estimate=True)
        assert next(network.parameters()).is_mps
    assert found.mean == expected


def test_auto_leaves_it_alone(toy, train, pretrainer):
    with apple_gpu() as operators:
        stage = train(pretrainer(), toy(), accelerator="auto")
        training.evaluate(stage.network, toy(), "val", "auto")
    assert not operators


def test_double_precision_there_is_refused(toy, train, pretrainer):
    with apple_gpu(), pytest.raises(ConfigError, match="no double precision"):
        train(pretrainer(), toy(), accelerator="mps", precision="64-true")
