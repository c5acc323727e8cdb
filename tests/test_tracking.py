import re
import signal
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from lit_pretrain import FineTuner, tracking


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


def test_a_studys_table_goes_to_wandb(command):
    layers = {"layers": {}}
    recipe = {"model": {"class_path": "LinearProbe"}, "steps": 2}
    config = {"data": "own_data.Toy", "labels": [9], "folds": 2, "workers": 1}
    config |= {"networks": {"pixels": layers}, "recipes": {"a": recipe}}
    config |= {"methods": {"linear": {"stages": [{"probe": "a"}]}}}
    assert (run := command("compare", config, "--wandb", "--out=study")).status == 0, run.err
    [table] = Path("study/wandb").glob("offline-run-*/files/media/table/*.json")
    assert len(re.findall('"linear"', table.read_text())) == 2


def test_a_missing_extra_is_named(command, finetune_config, monkeypatch):
    monkeypatch.setattr(tracking, "find_spec", lambda _: None)
    assert "pip install '.[wandb]'" in command("fit", finetune_config, "--wandb").err
