import re
import signal
from pathlib import Path
from unittest.mock import Mock

import pytest
import wandb
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from lit_pretrain import FineTuner, training
from lit_pretrain.runtime import tracking


def wandb_files(folder):
    return sorted(Path(folder).glob("wandb/offline-run-*/*.wandb"))


def test_nothing_touches_wandb_unless_asked(command, finetune_config, monkeypatch):
    monkeypatch.setattr("wandb.init", lambda **_: pytest.fail("W&B was started"))
    assert command("fit", finetune_config, "--out=run").status == 0
    assert not list(Path().rglob("wandb*"))


def test_a_resumed_run_continues_its_wandb_and_tensorboard_runs(
    command, finetune_config, monkeypatch
):
    arguments = "fit", finetune_config, "--wandb", "mine", "--tensorboard", "--out=run"
    with monkeypatch.context() as patch:
        patch.setattr(
            FineTuner, "on_train_batch_start", lambda *_: signal.raise_signal(signal.SIGTERM)
        )
        assert command(*arguments).status == 143
    assert "Resumed" in command(*arguments).out
    assert len({path.name for path in wandb_files("run")}) == 1
    logged = b"".join(path.read_bytes() for path in wandb_files("run"))
    for expected in (b"mine", b"own_data.Toy", b"val_error", b"test_error", b"h1-filters"):
        assert expected in logged
    tags = EventAccumulator("run/tensorboard").Reload().Tags()
    assert "test_error" in tags["scalars"] and "h1-filters" in tags["images"]


@pytest.fixture
def config():
    layers = {"layers": {}}
    recipe = {"model": {"class_path": "LinearProbe"}, "steps": 2}
    config = {"data": "own_data.Toy", "labels": [9], "folds": 2, "workers": 1}
    config |= {"networks": {"pixels": layers}, "recipes": {"a": recipe}}
    return config | {"methods": {"linear": {"stages": [{"probe": "a"}]}}}


@pytest.mark.parametrize(
    ("name", "failing"),
    [
        ("fit", "login"),
        ("compare", "login"),
        ("trial", "login"),
        ("fit", "init"),
        ("compare", "init"),
    ],
)
def test_a_failed_login_comes_before_training(
    command, config, finetune_config, monkeypatch, name, failing
):
    monkeypatch.setenv("WANDB_MODE", "online")
    for call in ("login", "init"):
        error = wandb.errors.AuthenticationError("Bad key") if call == failing else None
        monkeypatch.setattr(wandb, call, Mock(side_effect=error))
    monkeypatch.setattr(training, "train", lambda *_: pytest.fail("It trained"))
    config["networks"]["pixels"] = {"layers": {"h1": {"layer": "Dense"}}}
    config["methods"]["linear"]["stages"].insert(0, {"pretrain": "unlabelled"})
    run = command(name, finetune_config if name == "fit" else config, "--wandb")
    assert (run.status, "Bad key. Run `wandb login`" in run.err) == (1, True)


@pytest.mark.parametrize("name", ["fit", "compare"])
def test_finished_work_is_logged_once(command, config, finetune_config, monkeypatch, name):
    arguments = name, finetune_config if name == "fit" else config, "--out=run"
    assert command(*arguments).status == 0
    assert "already complete" in command(*arguments, "--wandb").out
    [logged] = wandb_files("run")
    assert b"test_error" in logged.read_bytes()
    monkeypatch.setattr("wandb.init", lambda **_: pytest.fail("W&B was started"))
    assert command(*arguments, "--wandb").status == 0


def test_a_studys_table_goes_to_wandb(command, config):
    assert (run := command("compare", config, "--wandb", "--out=study")).status == 0, run.err
    [table] = Path("study/wandb").glob("offline-run-*/files/media/table/*.json")
    assert len(re.findall('"linear"', table.read_text())) == 2


def test_a_missing_extra_is_named(command, finetune_config, monkeypatch):
    monkeypatch.setattr(tracking, "find_spec", lambda _: None)
    assert "pip install '.[wandb]'" in command("fit", finetune_config, "--wandb").err
