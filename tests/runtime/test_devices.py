"""Machines that are simulated: an old driver, a batch script and Windows."""

import shutil
import subprocess
from pathlib import Path

import pytest
import torch
from lightning_fabric.plugins.environments.torchelastic import TorchElasticEnvironment
from pytorch_lightning.plugins.io import TorchCheckpointIO

from lit_pretrain import training
from lit_pretrain.errors import ConfigError
from lit_pretrain.runtime import workers
from lit_pretrain.training.trainer import new_trainer


@pytest.fixture
def old_driver(monkeypatch):
    """NVML counts a GPU, and CUDA can't start."""
    monkeypatch.setenv("PYTORCH_NVML_BASED_CUDA_CHECK", "1")  # As importing Lightning leaves it.
    monkeypatch.setattr(torch.cuda, "_is_compiled", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch._C, "_cuda_getDeviceCount", lambda: 0, raising=False)
    assert torch.cuda.is_available()


@pytest.mark.parametrize("accelerator", ["auto", "cpu"])
def test_with_an_old_driver_fit_uses_the_cpu(old_driver, command, finetune_config, accelerator):
    run = command("fit", finetune_config, f"--trainer.accelerator={accelerator}")
    assert run.status == 0 and "val_error" in run.out, run.err
    assert not torch.cuda.is_available()  # Or torch's optimisers would call CUDA.


def test_with_an_old_driver_a_study_uses_the_cpu(old_driver):
    assert workers.own_gpu("auto") is None
    with pytest.raises(ConfigError, match="driver is too old"):
        workers.own_gpu("cuda")


@pytest.mark.parametrize("accelerator", ["cuda", "gpu"])
def test_with_an_old_driver_fit_refuses_the_gpu(old_driver, command, finetune_config, accelerator):
    run = command("fit", finetune_config, f"--trainer.accelerator={accelerator}")
    assert run.status == 1 and "driver is too old" in run.err


@pytest.fixture
def batch_script(command, monkeypatch):
    """What `sbatch -n 8` sets, before any `srun`."""
    values = {"NTASKS": 8, "PROCID": 0, "LOCALID": 0, "NODEID": 0, "JOB_ID": 7, "JOB_NAME": "job"}
    for name, value in values.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))


@pytest.mark.parametrize("more", [{}, {"NTASKS_PER_NODE": "8"}, {"STEP_ID": "4294967290"}])
def test_without_srun_one_device_trains(batch_script, command, monkeypatch, pretrain_config, more):
    for name, value in more.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    run = command("fit", pretrain_config)
    assert run.status == 0, run.err


def test_without_srun_other_plugins_change_nothing(batch_script, train, pretrainer, toy):
    assert not train(pretrainer(), toy(), plugins=[TorchCheckpointIO()]).network.untrained


def test_without_srun_several_nodes_are_refused(batch_script, command, pretrain_config):
    assert "Put srun before" in command("fit", pretrain_config, "--trainer.num_nodes=2").err


def test_torchrun_under_srun_decides_the_ranks(batch_script, monkeypatch):
    place = {"RANK": "1", "LOCAL_RANK": "1", "GROUP_RANK": "0", "WORLD_SIZE": "2"}
    others = {"TORCHELASTIC_RUN_ID": "x", "SLURM_STEP_ID": "0", "SLURM_NTASKS": "1"}
    for name, value in (place | others).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("pytorch_lightning.utilities.rank_zero_only.rank", 0)  # To restore it.
    trainer = new_trainer(training.SILENT | {"accelerator": "cpu", "devices": 2})
    assert isinstance(trainer.strategy.cluster_environment, TorchElasticEnvironment)


@pytest.mark.skipif(not shutil.which("make"), reason="no make")
@pytest.mark.parametrize(("system", "folder"), [("Windows_NT", "Scripts"), ("", "bin")])
def test_the_makefile_finds_the_environments_programs(system, folder):
    make = ["make", "--dry-run", "--always-make", "demo", f"OS={system}"]
    commands = subprocess.check_output(make, cwd=Path(__file__).parents[2], text=True)
    assert f".venv/{folder}/pip " in commands and f".venv/{folder}/lit-pretrain " in commands
