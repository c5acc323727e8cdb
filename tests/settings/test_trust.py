"""Whatever a checkpoint or its run folder names, and by whichever route, a marker never runs."""

import sys
from pathlib import Path

import pytest
import torch
import yaml

import lit_pretrain
from lit_pretrain.errors import RunError

MARKER = {"class_path": "marker.Marker", "init_args": {}}


class Pickled:
    def __reduce__(self):
        return __import__, ("marker",)


def in_a_layer(saved):
    saved["network"]["layers"]["h1"]["init_args"]["hidden"] = MARKER


CHANGES = {
    "top level": lambda saved: saved.update(MARKER),
    "hyperparameters": lambda saved: saved.update(
        hyper_parameters={"_instantiator": "marker.Marker"}
    ),
    "nested": lambda saved: saved.update(callbacks={"a": [{"b": MARKER}]}),
    "layer": in_a_layer,
    "pickle": lambda saved: saved.update(extra=Pickled()),
}


@pytest.fixture
def run(command, finetune_config):
    Path("marker.py").write_text("open('marker ran', 'w').close()\nclass Marker: ...\n")
    assert command("fit", finetune_config, "--trainer.max_epochs=1", "--out=run").status == 0
    yield Path("run")
    assert not Path("marker ran").exists() and "marker" not in sys.modules


@pytest.mark.parametrize("change", CHANGES)
def test_a_checkpoint_that_names_a_marker_is_refused_by_every_route(
    run, command, finetune_config, change
):
    saved = torch.load(run / "model.ckpt") | {"loops": {}}
    CHANGES[change](saved)
    torch.save(saved, run / "model.ckpt")
    expected = "not a lit-pretrain checkpoint" if change == "pickle" else "marker.Marker"
    with pytest.raises(RunError, match=expected):
        lit_pretrain.load(run)
    with pytest.raises(RunError, match=r"Use lit_pretrain.load"):
        lit_pretrain.FineTuner.load_from_checkpoint(run / "model.ckpt")
    for arguments in [
        ("fit", finetune_config, "--model.pretrained=run"),
        ("fit", finetune_config, "--ckpt_path=run/model.ckpt"),
        ("test", "--config=run/config.yaml"),
        ("predict", run, "--data=.", "--to=answers.csv"),
        ("export", run, "--to=model.pt2"),
    ]:
        refused = command(*arguments)
        assert refused.status == 1 and expected in refused.err, arguments


def test_a_runs_config_imports_and_calls_nothing(run, command):
    saved = yaml.safe_load((run / "config.yaml").read_text())
    model, trainer = saved["model"], saved["trainer"]
    call = {"class_path": "subprocess.Popen", "init_args": {"args": ["touch", "marker ran"]}}
    Path("other.yaml").write_text(yaml.safe_dump(MARKER))
    for change in [
        {"data": MARKER},
        {"data": "marker.Marker"},
        {"data": yaml.safe_dump(MARKER)},
        {"data": "other.yaml"},
        {"trainer": trainer | {"callbacks": [MARKER]}},
        {"model": model | {"init_args": model["init_args"] | {"optimizer": "marker.Marker"}}},
        {"model": model | {"init_args": model["init_args"] | {"optimizer": call}}},
        {"model": model | {"init_args": model["init_args"] | {"optimizer": "builtins.print"}}},
        {"out": "elsewhere"},
    ]:
        (run / "config.yaml").write_text(yaml.safe_dump(saved | change, sort_keys=False))
        for verb in ("fit", "test"):
            assert command(verb, "--config=run/config.yaml").status == 1, change
    saver = {"class_path": "ResumePoint", "init_args": {"path": "marker ran", "seconds": 0}}
    (run / "config.yaml").write_text(
        yaml.safe_dump(saved | {"trainer": trainer | {"callbacks": [saver]}})
    )
    assert "ResumePoint" in command("fit", "--config=run/config.yaml").err
    assert not Path("runs").exists()


def test_nothing_is_imported_from_a_run_that_one_stands_in(run, command, monkeypatch):
    monkeypatch.chdir(run)
    assert command("test", "--config=config.yaml").status == 0
    assert str(Path.cwd()) not in sys.path
    monkeypatch.chdir("..")


def test_the_users_own_classes_are_admitted_by_import(run, command, monkeypatch):
    Path("mine.py").write_text("from own_data import Toy\nclass Mine(Toy): ...\n")
    config = run / "config.yaml"
    config.write_text(config.read_text().replace("own_data.Toy", "mine.Mine"))
    assert (
        "names mine.Mine. If you trust it, add --import" in command("test", "--config", config).err
    )
    assert command("test", "--config", config, "--import", "mine").status == 0


def test_a_changed_byte_is_noticed(run):
    content = bytearray((run / "model.ckpt").read_bytes())
    content[content.index(lit_pretrain.load(run).head.weight.detach().numpy().tobytes())] ^= 1
    (run / "model.ckpt").write_bytes(content)
    with pytest.raises(RunError, match="damaged"):
        lit_pretrain.load(run)
