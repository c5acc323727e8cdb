"""What the plan and the verdict say of this machine, and of a hub on loopback that is silent."""

import select
import socket
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import timm
import torch
import yaml
from huggingface_hub import constants
from safetensors.torch import save_file

from lit_pretrain.datamodules import DataModule, Dataset, Examples
from lit_pretrain.errors import ConfigError
from lit_pretrain.rivals import ImageNetProbe
from lit_pretrain.runtime import hub
from lit_pretrain.study.design import proposal

QUICK = "--methods=[random-probe]"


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
    monkeypatch.setattr(proposal, "FEWEST_UPDATES", 10)
    pixels = np.random.default_rng(0).integers(256, size=(30, 8, 8, 3), dtype=np.uint8)

    def run(*flags):
        np.savez("data.npz", x=pixels, y=np.arange(30) % 2)
        run = compare("--data=data.npz", "--workers=1", "--folds=2", *flags)
        run.text = " ".join(run.out.split())
        run.methods = yaml.safe_load(Path("study/config.yaml").read_text())["methods"]
        return run

    return run


def test_the_plan_alone_asks_the_hub_nothing(study, silent_hub):
    assert "imagenet-probe" in study("--plan-only").methods and not silent_hub()


def test_a_silent_hub_is_given_up_on_and_named(study, silent_hub):
    run = study(QUICK)
    assert run.status == 0 and silent_hub()
    assert "logistic-regression" in run.methods and "imagenet-probe" not in run.methods
    assert "Hugging Face can supply them" in run.text and "timm" not in run.text


def test_a_saved_plan_whose_hub_is_silent_says_so(study, compare):
    study("--plan-only", "--methods=[random-probe, imagenet-probe]")
    run = compare("--config=study/config.yaml", "--workers=1")
    assert run.status == 1 and "Hugging Face didn't answer" in " ".join(run.out.split())


def test_a_probe_that_methods_leaves_out_is_not_blamed_on_timm(study, silent_hub):
    as_downloaded(ImageNetProbe().backbone)
    run = study(QUICK)
    assert "Add imagenet-probe to --methods" in run.text and "timm" not in run.text
    assert not silent_hub()


def test_images_too_small_for_the_proposal_are_named_as_the_cause(study, silent_hub):
    assert "working size of 8 pixels" in study(QUICK, "--image-size=6").text and not silent_hub()


def test_without_timm_the_verdict_names_it(study, monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    assert "needs the timm extra" in study(QUICK).text


class Pixels(DataModule):
    def __init__(self, channels):
        super().__init__()
        self.channels = channels

    def load(self):
        pixels = torch.randint(256, (6, self.channels, 8, 8), dtype=torch.uint8)
        examples = Examples(pixels, torch.arange(6) % 2)
        return Dataset(["a", "b"], examples, examples, examples)


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 13])
def test_only_grey_or_colour_suits_a_backbone(channels):
    data = Pixels(channels)
    assert data.input_format.are_pixels
    files = SimpleNamespace(dims=data.dims, input_format=data.input_format, dataset=data.dataset)
    offered = "imagenet-probe" in proposal._rivals(files, may_download=False)
    assert offered == ImageNetProbe.suits(data) == (channels in (1, 3))
    if not offered:
        with pytest.raises(ConfigError, match="1 or 3 channels"):
            ImageNetProbe().features(data)


def test_a_backbone_may_give_more_than_its_num_features(silent_hub):
    saved, data = as_downloaded(name := "mobilenetv3_small_050.lamb_in1k"), Pixels(1)
    features = ImageNetProbe(name).features(data)(data.split("val"))
    assert features.shape[1] == saved.head_hidden_size != saved.num_features
    assert torch.equal(hub.backbone(name).conv_stem.weight, saved.conv_stem.weight)


@pytest.mark.parametrize(("gpus", "named"), [(0, "1 CPU core"), (1, "1 GPU"), (4, "1 GPU")])
def test_the_plan_names_the_devices_that_train(study, monkeypatch, gpus, named):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: gpus > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    assert f" on {named}" in study("--plan-only").text
