"""The example's ResNet-18, through all that a layer of ours goes through."""

from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
import yaml
from pytorch_lightning.callbacks import ModelCheckpoint
from torchvision.models import resnet18

import lit_pretrain
from lit_pretrain import FineTuner
from lit_pretrain.callbacks import Reinitialisation, Rollback
from lit_pretrain.errors import ConfigError
from lit_pretrain.testing import check_contract

EXAMPLES = Path(__file__).parents[2] / "examples"
SGD = partial(torch.optim.SGD, lr=0.01)


@pytest.fixture(scope="module")
def resnet(own_data):
    return import_module("resnet").ResNet18


@pytest.fixture(scope="module")
def weights_file(tmp_path_factory):
    """For one channel."""
    net, path = resnet18(), tmp_path_factory.mktemp("weights") / "resnet.pt"
    net.conv1 = torch.nn.Conv2d(1, 64, 7, 2, 3, bias=False)
    torch.save(net.state_dict(), path)
    return str(path)


def test_the_wrapper_is_short_and_meets_the_contract(resnet):
    code = (EXAMPLES / "resnet.py").read_text().partition("class ")[2]
    assert len(code.splitlines()) <= 15
    check_contract(resnet())


def test_it_is_fitted_and_then_predicts_and_exports(command, resnet, finetune_config, toy):
    settings = finetune_config["model"]["init_args"]
    settings["layers"] = {"resnet": {"class_path": "resnet.ResNet18"}}
    settings["optimizer"] = {"class_path": "SGD", "init_args": {"lr": 0.01}}
    finetune_config["trainer"] |= {"max_epochs": 1, "callbacks": [{"class_path": "Rollback"}]}
    assert (run := command("fit", finetune_config, "--out=run")).status == 0, run.err
    np.save("new.npy", images := toy().split("test").inputs().numpy())
    assert command("predict", "run", "--data=new.npy", "--to=answers.csv").status == 0
    assert (run := command("export", "run", "--to=model.onnx")).status == 0, run.err
    session = onnxruntime.InferenceSession("model.onnx")
    [logits] = session.run(None, {session.get_inputs()[0].name: images})
    expected = pd.read_csv("answers.csv").iloc[:, 3:]
    np.testing.assert_allclose(torch.tensor(logits).softmax(1), expected, atol=1e-4)


def test_its_study_runs_and_outside_weights_make_a_treatment(command, resnet, weights_file):
    config = yaml.safe_load((EXAMPLES / "resnet.yaml").read_text())
    layer = {"class_path": "resnet.ResNet18", "init_args": {"weights": weights_file}}
    config["networks"]["outside"] = {"layers": {"resnet": {"layer": layer}}}
    config["methods"]["outside"] = {"network": "outside", "stages": [{"probe": "head"}]}
    short = "--recipes.tuned.steps=2", "--recipes.head.steps=2", "--labels=[30]", "--folds=1"
    run = command(
        "compare", config | {"data": "own_data.Toy"}, *short, "--workers=1", "--out=study"
    )
    assert run.status == 0, run.err
    assert pd.read_csv("study/results.csv").test_error.notna().sum() == 3
    assert "The best method with them, outside, had" in " ".join(run.out.split())
    assert lit_pretrain.load("study/best")(torch.rand(2, 1, 6, 6)).shape == (2, 3)


def test_rollback_restores_torchs_running_statistics(resnet, toy, train, watch, weights):
    def look_and_spoil(module):
        if module.current_epoch == 4:
            module.network.head.weight.data.zero_()
        return weights(module.network)

    seen, rollback = watch("on_train_epoch_end", look_and_spoil), Rollback()
    tuner = FineTuner(layers={"resnet": resnet()}, optimizer=SGD)
    network = train(tuner, toy(batch_size=12), seen, rollback, max_epochs=5).network
    best, name = rollback.records[0].check - 1, "stack.resnet.module.bn1.running_mean"
    assert not torch.equal(seen.seen[best][name], seen.seen[-1][name])
    torch.testing.assert_close(network.state_dict(), seen.seen[best], rtol=0, atol=0)


def test_it_resumes_exactly_inside_an_epoch(resnet, toy, train, same, tmp_path):
    def fit(*callbacks, resume=None):
        tuner = FineTuner(layers={"resnet": resnet()}, optimizer=SGD, dropout=0.1)
        data = toy().variant(seed=1)
        return train(tuner, data, Rollback(), *callbacks, resume=resume).network

    whole = fit(ModelCheckpoint(tmp_path, "part", every_n_train_steps=4))
    assert same(fit(resume=tmp_path / "part.ckpt"), whole)


def test_outside_weights_stay_and_frozen_parts_keep_their_statistics(
    resnet, weights_file, toy, train
):
    frozen = ["resnet.conv1", "resnet.bn1"]
    tuner = FineTuner(layers={"resnet": resnet(weights_file)}, optimizer=SGD, frozen=frozen)
    trained = train(tuner, toy(), max_epochs=1).network.layers["resnet"].module.state_dict()
    start = torch.load(weights_file)
    kept = {name for name in trained if torch.equal(trained[name], start[name])}
    assert kept == {name for name in trained if name.startswith(("conv1", "bn1"))}
    torch.testing.assert_close(
        trained["layer4.1.conv2.weight"], start["layer4.1.conv2.weight"], atol=0.01, rtol=0
    )


def test_a_new_first_convolution_takes_other_channels(resnet, toy, train, watch, weights):
    class Colour(toy):
        def load(self):
            data = super().load()
            for part in (data.pool, data.val, data.test, data.unlabelled):
                if part is not None:
                    part.storage = part.storage.expand(-1, 3, -1, -1)
            return data

    grey = train(FineTuner(layers={"resnet": resnet()}, optimizer=SGD), toy(), max_epochs=1).network
    (tuner := FineTuner(optimizer=SGD)).start_from(grey)
    with pytest.raises(ConfigError, match="wrong shape"):
        train(tuner, Colour())
    (tuner := FineTuner(optimizer=SGD)).start_from(grey)
    start = watch("on_train_batch_start", lambda m: weights(m.network.layers["resnet"].module))
    train(tuner, Colour(), Reinitialisation(["resnet.conv1"]), start, max_epochs=1)
    new, old = start.seen[0], grey.layers["resnet"].module.state_dict()
    assert new["conv1.weight"].shape == (64, 3, 7, 7)
    as_torch_draws_it = torch.nn.Conv2d(3, 64, 7).weight.std().item()
    assert new["conv1.weight"].std().item() == pytest.approx(as_torch_draws_it, rel=0.1)
    assert all(torch.equal(new[name], old[name]) for name in new if name != "conv1.weight")
