import json
import signal
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pytest
import torch
import yaml
from pytorch_lightning.utilities.exceptions import SIGTERMException

import lit_pretrain
from lit_pretrain.modules import Pretrainer
from lit_pretrain.training import fit

SCORES = "error", "loss", "f1", "auroc", "calibration_error"


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def metrics(folder):
    return json.loads(Path(folder, "metrics.json").read_text())


@pytest.fixture
def interrupt(monkeypatch):
    """Has pretraining stop, once, in the second epoch of its second layer."""
    monkeypatch.setattr(fit, "SECONDS_BETWEEN_SAVES", 0)

    def arm(*stops):
        waiting = list(stops)

        def hook(stage, *_):
            if waiting and stage.current_epoch == 3:
                raise waiting.pop()

        monkeypatch.setattr(Pretrainer, "on_train_batch_end", hook)

    return arm


def test_pretraining_and_fine_tuning_fill_their_folders(command, pretrain_config, finetune_config):
    assert "Layer h2 (2 of 2)" in command("fit", pretrain_config).err
    [first] = Path("runs").iterdir()
    flags = ["--model.pretrained", first, "--trainer.log_every_n_steps=3", "--out=tuned"]
    assert command("fit", finetune_config, *flags).status == 0
    for folder, logged in ((first, "reconstruction_error_h2"), (Path("tuned"), "train_loss")):
        assert (folder / "pictures/h1-filters.png").exists()
        assert logged in (folder / "logs/version_0/metrics.csv").read_text()
        assert [path.name for path in folder.rglob("*.ckpt")] == ["model.ckpt"]
        assert yaml.safe_load((folder / "config.yaml").read_text())["seed_everything"] == 0
    assert metrics(first).keys() == {"val_reconstruction_error_h1", "val_reconstruction_error_h2"}
    assert metrics("tuned").keys() == {
        f"{split}_{name}" for split in ("val", "test") for name in SCORES
    }


def test_a_finished_run_is_never_overwritten(command, pretrain_config):
    command("fit", pretrain_config, "--out=run")
    before = contents("run")
    again = command("fit", "--config=run/config.yaml", "--out=run")
    assert (again.status, "already complete" in again.out) == (0, True)
    other = command("fit", pretrain_config, "--out=run", "--seed_everything=1")
    assert (other.status, "different config" in other.err) == (1, True)
    assert contents("run") == before


def test_the_same_command_resumes(command, pretrain_config, interrupt, same):
    command("fit", pretrain_config, "--out=whole")
    interrupt(SIGTERMException())
    assert command("fit", pretrain_config, "--out=run").status == 143
    assert not Path("run/model.ckpt").exists()
    resumed = command("fit", pretrain_config, "--out=run")
    assert "Resumed" in resumed.out
    assert "Layer h1" not in resumed.err
    assert same(lit_pretrain.load("run"), lit_pretrain.load("whole"))


def test_an_interrupted_run_is_not_passed_off_as_pretrained(
    command, pretrain_config, finetune_config, interrupt
):
    interrupt(SIGTERMException())
    command("fit", pretrain_config, "--out=run")
    for given, cause in (
        ("run", "isn't a finished run"),
        ("run/last.ckpt", "untrained layers: h2"),
    ):
        result = command("fit", finetune_config, "--model.pretrained", given)
        assert (result.status, cause in result.err) == (1, True)
    Path("run/last.ckpt").write_bytes(b"PK")
    assert "last.ckpt is truncated" in command("fit", pretrain_config, "--out=run").err


def test_a_mended_config_may_use_the_folder_of_a_failed_run(command, pretrain_config):
    failed = command("fit", pretrain_config, "--out=run", "--model.layers.h2.lr=1e9")
    assert "h2 diverged" in failed.err
    assert command("fit", pretrain_config, "--out=run").status == 0


def test_scrambled_test_labels_change_no_weight(command, finetune_config, same):
    flags = [
        "--trainer.callbacks+=Rollback",
        "--trainer.max_epochs=8",
        "--model.preprocessing+=Standardisation",
    ]
    command("fit", finetune_config, *flags, "--out=true")
    command("fit", finetune_config, *flags, "--out=false", "--data.scramble_test=true")
    assert same(lit_pretrain.load("true"), lit_pretrain.load("false"))
    assert metrics("true")["test_error"] < metrics("false")["test_error"]


def test_the_final_test_can_be_left_out(command, finetune_config):
    command("fit", finetune_config, "--out=run", "--test_at_end=false")
    assert metrics("run").keys() == {f"val_{name}" for name in SCORES}


@pytest.mark.parametrize("config", ["pretrain_config", "finetune_config"])
def test_fast_dev_run_saves_nothing(command, request, config):
    result = command("fit", request.getfixturevalue(config), "--trainer.fast_dev_run=true")
    assert (result.status, "Nothing was saved" in result.out) == (0, True)
    assert list(Path().iterdir()) == [Path("given.yaml")]


def test_pretraining_on_a_source_of_another_size_keeps_its_model(command, pretrain_config):
    source = {"class_path": "own_data.Toy", "init_args": {"side": 4}}
    pretrain_config["data"]["init_args"] = {"source": source}
    run = command("fit", pretrain_config, "--model.split=source", "--out=run")
    assert run.status == 0, run.err
    assert lit_pretrain.load("run").input_shape == (1, 4, 4)


def test_a_plateau_scheduler_waits_for_validation(command, finetune_config):
    flags = [
        "--model.lr_scheduler=torch.optim.lr_scheduler.ReduceLROnPlateau",
        "--trainer.check_val_every_n_epoch=2",
    ]
    run = command("fit", finetune_config, *flags, "--out=run")
    assert run.status == 0, run.err


def test_a_stop_in_scoring_is_made_up_for_by_the_next_start(command, finetune_config, monkeypatch):
    with monkeypatch.context() as patch:
        # A raised SIGINT would be ignored where the tests run as a background job.
        patch.setattr("lit_pretrain.training.evaluate", Mock(side_effect=KeyboardInterrupt))
        assert "Interrupted" in command("fit", finetune_config, "--out=run").status
    again = command("fit", finetune_config, "--out=run")
    assert "already complete" in again.out and "test_error" in again.out


def test_a_checkpoint_continues_only_its_own_settings(command, finetune_config, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(
            "lit_pretrain.FineTuner.on_train_batch_start",
            lambda *_: signal.raise_signal(signal.SIGTERM),
        )
        assert command("fit", finetune_config, "--out=run").status == 143
    going_on = "fit", finetune_config, "--ckpt_path=run/last.ckpt"
    assert "trained with different config" in command(*going_on, "--model.optimizer.lr=1e-6").err
    assert command(*going_on, "--trainer.max_epochs=4").status == 0


@pytest.fixture
def table_run(command, finetune_config):
    rows = pd.DataFrame(torch.randn(60, 4).numpy(), columns=list("pqrs"))
    rows.assign(label=["a", "b"] * 30).to_csv("data.csv", index=False)
    finetune_config["model"]["init_args"]["layers"] = {}
    del finetune_config["data"]
    assert command("fit", finetune_config, "--data=data.csv", "--out=run").status == 0
    return pd.read_csv("data.csv")


def test_a_split_is_not_drawn_again_from_a_file_that_has_changed(command, table_run):
    assert command("test", "--config=run/config.yaml").status == 0
    table_run.sort_values("p").to_csv("data.csv", index=False)
    for name in ("validate", "test"):
        run = command(name, "--config=run/config.yaml")
        assert run.status == 1 and "isn't as it was" in run.err


def test_a_file_that_is_read_as_an_earlier_one_was_gets_its_notes(command, table_run):
    table_run.assign(q=1000 * table_run.q, new=table_run.p**2).to_csv("other.csv", index=False)
    again = "--model.pretrained=run", "--data=other.csv", "--out=next"
    tuned = command("fit", "--config=run/config.yaml", *again).out
    assert "q spans" in tuned and "without the columns new" in tuned
    assert "q spans" in command("test", "--config=run/config.yaml", "--test=other.csv").out


def test_it_says_how_many_of_a_users_examples_serve_each_purpose(command, finetune_config):
    rows = [f"{n * 7 % 11},{n * 5 % 13 + n / 99},{'ab'[n % 2] * (n < 50)}" for n in range(80)]
    Path("data.csv").write_text("\n".join(["x,y,label", *rows]))
    del finetune_config["data"]
    out = command("fit", finetune_config, "--data=data.csv", "--copies=none", "--time=none").out
    assert "62 to learn from, 32 of them with labels; 8 to validate on; 10 to test on" in out
