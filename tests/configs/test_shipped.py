"""Every shipped config, shrunk to a few steps on a few of the embedded digits."""

from itertools import product

import pandas as pd
import pytest
import torch
import yaml

import lit_pretrain
from lit_pretrain import configs
from lit_pretrain.datamodules import MNIST, STL10, Dataset, Examples, Sample
from lit_pretrain.study import command as study_command

SHIPPED = {
    name: yaml.safe_load(path.read_bytes())
    for name, path in configs.shipped().items()
    if not name.startswith("sweeps/")
}
STUDIES = [name for name, config in SHIPPED.items() if "methods" in config]
FINETUNES = [name for name in SHIPPED if name.endswith("finetune")]
OTHER_FITS = [name for name in SHIPPED if name not in STUDIES + FINETUNES]
PRETRAINED_BY = {"white/llr-finetune": "white/source-pretrain"}

LIMITS = {
    "steps": 2, "max_steps": 2, "min_steps": 2, "epochs": 1, "max_epochs": 1, "folds": 1,
    "labels": 20, "per_class": 4,
}  # fmt: skip


def shrunk(config):
    if isinstance(config, list):
        return [shrunk(item) for item in config]
    if not isinstance(config, dict):
        return config
    return {
        key: min(value, LIMITS[key]) if key in LIMITS and isinstance(value, int) else shrunk(value)
        for key, value in config.items()
    }


@pytest.fixture(scope="module", autouse=True)
def few_digits():
    digits = Sample().dataset.pool[:80]
    digits = Examples(digits.inputs(), digits.labels)
    dataset = Dataset(list("0123456789"), digits[:40], digits[40:60], digits[60:])
    with pytest.MonkeyPatch.context() as patch:
        for data in (MNIST, Sample):
            patch.setattr(data, "load", lambda _: dataset)
        photos = Examples(torch.rand(80, 3, 48, 48), digits.labels)
        patch.setattr(
            STL10,
            "load",
            lambda _: Dataset(dataset.classes, *(photos[n : n + 20] for n in (0, 20, 40))),
        )
        patch.setattr(STL10, "divide", lambda _, whole: whole)
        yield


@pytest.fixture
def fit(command):
    def run(name, out, *flags):
        result = command(
            "fit", shrunk(SHIPPED[name]), "--trainer.accelerator=cpu", *flags, "--out", out
        )
        assert result.status == 0, result.err
        return lit_pretrain.load(out)

    return run


def pretrain_config_of(name):
    return PRETRAINED_BY.get(name, name.removesuffix("finetune") + "pretrain")


def test_each_kind_is_found_and_says_what_it_does():
    assert "sample/compare" in STUDIES and "sample/finetune" in FINETUNES
    assert "mnist/rbm" in OTHER_FITS
    for name, path in configs.shipped().items():
        assert path.read_text(encoding="utf-8").startswith("# "), name


@pytest.mark.parametrize("name", sorted({*OTHER_FITS} - {*map(pretrain_config_of, FINETUNES)}))
def test_a_single_stage_trains(fit, name):
    assert list(fit(name, "run").layers) == list(SHIPPED[name]["model"]["init_args"]["layers"])


@pytest.mark.parametrize("name", FINETUNES)
def test_fine_tuning_runs_from_its_pretraining_and_from_scratch(fit, name):
    pretrained = fit(pretrain_config_of(name), "pretrained")
    tuned = fit(name, "tuned", "--model.pretrained=pretrained")
    assert tuned.classes and list(tuned.layers) == list(pretrained.layers)
    if "layers" in SHIPPED[name]["model"]["init_args"]:
        assert fit(name, "scratch").feature_shape == tuned.feature_shape


@pytest.mark.parametrize("name", STUDIES)
def test_every_method_of_a_study_trains(command, monkeypatch, name):
    monkeypatch.setattr(study_command, "write_report", lambda *_: None)
    config = shrunk(SHIPPED[name]) | {
        "labels": [20],
        "folds": 1,
        "increments": None,
        "only_methods": None,
    }
    if transitions := config.get("transitions"):
        transitions |= {"pairs": transitions["pairs"][:1], "both_ways": False}
    run = command("compare", config, "--workers=1", "--accelerator=cpu", "--out=study")
    assert run.status == 0, run.err
    table = pd.read_csv("study/results.csv")
    topologies = config.get("topologies") or list(config["networks"])[:1]
    expected = [
        cell
        for name, method in config["methods"].items()
        for cell in product([name], [method["network"]] if "network" in method else topologies)
    ]
    assert list(zip(table.method, table.network, strict=True)) == expected
    assert table.test_error.between(0, 1).all()
