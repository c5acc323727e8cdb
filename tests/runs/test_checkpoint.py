import subprocess
import sys
from fractions import Fraction

import pytest
import torch

import lit_pretrain
from lit_pretrain import runs
from lit_pretrain.errors import RunError
from lit_pretrain.layers import Convolutional, Dense, Gaussian, NoisyReLU, Standardisation
from lit_pretrain.modules import LayerPlan, LinearProbe, Pretrainer

PREDICT = """
import sys, torch, lit_pretrain
outputs = lit_pretrain.load(".")(torch.load("inputs.pt"))
assert "pytorch_lightning" not in sys.modules
torch.save(outputs, "outputs.pt")
"""


@pytest.fixture(scope="module")
def network(classifier, toy, train):
    layers = {"conv1": Convolutional(4, 3, pool=2, hidden=NoisyReLU()), "h1": Dense(5)}
    probe = classifier(LinearProbe, layers=layers, preprocessing=[Standardisation()])
    return train(probe, toy()).network


@pytest.fixture
def path(network, tmp_path):
    runs.save(network, tmp_path / "model.ckpt")
    return tmp_path / "model.ckpt"


def test_a_new_process_predicts_the_same_without_lightning(network, path, tmp_path):
    inputs = torch.rand(7, 1, 6, 6)
    torch.save(inputs, tmp_path / "inputs.pt")
    subprocess.run([sys.executable, "-c", PREDICT], cwd=tmp_path, check=True)
    torch.testing.assert_close(torch.load(tmp_path / "outputs.pt"), network(inputs))


def test_a_loaded_model_is_ready_to_use(network, path, same):
    loaded = lit_pretrain.load(str(path))
    assert same(loaded, network)
    assert loaded.classes == ["a", "b", "c"]
    assert not any(module.training for module in loaded.modules())


def test_a_pretrained_run_gives_features(toy, train, path):
    stage = train(Pretrainer({"h1": LayerPlan(Dense(4, Gaussian(0.5)))}), toy())
    runs.save(stage.network, path)
    inputs = torch.rand(1, 1, 6, 6)
    assert torch.equal(runs.load(path)(inputs), stage(inputs))
    assert runs.load(path).classes == []


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda c: c.pop("format"), "not a lit-pretrain checkpoint"),
        (lambda c: c.update(format=99), "Upgrade"),
        (lambda c: c.update(extra=Fraction(1, 2)), "not a lit-pretrain checkpoint"),
        (lambda c: c.pop("network"), "damaged"),
        (lambda c: c["state_dict"].popitem(), "damaged"),
        (lambda c: c["network"]["layers"]["h1"].update(class_path="own.Layer"), "--import"),
    ],
)
def test_a_checkpoint_that_is_not_ours_is_refused(path, change, cause):
    checkpoint = torch.load(path)
    change(checkpoint)
    torch.save(checkpoint, path)
    with pytest.raises(RunError, match=cause):
        runs.load(path)


def test_a_truncated_unfinished_or_missing_run_is_refused(path, tmp_path):
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(RunError, match="truncated"):
        runs.load(tmp_path)
    path.unlink()
    (tmp_path / "best").mkdir()
    with pytest.raises(RunError, match=r"isn't a finished run\. For a study"):
        runs.load(tmp_path)
    with pytest.raises(RunError, match="doesn't exist"):
        runs.load(path)
