from importlib import import_module

import numpy as np
import pandas as pd
import pytest
import torch
from apple_gpu import apple_gpu

from lit_pretrain import Pretrainer, generative, training
from lit_pretrain.callbacks import Pictures
from lit_pretrain.errors import ConfigError
from lit_pretrain.modules import Augmentation
from lit_pretrain.noise import Noise

CASES = [
    "cd", "dsm", "msda", "example", "pcd", "sparse pooling", "fine-tuner", "batch norm", "probe",
    "hebbian", "contrastive", "self-trainer", "propagation",
]  # fmt: skip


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
