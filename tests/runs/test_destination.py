from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from lit_pretrain import runs
from lit_pretrain.runs import prediction

COMMANDS = {
    "predict": ("predict", "run", "--data=new.npy", "--to=out.npy"),
    "sample": ("sample", "run", "--count=2", "--steps=2", "--to=out.npy"),
    "export": ("export", "run", "--to=out.safetensors"),
}


@pytest.fixture(scope="module")
def network(pretrainer, toy, train):
    return train(pretrainer(), toy()).network


@pytest.fixture(autouse=True)
def run(command, network, toy):
    runs.save(network, "run/model.ckpt")
    np.save("new.npy", toy().split("test").inputs().numpy())


def trained_on(kind="lit_pretrain.datamodules.Files", **settings):
    config = {"data": {"class_path": kind, "init_args": settings}}
    Path("run/config.yaml").write_text(yaml.safe_dump(config))


@pytest.mark.parametrize("arguments", COMMANDS.values(), ids=COMMANDS)
def test_only_unedited_output_is_replaced_without_overwrite(command, arguments):
    to = Path(arguments[-1].removeprefix("--to="))
    for _ in ("unrelated", "edited"):
        to.write_bytes(b"mine")
        refused = command(*arguments)
        assert (refused.status, "--overwrite" in refused.err, to.read_bytes()) == (1, True, b"mine")
        assert command(*arguments, "--overwrite").status == 0
        assert command(*arguments).status == 0
        assert to.read_bytes() != b"mine"


def test_another_commands_output_is_refused_before_the_work(command, monkeypatch):
    assert command(*COMMANDS["sample"]).status == 0
    monkeypatch.setattr(prediction, "predict", lambda *_: pytest.fail("It predicted"))
    assert "--overwrite" in command(*COMMANDS["predict"]).err


@pytest.mark.parametrize(
    "settings",
    [
        {"path": "."},
        {"unlabeled": "out.npy"},
        {"label": "out.npy"},
        {"source": {"class_path": "lit_pretrain.datamodules.Files", "init_args": {"path": "."}}},
        {"kind": "own.Data", "anything": "out.npy"},
    ],
)
def test_the_runs_data_outlasts_overwrite(command, settings):
    Path("out.npy").write_bytes(b"data")
    trained_on(**settings)
    assert "part of the run's data" in command(*COMMANDS["sample"], "--overwrite").err
    assert Path("out.npy").read_bytes() == b"data"


@pytest.mark.parametrize("data", ["new.npy", "."])
def test_the_given_data_outlasts_overwrite(command, data):
    before = Path("new.npy").read_bytes()
    refused = command("predict", "run", f"--data={data}", "--to=new.npy", "--overwrite")
    assert "Choose another --to." in refused.err and Path("new.npy").read_bytes() == before


@pytest.mark.parametrize("name", ["decimal", "label", "group"])
def test_a_setting_that_happens_to_name_a_folder_is_no_path(command, name):
    Path("out.npy").touch()
    trained_on(**{name: "."})
    assert command(*COMMANDS["predict"], "--overwrite").status == 0


def test_a_table_with_a_decimal_point_is_predicted_twice(command, finetune_config):
    table = pd.DataFrame(np.random.default_rng(0).random((40, 2)), columns=["a", "b"])
    table.assign(label=["x", "y"] * 20).to_csv("t.csv", index=False)
    del finetune_config["data"]
    fitted = command("fit", finetune_config, "--data=t.csv", "--decimal=.", "--out=table")
    assert fitted.status == 0, fitted.err
    for _ in range(2):
        assert command("predict", "table", "--data=t.csv", "--to=answers.csv").status == 0


def test_output_needs_no_cache(command, monkeypatch):
    monkeypatch.setenv("LIT_PRETRAIN_CACHE", "new.npy/cache")
    assert command(*COMMANDS["export"]).status == 0
    assert "--overwrite" in command(*COMMANDS["export"]).err
