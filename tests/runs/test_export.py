import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import torch
from PIL import Image
from safetensors import safe_open

from lit_pretrain import runs
from lit_pretrain.layers import (
    Binarisation,
    Competitive,
    Convolutional,
    Dense,
    Init,
    Network,
    NoisyReLU,
    PatchWhitening,
    ProbabilisticMaxPooling,
    Standardisation,
)
from lit_pretrain.layers.input_format import Column, InputFormat
from lit_pretrain.noise import Noise
from lit_pretrain.runs.export import export

BATCHES = (1, 2, 70)
ALONE = """
import sys, torch
for name in sys.argv[1:]:
    model = torch.export.load(f"{name}.pt2").module()
    torch.save([model(inputs) for inputs in torch.load(f"{name}.inputs")], f"{name}.outputs")
assert "lit_pretrain" not in sys.modules
"""


def convolutional():
    layers = {
        "conv1": Convolutional(16, 4, padding="same", pool=2, hidden=NoisyReLU()),
        "conv2": Convolutional(16, 5, padding="full", pool=2, pooling="average"),
    }
    steps = [Standardisation(per_channel=True), PatchWhitening(3)]
    return Network.for_format(InputFormat((3, 9, 12), "bytes"), layers, steps), torch.rand(
        70, 3, 9, 12
    )


def pooling():
    layers = {"conv1": Convolutional(4, 2, pool=2, hidden=ProbabilisticMaxPooling())}
    return Network((1, 6, 7), layers, [Binarisation()]), torch.rand(70, 1, 6, 7)


def competitive():
    layers = {"conv1": Competitive(8, 5, 0.7, 4, 2), "conv2": Competitive(6, 3, grid=3)}
    return Network((1, 10, 14), layers), torch.rand(70, 1, 10, 14)


def dense():
    columns = [Column("a", "number", has_gaps=True), Column("b", "category", ["x", "y"])]
    inputs = torch.stack([100 * torch.rand(70), torch.arange(70) % 3 - 1], 1)
    inputs[::4, 0] = torch.nan
    return Network.for_format(InputFormat((2,), "table", columns), {"h1": Dense(7)}, []), inputs


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder, models = tmp_path_factory.mktemp("exports"), {}
    for make in (convolutional, dense, pooling, competitive):
        (network, inputs), name = make(), make.__name__
        network.add_head(["fêlé", "ok", "worn"], scale_features=True)
        next(iter(network.layers.values())).add_batch_norm()
        network.reinitialise([*network.layers, "head"], Init(), Noise(0))
        network.fit_preprocessing(lambda: [inputs])  # noqa: B023
        network(inputs)  # Moves the statistics of its batch normalisation.
        network.untrained.clear()
        runs.save(network, folder / f"{name}.ckpt")
        models[name] = runs.load(folder / f"{name}.ckpt"), [inputs[:n] for n in BATCHES]
        torch.save(models[name][1], folder / f"{name}.inputs")
        for suffix in ("onnx", "pt2", "safetensors"):
            export(models[name][0], folder / f"{name}.{suffix}")
    return folder, models


@pytest.mark.parametrize("name", ["convolutional", "dense", "pooling", "competitive"])
def test_onnx_matches_at_any_batch_size_with_plain_operators(exported, name):
    folder, (model, batches) = exported[0], exported[1][name]
    session = onnxruntime.InferenceSession(folder / f"{name}.onnx")
    for inputs in batches:
        [outputs] = session.run(None, {"input": inputs.numpy()})
        np.testing.assert_allclose(outputs, model(inputs).detach(), atol=1e-4, rtol=0)
    notes = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    assert (notes["classes"], tuple(notes["input_shape"])) == (model.classes, model.input_shape)
    assert {node.domain for node in onnx.load(folder / f"{name}.onnx").graph.node} == {""}


def test_pt2_matches_without_this_package(exported):
    folder, models = exported
    subprocess.run([sys.executable, "-c", ALONE, *models], cwd=folder, check=True)
    for name, (model, batches) in models.items():
        outputs = torch.load(folder / f"{name}.outputs")
        torch.testing.assert_close(outputs, list(map(model, batches)), atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["convolutional", "dense", "pooling", "competitive"])
def test_pt2_runs_on_the_device_that_it_is_moved_to(exported, name):
    program = torch.export.load(exported[0] / f"{name}.pt2")
    assert "cpu" not in program.graph_module.code
    assert program.module().to("meta")(exported[1][name][1][-1].to("meta")).is_meta


def test_safetensors_holds_all_that_rebuilds_the_model(exported, same):
    with safe_open(exported[0] / "dense.safetensors", "pt") as file:
        notes, tensors = file.metadata(), {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    assert same(Network.rebuild(json.loads(notes["network"]), tensors), exported[1]["dense"][0])
    assert json.loads(notes["columns"])[1] == {"name": "b", "categories": ["x", "y"]}


def test_no_export_holds_a_path_of_this_machine(exported):
    for suffix in ("onnx", "pt2", "safetensors"):
        assert b"network.py" not in (exported[0] / f"dense.{suffix}").read_bytes()


def test_the_docs_recipe_gives_predicts_answers(exported, command, capsys):
    docs = (Path(__file__).parents[2] / "docs/deployment.md").read_text(encoding="utf-8")
    [recipe] = [
        code for code in re.findall(r"```python\n(.*?)```", docs, re.S) if "onnxruntime" in code
    ]
    Image.fromarray(np.random.default_rng(0).integers(256, size=(50, 40, 4), dtype=np.uint8)).save(
        "photo.png"
    )
    model = exported[0] / "convolutional.ckpt"
    Path("model.onnx").write_bytes(model.with_suffix(".onnx").read_bytes())
    assert command("predict", model, "--data=photo.png", "--to=answers.csv").status == 0
    exec(recipe, names := {})
    [answer] = pd.read_csv("answers.csv").itertuples(index=False)
    np.testing.assert_allclose(names["probabilities"], answer[3:], atol=1e-4)
    assert capsys.readouterr().out.split()[0] == answer.prediction


def test_the_suffix_chooses_the_format(exported, command):
    model = exported[0] / "dense.ckpt"
    assert (
        command("export", model, "--to=m.safetensors").status == 0
        and Path("m.safetensors").exists()
    )
    assert "must end in one of" in command("export", model, "--to=m.h5").err
