import socket
from functools import partial

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import timm
import torch
from pytorch_lightning.callbacks import ModelCheckpoint
from safetensors.torch import load_file, save_file
from torch.nn import functional as F
from torch.testing import assert_close

import lit_pretrain
from lit_pretrain import FineTuner, training
from lit_pretrain.callbacks import Reinitialisation
from lit_pretrain.datamodules import Sample
from lit_pretrain.errors import ConfigError, RunError
from lit_pretrain.layers import Backbone, Network, Resize, precision
from lit_pretrain.layers.backbones import hub
from lit_pretrain.modules import RidgeProbe
from lit_pretrain.noise import Noise
from lit_pretrain.runs import checkpoint
from lit_pretrain.study.design.backbone_methods import TUNED
from lit_pretrain.testing import check_contract

SGD = partial(torch.optim.SGD, lr=0.01)


def built(name, shape=(3, 32, 32), **settings):
    network = Network(shape, {"backbone": Backbone(name, size=32, **settings)})
    network.layers["backbone"].initialise(None, Noise(0))
    return network.layers["backbone"].eval()


@pytest.mark.parametrize("name", ["test_vit", "test_resnet"])
def test_it_meets_the_contract(name):
    check_contract(Backbone(name, pretrained=False, size=32, depths=2))


def test_it_gives_what_timm_does_of_normalised_pixels_and_takes_grey_for_colour(tiny_weights):
    model = timm.create_model("test_resnet", num_classes=0).eval()
    model.load_state_dict(load_file(file := tiny_weights("test_resnet")), strict=False)
    grey, expects = torch.rand(2, 1, 32, 32), model.pretrained_cfg
    mean, deviation = (torch.tensor(expects[key]).view(3, 1, 1) for key in ("mean", "std"))
    expected = model((grey - mean) / deviation)
    assert_close(built("test_resnet", (1, 32, 32), weights=file)(grey), expected)
    deep = built("test_resnet", weights=file, depths=3)
    top = list(deep.depth_spans.values())[-1]
    assert len(deep.depth_spans) == 3
    assert_close(deep(grey.expand(-1, 3, -1, -1))[:, top], expected)


def test_a_transformers_depths_hold_the_class_token_and_the_mean_patch():
    layer, images = (
        built("test_vit", pretrained=False, depths=2, normalise=False),
        torch.rand(2, 3, 32, 32),
    )
    tokens = layer.module.forward_features(images)
    assert list(layer.depth_spans) == ["depth 3 of 6", "depth 6 of 6"]
    expected = torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)
    assert_close(layer(images)[:, layer.depth_spans["depth 6 of 6"]], expected)


@pytest.mark.parametrize(("size", "crop", "margins"), [([5, 7], 1.0, (0, 0)), (30, 0.5, (5, 6))])
def test_resizing_is_torchs_own_interpolation_of_the_centre(size, crop, margins):
    (step := Resize(size, crop)).build((3, 20, 24))
    images, (top, left) = torch.rand(2, 3, 20, 24), margins
    centre = images[..., top : 20 - top, left : 24 - left]
    assert_close(step(images), F.interpolate(centre, size, mode="bicubic", antialias=True))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("hf-hub:someone/model", "plain name"),
        ("local-dir:/tmp", "plain name"),
        ("resnet18.a1_in1", "Did you mean resnet18.a1_in1k"),
        ("no_such_net", "no model named"),
    ],
)
def test_only_a_plain_name_in_timm_is_taken(name, message):
    with pytest.raises(ConfigError, match=message):
        Backbone(name)


def test_a_file_of_other_weights_is_refused(tiny_weights, tmp_path):
    part = load_file(tiny_weights("test_resnet"))
    del part["layer2.0.conv1.weight"]
    save_file(part, lacking := tmp_path / "lacking.safetensors")
    (damaged := tmp_path / "damaged.pt").write_bytes(b"no weights")
    for file in (tiny_weights("test_vit"), lacking, damaged):
        with pytest.raises(ConfigError, match="doesn't hold weights of test_resnet"):
            built("test_resnet", weights=str(file))


def test_a_pickle_in_a_weights_file_is_not_run(tmp_path):
    class Planted:
        def __reduce__(self):
            return (tmp_path / "planted").touch, ()

    torch.save({"conv1.weight": Planted()}, tmp_path / "weights.pt")
    with pytest.raises(ConfigError):
        built("test_resnet", weights=str(tmp_path / "weights.pt"))
    assert not (tmp_path / "planted").exists()


def test_a_run_holds_its_weights_and_names_nothing_that_is_fetched(
    toy, train, tmp_path, monkeypatch
):
    save_file(timm.create_model("test_resnet").state_dict(), file := tmp_path / "w.safetensors")
    monkeypatch.setattr(hub, "weights_file", lambda _: str(file))
    tuner = FineTuner(layers={"net": Backbone("test_resnet", size=16)}, optimizer=SGD)
    network = train(tuner, toy(), max_epochs=1).network.eval()
    checkpoint.save(network, saved := tmp_path / "model.ckpt")
    file.unlink()
    monkeypatch.setattr(hub, "weights_file", lambda _: pytest.fail("It asked for the weights"))
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("It connected"))
    assert_close(lit_pretrain.load(saved)(x := torch.rand(2, 1, 6, 6)), network(x))
    content = checkpoint.read(saved)
    content["network"]["layers"]["net"]["init_args"]["name"] = "hf-hub:someone/model"
    checkpoint.write(content, saved)
    with pytest.raises(RunError, match="plain name"):
        lit_pretrain.load(saved)


@pytest.mark.parametrize("name", ["test_vit", "test_resnet"])
def test_it_resumes_exactly_inside_an_epoch(name, tiny_weights, toy, train, same, tmp_path):
    def fit(*callbacks, resume=None):
        layers = {"net": Backbone(name, tiny_weights(name), size=32)}
        tuner = FineTuner(layers=layers, preprocessing=[Resize(5)], optimizer=SGD, dropout=0.1)
        return train(tuner, toy().variant(seed=1), *callbacks, resume=resume).network

    whole = fit(ModelCheckpoint(tmp_path, "part", every_n_train_steps=4))
    assert same(fit(resume=tmp_path / "part.ckpt"), whole)


@pytest.mark.parametrize(
    ("name", "stem"), [("test_vit", "patch_embed.proj"), ("test_resnet", "conv1.0")]
)
def test_other_channels_get_an_adapted_or_a_fresh_stem(
    name, stem, tiny_weights, toy, train, watch, weights
):
    class Bands(toy):
        def load(self):
            data = super().load()
            for part in (data.pool, data.val, data.test):
                part.storage = part.storage.expand(-1, 6, -1, -1)
            return data

    def start(*callbacks):
        seen = watch("on_train_batch_start", lambda m: weights(m.network.layers["net"].module))
        tuner = FineTuner(
            layers={"net": Backbone(name, tiny_weights(name), size=32)}, optimizer=SGD
        )
        train(tuner, Bands(), *callbacks, seen, max_epochs=1)
        return seen.seen[0]

    adapted, fresh = start(), start(Reinitialisation(["net.stem"]))
    stored = load_file(tiny_weights(name))[f"{stem}.weight"]
    assert_close(adapted[f"{stem}.weight"], stored.repeat(1, 2, 1, 1) / 2)
    changed = {key for key in adapted if not torch.equal(adapted[key], fresh[key])}
    assert f"{stem}.weight" in changed and all(key.startswith(stem) for key in changed)


@pytest.mark.parametrize("onednn_has_it", [False, True])
def test_a_processors_bfloat16_counts_only_if_onednn_uses_it(onednn_has_it, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
    monkeypatch.setattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: onednn_has_it, False)
    assert precision.has_bfloat16(torch.device("cpu")) == onednn_has_it


def test_bfloat16_trains_where_the_processor_has_it_and_never_predicts(monkeypatch):
    layer, images, seen = built("test_vit", pretrained=False), torch.rand(2, 3, 32, 32), []
    layer.module.patch_embed.register_forward_hook(lambda *call: seen.append(call[2].dtype))
    for has_it in (False, True):
        monkeypatch.setattr(precision, "has_bfloat16", lambda _, has_it=has_it: has_it)
        exact, trained = layer.eval()(images), layer.train()(images)
        assert_close(trained, exact, atol=0.1, rtol=0)
    assert seen == [torch.float32] * 3 + [torch.bfloat16]


@pytest.mark.parametrize("name", ["test_vit", "test_resnet"])
def test_its_exports_match_predict(name, command, tiny_weights, toy, train):
    layers = {"net": Backbone(name, tiny_weights(name), size=32, depths=2)}
    checkpoint.save(train(RidgeProbe(layers=layers, crop=0.7), toy()).network, "model.ckpt")
    np.save("new.npy", images := toy().split("test").inputs().numpy())
    assert command("predict", "model.ckpt", "--data=new.npy", "--to=answers.csv").status == 0
    for file in ("model.onnx", "model.pt2"):
        assert (run := command("export", "model.ckpt", f"--to={file}")).status == 0, run.err
    [by_onnx] = onnxruntime.InferenceSession("model.onnx").run(None, {"input": images})
    by_torch = torch.export.load("model.pt2").module()(torch.tensor(images))
    for logits in (torch.tensor(by_onnx), by_torch):
        expected = pd.read_csv("answers.csv").iloc[:, 3:]
        np.testing.assert_allclose(logits.softmax(1), expected, atol=1e-3)


def test_a_real_backbone_beats_its_random_twin(train):
    try:
        hub.weights_file(TUNED)
    except ConfigError as error:
        pytest.skip(str(error))
    data, errors = Sample(labels=100), {}
    for pretrained in (True, False):
        layers = {"net": Backbone(TUNED, pretrained=pretrained, size=64, depths=4)}
        probe = train(RidgeProbe(layers=layers, crop=1, flips=False, turns=False), data)
        val = data.split("val")[:200]
        errors[pretrained] = (training.scores(probe.network, val).argmax(1) != val.labels).sum()
    assert errors[True] < min(40, errors[False])
