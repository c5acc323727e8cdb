import html
import json
import re
from importlib import import_module
from pathlib import Path

import pandas as pd
import pytest
import torch

import lit_pretrain
from lit_pretrain.layers import Convolutional, Dense
from lit_pretrain.runtime import workers
from lit_pretrain.study.design import own_methods, own_networks, proposal
from lit_pretrain.testing import check_contract

EXAMPLES = Path(__file__).parents[2] / "examples"


def documented_command(name):
    return re.search(r"lit-pretrain (.*)", (EXAMPLES / name).read_text())[1].split()


def test_every_example_has_a_test_in_this_folder():
    assert {path.stem for path in EXAMPLES.glob("*.*")} == {
        "denoising_autoencoder",
        "focal_fine_tuner",
        "from_arrays",
        "main",
        "resnet",
    }


@pytest.mark.parametrize("layer", [Dense(4), Convolutional(4, 3)])
def test_the_rule_meets_the_contract(own_data, layer):
    check_contract(layer, import_module("denoising_autoencoder").DenoisingAutoencoder())


def test_the_rule_is_compared_with_ours(command):
    *words, config = documented_command("denoising_autoencoder.py")
    shorter = [f"--networks.{n}.layers.{h}.epochs=1" for n in ("sda", "dbn") for h in ("h1", "h2")]
    run = command(
        *words,
        EXAMPLES / config,
        *shorter,
        "--recipes.plain.steps=30",
        "--folds=1",
        "--workers=1",
        "--out=study",
    )
    assert run.status == 0, run.err
    assert "autoencoder against rbm" in Path("study/report.html").read_text(encoding="utf-8")
    assert pd.read_csv("study/results.csv", index_col="method").test_error["autoencoder"] < 0.6
    assert "| autoencoder | " in Path("study/table.md").read_text(encoding="utf-8")
    assert lit_pretrain.load("study/best")(torch.rand(2, 1, 28, 28)).shape == (2, 10)


def test_the_module_trains_and_without_focus_is_the_plain_one(command):
    words = [*documented_command("focal_fine_tuner.py"), "--trainer.max_steps=5"]
    for out, flags in {
        "focal": words,
        "flat": [*words, "--model.focus=0"],
        "plain": [*words[:3], words[-1]],
    }.items():
        assert (run := command(*flags, f"--out={out}")).status == 0, run.err
    focal, flat, plain = (lit_pretrain.load(out).head.weight for out in ("focal", "flat", "plain"))
    torch.testing.assert_close(flat, plain)
    assert not torch.allclose(focal, plain)


def test_the_notebook_runs(command, monkeypatch):
    monkeypatch.setattr(own_methods, "FEWEST_UPDATES", 60)
    monkeypatch.setattr(own_networks, "PRETRAINING_UPDATES", {"dense": 1})
    monkeypatch.setattr(proposal, "_rivals", lambda *_: {})
    monkeypatch.setattr(workers, "usable_workers", lambda _: 1)
    names = {}
    for cell in json.loads((EXAMPLES / "from_arrays.ipynb").read_bytes())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    study = names["study"]
    assert names["error"] < 0.4 and study.best.classes == list("0123456789")
    assert "The best model, and what helped" in html.unescape(study.report._repr_html_())
    means = study.results.groupby("method").test_error.mean()
    gain = lit_pretrain.Study("runs/digits").contrast("probe", "strong-scratch")
    assert gain.mean == pytest.approx(means["strong-scratch"] - means["probe"], abs=1e-6)
