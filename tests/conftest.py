import gc
import os
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import yaml
from pytorch_lightning import Callback
from pytorch_lightning.callbacks import Checkpoint
from safetensors.torch import save_file
from torchvision import datasets

from lit_pretrain import cli, training
from lit_pretrain.layers import Dense
from lit_pretrain.modules import FineTuner, LayerPlan, Pretrainer
from lit_pretrain.noise import Noise
from lit_pretrain.runtime import memory


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=8, help="How many runs to kill and resume.")


def pytest_collection_finish():
    """Or each full collection would walk through all the libraries and all the tests."""
    gc.freeze()
    memory.collect_less_often()


@pytest.fixture(autouse=True, scope="session")
def own_world(tmp_path_factory):
    """No test reaches a real mirror, W&B or the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(datasets.MNIST, "mirrors", [])
        patch.setattr(datasets.STL10, "url", "file:///no/stl10_binary.tar.gz")
        for name in ("WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
            patch.setenv(name, str(tmp_path_factory.mktemp("wandb")))
        # Each Trainer would read every installed package's metadata.
        patch.setattr("lightning_fabric.utilities.registry.entry_points", cache(entry_points))
        patch.setenv("WANDB_MODE", "offline")
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        patch.setenv("LIT_PRETRAIN_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True, scope="module")
def small_cache(tmp_path_factory):
    """Each new entry has the whole cache measured, which is slow once it has thousands."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LIT_PRETRAIN_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def global_seed():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


@pytest.fixture
def single_precision(monkeypatch):
    """As on a processor without bfloat16, for comparisons that are finer than its rounding."""
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds the real data sets."""
    if not (folder := os.environ.get("LIT_PRETRAIN_DATA")):
        pytest.skip("LIT_PRETRAIN_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def own_data():
    """The module `user_files/own_data.py`, which a config can then name."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parent / "user_files")
        patch.syspath_prepend(Path(__file__).parents[1] / "examples")
        yield import_module("own_data")


@pytest.fixture(scope="session")
def toy(own_data):
    """Makes data of 60 training images, 1×6×6 in three classes, in batches of 20."""
    return own_data.Toy


@pytest.fixture(scope="session")
def tiny_weights(tmp_path_factory):
    """Makes a file of random weights for one of timm's tiny models."""

    @cache
    def make(name):
        with Noise(1).as_global():
            model = import_module("timm").create_model(name)
        for part in model.modules():  # timm starts a residual block switched off.
            if isinstance(part, torch.nn.BatchNorm2d):
                torch.nn.init.ones_(part.weight)
        save_file(model.state_dict(), path := tmp_path_factory.mktemp("timm") / "w.safetensors")
        return str(path)

    return make


@pytest.fixture(scope="session")
def pretrainer():
    """Makes a stack of 8 and 5 units. `plan` overrides the settings of both layers."""

    def make(plan=None, **settings):
        plan = {"epochs": 2, "lr": 0.1} | (plan or {})
        layers = {"h1": LayerPlan(Dense(8), **plan), "h2": LayerPlan(Dense(5), **plan)}
        return Pretrainer(layers, **settings)

    return make


@pytest.fixture(scope="session")
def classifier():
    """Makes a classifier on the same stack."""

    def make(kind=FineTuner, **settings):
        defaults = {
            "layers": {"h1": Dense(8), "h2": Dense(5)},
            "optimizer": lambda parameters: torch.optim.AdamW(parameters, lr=0.05),
        }
        return kind(**defaults | settings)

    return make


@pytest.fixture(scope="session")
def train():
    """Trains a stage silently on the CPU, and returns it."""

    def run(stage, data, *callbacks, resume=None, **trainer):
        settings = {"accelerator": "cpu", "num_sanity_val_steps": 0, "limit_val_batches": 0}
        if not isinstance(stage, Pretrainer):
            settings["max_epochs"] = 2
        settings |= training.SILENT | {"callbacks": list(callbacks)} | trainer
        if any(isinstance(callback, Checkpoint) for callback in callbacks):
            settings["enable_checkpointing"] = True
        training.train(stage, data, settings, resume)
        return stage

    return run


@pytest.fixture(scope="session")
def weights():
    """A copy of a module's tensors."""
    return lambda module: {name: t.clone() for name, t in module.state_dict().items()}


@pytest.fixture(scope="session")
def same():
    """Whether two modules hold the same tensors, bit for bit."""

    def compare(first, second):
        first, second = first.state_dict(), second.state_dict()
        return first.keys() == second.keys() and all(
            map(torch.equal, first.values(), second.values())
        )

    return compare


@pytest.fixture(scope="session")
def watch():
    """Makes a callback that keeps, in `seen`, what `look(module)` gives at each call of a hook."""

    def make(hook, look):
        def record(self, trainer, module, *_):
            self.seen.append(look(module))

        return type("Watch", (Callback,), {hook: record, "seen": []})()

    return make


@pytest.fixture
def command(own_data, capsys, monkeypatch, tmp_path):
    """Runs `lit-pretrain` in this process, in an empty folder. A dict stands for a config file."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)  # So that the command's own change is undone.
    monkeypatch.setattr(os, "environ", os.environ.copy())

    def as_text(argument):
        if not isinstance(argument, dict):
            return str(argument)
        Path("given.yaml").write_text(yaml.safe_dump(argument, sort_keys=False))
        return "--config=given.yaml"

    def run(*arguments):
        status = 0
        try:
            cli.main([as_text(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run


@pytest.fixture
def pretrain_config():
    def plan(size):
        return {"layer": {"class_path": "Dense", "init_args": {"size": size}}, "epochs": 2}

    return {
        "model": {
            "class_path": "Pretrainer",
            "init_args": {"layers": {"h1": plan(8), "h2": plan(5)}},
        },
        "data": {"class_path": "own_data.Toy"},
        "trainer": {"accelerator": "cpu"},
    }


@pytest.fixture
def finetune_config():
    layers = {
        name: {"class_path": "Dense", "init_args": {"size": size}}
        for name, size in (("h1", 8), ("h2", 5))
    }
    optimizer = {"class_path": "AdamW", "init_args": {"lr": 0.05}}
    return {
        "model": {
            "class_path": "FineTuner",
            "init_args": {"layers": layers, "optimizer": optimizer},
        },
        "data": {"class_path": "own_data.Toy"},
        "trainer": {"accelerator": "cpu", "max_epochs": 3},
    }
