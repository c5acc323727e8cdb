"""What the plan and the verdict say of this machine, and of a hub on loopback that is silent."""

import select
import socket
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import yaml
from huggingface_hub import constants
from safetensors.torch import save_file

from lit_pretrain.layers.backbones import hub
from lit_pretrain.study.design import backbone_methods


@pytest.fixture(autouse=True)
def silent_hub(monkeypatch, tmp_path):
    """Takes connections and never answers. Yields a function that says if any has come."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        # The client has read HF_ENDPOINT and HF_HUB_CACHE into these.
        address = f"http://127.0.0.1:{server.getsockname()[1]}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(hub, "SECONDS_TO_ANSWER", 1)
        yield lambda: bool(select.select([server], [], [], 0)[0])


def as_downloaded(name):
    """Puts random weights where the hub's client keeps a model's."""
    folder = Path(constants.HF_HUB_CACHE) / f"models--timm--{name}"
    (folder / "snapshots/abc").mkdir(parents=True)
    (folder / "refs").mkdir()
    (folder / "refs/main").write_text("abc")
    model = timm.create_model(name)
    save_file(model.state_dict(), folder / "snapshots/abc/model.safetensors")
    return model


@pytest.fixture
def study(compare, monkeypatch):
    monkeypatch.setattr(backbone_methods, "PROBED", "test_resnet.r160_in1k")
    monkeypatch.setattr(backbone_methods, "HALF_SIZE", 16)
    monkeypatch.setattr("lit_pretrain.rivals.shipped.TREES", 10)
    pixels = np.random.default_rng(0).integers(256, size=(30, 8, 8, 3), dtype=np.uint8)

    def run(*flags):
        np.savez("data.npz", x=pixels, y=np.arange(30) % 2)
        run = compare("--data=data.npz", "--workers=1", "--folds=2", "--effort=quick", *flags)
        run.text = " ".join(run.out.split())
        run.methods = yaml.safe_load(Path("study/config.yaml").read_text())["methods"]
        return run

    return run


def test_the_plan_alone_names_the_download_and_asks_the_hub_nothing(study, silent_hub):
    run = study("--plan-only")
    assert "To download: timm/test_resnet.r160_in1k" in run.text and "apache-2.0" in run.text
    assert "backbone-probe" in run.methods and not silent_hub()


def test_a_silent_hub_is_given_up_on_and_named(study, silent_hub):
    run = study()
    assert run.status == 0 and silent_hub() and "Use best/, which is extra-trees" in run.text
    assert "The study couldn't try backbone-probe. Hugging Face didn't answer in 1" in run.text
    assert "--backbone none, under another --out, tries both" in run.text


def test_with_nothing_else_to_try_that_is_an_error(study):
    assert "No method can start" in study("--methods=[backbone-probe]").err


def test_weights_that_are_here_need_no_hub(study, silent_hub):
    as_downloaded(backbone_methods.PROBED)
    run = study()
    assert "With 15 labels, outside weights" in run.text and "download" not in run.text
    assert not silent_hub()


@pytest.mark.parametrize(("gpus", "named"), [(0, "1 CPU core"), (1, "1 GPU"), (4, "1 GPU")])
def test_the_plan_names_the_devices_that_train(study, monkeypatch, gpus, named):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: gpus > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    assert f" on {named}" in study("--plan-only").text
